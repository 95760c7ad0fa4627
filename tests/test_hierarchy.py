"""Hierarchical models as people write them. With normal data, the truth comes from quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import beta, cauchy, multivariate_normal, norm, t
from scipy import stats

import sojourn as sj
from sojourn.geometry.base import Point
from sojourn.geometry.families import Factors, Family, Link
from sojourn.run.driver import Driver
from sojourn.warmup.hierarchy import fit as fitting
from sojourn.warmup.hierarchy.candidates import Candidate, Kind
from tests.checks import assert_mean, assert_moments, assert_quantiles
from tests.models import CENTRED_SCHOOLS, FUNNEL, NORMAL, SCHOOLS, Y, one

REAL, POSITIVE = sj.Real(), sj.Positive()


@pytest.fixture
def learn(monkeypatch):
    """Samples, and checks the compiled map that was learned against automatic differentiation."""
    runs, result = [], Driver.result
    monkeypatch.setattr(
        Driver, "result", lambda self, cut: runs.append(self.run) or result(self, cut)
    )

    def sample(model, data=None, **options):
        fit = sj.sample(model, data, **{"seed": 1, "draws": 2000, **options})
        chain, families = runs[-1].chains[0], runs[-1].warmup.tuner.learner.families
        point = Point(chain.position, chain.vector[-2], chain.vector[chain.size : 2 * chain.size])
        tiles = jax.tree.map(jnp.asarray, runs[-1].stage.move.tuning.geometry.tiles)
        z = jax.jit(tiles.pull_back)(point)
        np.testing.assert_allclose(jax.jit(tiles.push)(z.position), point.position, atol=1e-9)
        jacobian = jax.jit(jax.jacfwd(tiles.push))(z.position)
        assert z.log_density - point.log_density == pytest.approx(np.linalg.slogdet(jacobian)[1])
        on_host = point.position[:, None], point.gradient[:, None]
        for family in families:
            on_host = family.pull_back(*on_host)[:2]
        np.testing.assert_allclose(np.hstack(on_host).T, [z.position, z.gradient], atol=1e-7)
        return fit, " ".join(fit.notes)

    return sample


def assert_scale(draws, log_prior, covariance, y):
    """The quantiles of a scale, where y is normal about zero with the given covariance."""
    grid = np.exp(np.linspace(-12, 5, 1500))
    levels = [stats.multivariate_normal.logpdf(y, cov=covariance(s)) for s in grid] + log_prior(
        grid
    )
    weights = np.exp(levels - np.max(levels)) * grid
    shares = np.array([0.02, 0.05, 0.5, 0.95])
    quantiles = np.interp(shares, (np.cumsum(weights) - weights / 2) / weights.sum(), grid)
    assert_mean(draws[..., None] < quantiles, shares)


@pytest.mark.parametrize("size", [9, 99])
def test_neals_funnel(learn, size):
    fit, notes = learn(FUNNEL, {"n": size}, draws=5000)
    assert_moments(fit["v"], 0, 3)
    assert_quantiles(fit["v"], stats.norm(0, 3), (0.01, 0.99))
    assert fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None) > 2000
    assert "the spread of x follows v" in notes


def test_a_funnel_inside_one_vector(learn):
    model = one(lambda x: FUNNEL.log_density(x[13], jnp.delete(x, 13)), sj.Real(30))
    fit, notes = learn(model)
    assert_moments(fit["x"][..., 13], 0, 3)
    assert "follows x[13]" in notes


@pytest.mark.parametrize("kernel", [None, sj.NUTS()])
def test_centred_eight_schools(learn, kernel):
    fit, notes = learn(CENTRED_SCHOOLS, SCHOOLS, kernel=kernel, draws=5000)
    covariance = lambda tau: 25 + np.diag(tau**2 + np.square(SCHOOLS["sigma"]))  # noqa: E731
    assert_scale(fit["tau"], stats.cauchy(0, 5).logpdf, covariance, SCHOOLS["y"])
    assert "the spread of theta follows tau, and its centre follows mu" in notes


def test_weak_and_strong_data_in_one_array_with_a_precision_for_a_scale(learn):
    noise = np.append(np.full(40, 5.0), np.full(2, 0.01))
    y = np.random.default_rng(1).normal(0, noise)

    def log_density(precision, x):
        prior = -1.5 * jnp.log(precision) - 0.5 / precision
        return prior + norm.logpdf(x, 0, precision**-0.5).sum() + norm.logpdf(y, x, noise).sum()

    fit, _ = learn(sj.Model(log_density, {"precision": POSITIVE, "x": sj.Real(42)}))
    assert_scale(fit["precision"] ** -0.5, stats.norm.logpdf, lambda s: np.diag(s**2 + noise**2), y)


def test_already_non_centred_where_the_data_is_strong(learn):
    y = np.random.default_rng(2).normal(0, 3, 12)

    def log_density(mu, tau, z):
        prior = norm.logpdf(mu, 0, 5) + cauchy.logpdf(tau, 0, 5) + norm.logpdf(z).sum()
        return prior + norm.logpdf(y, mu + tau * z, 0.05).sum()

    fit, notes = learn(sj.Model(log_density, {"mu": REAL, "tau": POSITIVE, "z": sj.Real(12)}))
    covariance = lambda tau: 25 + (tau**2 + 0.05**2) * np.eye(12)  # noqa: E731
    assert_scale(fit["tau"], stats.cauchy(0, 5).logpdf, covariance, y)
    assert "the spread of z follows tau" in notes


def test_a_random_walk(learn):
    y = np.random.default_rng(3).normal(size=80)
    steps = np.minimum.outer(np.arange(80), np.arange(80))

    def log_density(s, x):
        prior = norm.logpdf(s) + norm.logpdf(x[0]) + norm.logpdf(jnp.diff(x), 0, s).sum()
        return prior + norm.logpdf(y, x).sum()

    fit, _ = learn(sj.Model(log_density, {"s": POSITIVE, "x": sj.Real(80)}))
    assert_scale(fit["s"], stats.norm.logpdf, lambda s: 1 + s**2 * steps + np.eye(80), y)


GROUP = np.repeat(np.arange(14), 3)
# With no data the truth is the prior, and each scale has a neck without end.
PRIORS = {
    "nested levels": (
        lambda tau, mu, school, room: (
            norm.logpdf(mu)
            + norm.logpdf(school, mu, tau[0]).sum()
            + norm.logpdf(room, school[GROUP], tau[1]).sum()
        ),
        {"tau": sj.Positive(2), "mu": REAL, "school": sj.Real(14), "room": sj.Real(42)},
        "the spread of room follows tau[1], and its centre follows school",
    ),
    "a vector of scales": (
        lambda tau, x: norm.logpdf(x, 0, tau[GROUP]).sum(),
        {"tau": sj.Positive(14), "x": sj.Real(42)},
        "the spread of x follows tau",
    ),
    "global and local scales": (
        lambda tau, local, x: norm.logpdf(local).sum() + norm.logpdf(x, 0, tau * local).sum(),
        {"tau": POSITIVE, "local": sj.Positive(20), "x": sj.Real(20)},
        "the spread of x follows tau and local",
    ),
    "a regression for the centre": (
        lambda tau, b, x: norm.logpdf(b).sum() + norm.logpdf(x, b[0] + b[1] * GROUP, tau).sum(),
        {"tau": POSITIVE, "b": sj.Real(2), "x": sj.Real(42)},
        "its centre follows b",
    ),
    "heavy tails": (
        lambda tau, mu, x: norm.logpdf(mu) + t.logpdf(x, 7, mu, tau).sum(),
        {"tau": POSITIVE, "mu": REAL, "x": sj.Real(20)},
        "its centre follows mu",
    ),
    "correlated effects": (
        lambda tau, mu, R, x: (
            norm.logpdf(mu).sum() + multivariate_normal.logpdf(x, mu, R * tau * tau[:, None]).sum()
        ),
        {"tau": sj.Positive(3), "mu": sj.Real(3), "R": sj.Correlation(3), "x": sj.Real((15, 3))},
        "the spread of x follows tau and R, and its centre follows mu",
    ),
}


@pytest.mark.parametrize("name", PRIORS)
def test_the_prior_is_recovered(learn, name):
    children, params, sentence = PRIORS[name]
    fit, notes = learn(sj.Model(lambda **p: children(**p) + norm.logpdf(p["tau"]).sum(), params))
    assert_quantiles(fit["tau"], stats.halfnorm(), (0.02, 0.5, 0.95))
    assert sentence in notes


def test_a_beta_prior_follows_its_mean_and_concentration(learn):
    def log_density(m, k, p):
        prior = beta.logpdf(m, 20, 40) + norm.logpdf(jnp.log(k), 6, 1) - jnp.log(k)
        return prior + beta.logpdf(p, m * k, (1 - m) * k).sum()

    spaces = {"m": sj.Interval(0, 1), "k": POSITIVE, "p": sj.Interval(0, 1, 30)}
    fit, notes = learn(sj.Model(log_density, spaces))
    assert_moments(np.log(fit["k"]), 6, 1)
    assert "the spread of p follows k, and its centre follows m" in notes


def test_a_model_without_a_hierarchy_pays_no_probe_and_no_compilation(compilations):
    sj.sample(NORMAL, Y, seed=0)
    compilations.clear()
    assert not any(sj.sample(NORMAL, Y, seed=seed).notes for seed in range(20))
    assert not compilations


def test_families_that_depend_on_each_other_are_never_both_kept(monkeypatch):
    monkeypatch.setattr(fitting, "LEAST_GAIN", -np.inf)
    one_child = lambda child, hub: Family(  # noqa: E731
        np.array([child]),
        (Link(np.array([hub]), -np.ones(1), np.zeros(1)),),
        Factors(*np.ones((6, 1))),
    )
    cycle = [Candidate(Kind.CENTRED, one_child(*pair)) for pair in ((0, 1), (1, 0), (2, 2))]
    x = np.random.default_rng(0).normal(size=(3, 200))
    assert len(fitting.select(cycle, fitting.Mapped(x, -x), np.ones(3)).chosen) == 1


def test_shorter_steps_get_through_what_no_map_mends():
    """Across a curved ridge the density narrows a hundredfold."""
    width = lambda x: 1 / (1 + 10 * x**2)  # noqa: E731
    model = sj.Model(
        lambda x, y: norm.logpdf(x) + norm.logpdf(y, 0, width(x)), {"x": REAL, "y": REAL}
    )
    fit = sj.sample(model, seed=1, target_ess=1000)
    assert fit.stats["halvings"].any()
    assert_moments(np.stack([fit["x"], fit["y"] / width(fit["x"])], -1), 0, 1)
