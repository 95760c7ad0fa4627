"""Whole runs on curved spaces, against exact answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import sojourn as sj
from tests.checks import assert_mean, limit, z_scores

GEODESIC = sj.HMC(geodesic=True)


def fisher(x, pull):
    return (pull * x).sum()


def resultant(n, concentration):
    return special.ive(n / 2, concentration) / special.ive(n / 2 - 1, concentration)


def run(log_density, space, data=None, **options):
    fit = sj.sample(sj.Model(log_density, {"x": space}), data, seed=1, threads=1, **options)
    assert fit.converged
    return fit


@pytest.mark.parametrize(("n", "kernel"), [(2, None), (3, None), (3, GEODESIC), (100, None)])
def test_von_mises_fisher(n, kernel):
    mean = np.ones(n) / np.sqrt(n)
    for concentration in 0, 1, 30, 10_000:
        data = {"pull": concentration * mean}
        x = run(fisher, sj.Sphere(n), data, kernel=kernel, search=concentration > 0)["x"]
        first = resultant(n, concentration) if concentration else 0
        assert_mean(x @ mean, first)
        assert_mean((x @ mean) ** 2, 1 - (n - 1) * (first / concentration if first else 1 / n))
        np.testing.assert_allclose(np.linalg.norm(x, axis=-1), 1, atol=1e-14)


@pytest.mark.parametrize(
    ("space", "kernel"),
    [
        (sj.Stiefel(5, 2), GEODESIC),
        (sj.Stiefel(6, 5), None),
        (sj.Rotation(3), sj.NUTS(geodesic=True)),
    ],
    ids=repr,
)
def test_uniform_frames(space, kernel):
    x = run(lambda x: 0 * x.sum(), space, kernel=kernel, search=False)["x"]
    n, p = x.shape[-2:]
    assert_mean(x, 0)
    assert_mean(x**2, 1 / n)
    assert_mean(x**4, 3 / n / (n + 2))
    assert abs(x.mT @ x - np.eye(p)).max() < 1e-13
    if n == p:
        np.testing.assert_allclose(np.linalg.det(x), 1)
        assert_mean(np.trace(x, axis1=2, axis2=3) ** 2, 1)


def test_a_square_frame_weighs_its_two_determinants():
    fit = run(fisher, sj.Stiefel(2, 2), {"pull": np.diag([30, 0.5])})
    odds = special.i0(30.5) / special.i0(29.5)
    assert_mean(np.linalg.det(fit["x"]) > 0, odds / (1 + odds))


def test_a_lopsided_batch_gets_a_metric_for_each_member():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 3, 3)))[0]

    def log_density(x):
        return 100 * (x * axes[:, 0]).sum() - 1e5 * ((x * axes[:, 1]).sum(-1) ** 2).sum()

    fit = run(log_density, sj.Sphere(3, shape=30))
    assert "for each member" in fit.provenance.sampler
    assert_mean((fit["x"] * axes[:, 1]).sum(-1) ** 2, 1 / (2e5 + 100))
    assert_mean((fit["x"] * axes[:, 0]).sum(-1), resultant(2, 100))


def test_a_chain_of_angles_takes_the_geodesic_flow():
    fit = run(lambda x: jnp.cos(jnp.diff(x)).sum(), sj.Circle(40))
    assert "geodesic" in fit.provenance.sampler
    assert_mean(np.cos(np.diff(fit["x"])), resultant(2, 1))
    assert ((fit["x"] >= -np.pi) & (fit["x"] < np.pi)).all()


@pytest.mark.parametrize("kernel", [None, sj.NUTS(geodesic=True)], ids=["log-ratios", "sphere"])
def test_dirichlet(kernel):
    model = sj.Model(lambda p, alpha: ((alpha - 1) * jnp.log(p)).sum(), {"p": sj.Simplex(4)})
    for value in [0.1] * (kernel is None) + [0.5, 1, 5]:
        data = {"alpha": (alpha := value * np.array([1.0, 1, 2, 3]))}
        fit = sj.sample(model, data, kernel=kernel, seed=1)
        assert ("geodesic" in fit.provenance.sampler) == (kernel is not None)
        assert_mean(fit["p"], alpha / alpha.sum())
        assert_mean(np.log(fit["p"]), special.digamma(alpha) - special.digamma(alpha.sum()))
    evidence = sj.log_evidence(model, fit, data)
    exact = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    assert abs(evidence.value - exact) < limit(1) * evidence.error


def test_a_simplex_may_ask_for_the_sphere_itself():
    fit = run(lambda x: jnp.log(x).sum(), sj.Simplex(3, shape=2, geodesic=True))
    assert "geodesic" in fit.provenance.sampler
    assert_mean(fit["x"] ** 2, 1 / 7)


def ring(x, radius):
    return (jnp.hypot(x[0], x[1]) - radius) ** 2 + x[2] ** 2 - 1


def test_a_ring_torus_by_area():
    fit = run(lambda x: 0 * x[0], sj.Implicit(ring, [3, 0, 0]), {"radius": 2.0}, draws=2000)
    x, distance = fit["x"], np.hypot(fit["x"][..., 0], fit["x"][..., 1])
    assert_mean(distance, 2.25)
    assert abs(z_scores(distance, 2)) > 10  # as it would be if the two angles were uniform
    assert_mean(x, 0)
    assert abs((distance - 2) ** 2 + x[..., 2] ** 2 - 1).max() < 1e-10
    assert fit.stats["projection_failures"].shape == (4, 2000)


def test_conditioning_is_not_the_density_on_the_surface():
    space = sj.Implicit(lambda x: x[1] - 2 * x[0] ** 2, [0, 0], conditioned=True)
    assert_mean(run(lambda x: -(x[0] ** 2) / 2, space)["x"], [0, 2])


def test_unequal_antipodal_modes_are_weighed():
    fit = run(lambda x: 40 * x[2] ** 2 + jnp.log(2 + jnp.tanh(50 * x[2])), sj.Sphere(3))
    assert "2 modes" in fit.provenance.sampler
    assert_mean(fit["x"][..., 2] > 0, 0.75)
    assert [axes.name for axes in fit.plot().axes].count("mollweide") == 1


def test_modes_that_a_chain_crosses_now_and_then():
    bends = np.array([-20.0, -10, 0, 10, 20])
    fit = run(lambda x: 40 * x[0] + bends @ x**2, sj.Sphere(5), draws=1000)
    assert_mean(fit["x"][..., 4] > 0, 0.5)


def test_an_angle_at_the_cut(tmp_path):
    fit = run(lambda x: -50 * jnp.cos(x), sj.Circle())
    fit.save(tmp_path / "fit.nc")
    again = sj.load(tmp_path / "fit.nc")
    row = again.summary().loc["x"]
    assert not fit.notes
    assert str(again) == str(fit)
    assert np.pi - abs(row["mean"]) < limit(1) * row["mcse_mean"] < 0.02
    assert row["sd"] < 0.2 < 3 < fit["x"].std()
    assert again.mean_direction("x").resultant == pytest.approx(abs(np.exp(1j * fit["x"]).mean()))
    np.testing.assert_allclose(fit.stats["lp"], -50 * np.cos(fit["x"]), atol=1e-9)
    assert [axes.name for axes in fit.plot().axes].count("polar") == 1


def test_signs_and_orders_of_columns():
    bends = np.array([300.0, 100, 0, 0])

    def log_density(U, scales):
        return (
            (U**2).T @ bends @ jax.nn.sigmoid(scales) / 2
            - ((scales**2 - 4) ** 2).sum()
            - 200 * scales.sum() ** 2
        )

    model = sj.Model(log_density, {"U": sj.Stiefel(4, 2), "scales": sj.Real(2)})
    fit = sj.sample(model, seed=1)
    assert fit.converged
    assert "modes" not in fit.provenance.sampler
    assert list(fit.provenance.reordered) == ["U", "scales"]
    assert_mean(fit["U"] > 0, 0.5)
    assert_mean(fit["scales"] > 0, 0.5)
    leading = abs(fit["U"][..., 0, :]).argmax(axis=-1)
    assert (leading == fit["scales"].argmax(axis=-1)).all()
    np.testing.assert_array_equal(sj.sample(model, seed=1, threads=1)["U"], fit["U"])


def mixed(x, t, m, k):
    return 2 * x[2] * (1 + k) + 2 * jnp.cos(t - m) - m**2 / 2


MIXED = sj.Model(
    mixed, {"x": sj.Sphere(3), "t": sj.Circle(), "m": sj.Real(), "k": sj.Integer(0, 1)}
)


@pytest.mark.parametrize("kernel", [None, sj.Tempered(sj.Gibbs({"x": GEODESIC, "t": sj.Slice()}))])
def test_curved_flat_and_discrete_together(kernel):
    masses = np.sinh([2, 4]) / [2, 4]
    fit = sj.sample(MIXED, kernel=kernel, seed=1)
    assert_mean(fit["k"], masses[1] / masses.sum())
    assert_mean(np.cos(fit["t"]), resultant(2, 2) * np.exp(-0.5))
    evidence = fit.log_evidence or sj.log_evidence(MIXED, fit)
    exact = np.log(masses.sum() * (2 * np.pi) ** 1.5 * special.i0(2))
    assert abs(evidence.value - exact) < limit(1) * evidence.error < 0.3


def test_a_proposal_of_the_users():
    def propose(key, x):
        moved = x + jax.random.normal(key, (3,))
        return {"x": moved / jnp.linalg.norm(moved)}

    kernel = sj.MetropolisHastings(propose)
    fit = run(lambda x: 2 * x[2], sj.Sphere(3), kernel=kernel, draws=4000)
    assert_mean(fit["x"], [0, 0, resultant(3, 2)])


def on_sphere(space, **options):
    return lambda: sj.sample(sj.Model(lambda x: x.sum(), {"x": space}), {"p": 4}, **options)


def unit(x):
    return x @ x - 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sj.Stiefel(2, 3), "p > n"),
        (on_sphere(sj.Stiefel(3, "p")), "p > n"),
        (on_sphere(sj.Sphere(3), init={"x": [1, 1, 0]}), "length one"),
        (on_sphere(sj.Rotation(2), init={"x": np.diag([1, -1])}), "determinant"),
        (on_sphere(sj.Sphere(2), kernel=sj.HMC(metric=np.array([1, 2]))), "one mass"),
        (lambda: sj.Implicit(unit, [1, 1, 0]), "off the manifold"),
        (lambda: sj.Implicit(lambda x: unit(x) ** 2, [1, 0, 0]), "rank-deficient"),
        (lambda: sj.Implicit(lambda x: unit(x) * np.ones(2), [1, 0, 0]), "rank-deficient"),
        (lambda: sj.Implicit(lambda x: np.sin(x[0]), [0, 0]), "jax.numpy"),
        (lambda: on_sphere(sj.Implicit(unit, [1, 0]), init={"x": [2, 0]})(), "on the manifold"),
        (lambda: on_sphere(sj.Implicit(unit, [1, 0]), kernel=sj.Slice())(), "implicit surface"),
        (on_sphere(sj.Implicit(ring, [3, 0, 0])), "'radius'"),
    ],
)
def test_what_makes_no_sense_is_refused(call, words):
    with pytest.raises(sj.SojournError, match=words):
        call()
