"""Separated modes, tempering and the evidence."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm, poisson
from scipy import special, stats

import sojourn as sj
from sojourn.warmup.modes import jumping
from tests.checks import assert_mean, assert_moments, limit
from tests.models import CENTRED_SCHOOLS, SCHOOLS, one


def two_modes(x, centre, width):
    return jnp.logaddexp(
        np.log(0.3) + norm.logpdf(x).sum(), np.log(0.7) + norm.logpdf(x, centre, width).sum()
    )


def run(size, width=1.0, **options):
    """Started in the lighter of two modes 20 sd apart. Returns which draws are in the other too."""
    centre = np.full(size, 20 / np.sqrt(size))
    options = {"seed": 1, "init": {"x": 0}} | options
    fit = sj.sample(one(two_modes, sj.Real(size)), {"centre": centre, "width": width}, **options)
    return fit, fit["x"].mean(axis=-1) > centre[0] / 2


def assert_near(estimate, truth):
    assert estimate.converged
    assert estimate.error < 0.15
    assert abs(estimate.value - truth) < limit(1) * estimate.error


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("seed", range(5))
def test_the_default_finds_and_weighs_a_second_mode(size, seed):
    fit, far = run(size, seed=seed)
    assert_mean(far, 0.7, least_ess=400)
    assert "found 2 separated modes" in fit.notes[0]


def test_modes_of_unequal_width_each_keep_their_own_shape():
    fit, far = run(10, width=0.4)
    assert_mean(far, 0.7, least_ess=400)
    assert_moments(np.where(far[..., None], (fit["x"] - 20 / np.sqrt(10)) / 0.4, fit["x"]), 0, 1)


def test_a_kernel_that_was_chosen_is_kept_and_its_missed_mode_is_reported():
    with pytest.warns(sj.ConvergenceWarning, match=r"separate mode near x = .*about 70%"):
        _, far = run(1, kernel=sj.NUTS())
    assert not far.any()
    assert run(1, kernel=sj.NUTS(), search=False)[0].converged


def test_the_default_tempers_where_jumps_fail(monkeypatch):
    monkeypatch.setattr(jumping, "WORKING", 2.0)
    fit, far = run(1)
    assert_mean(far, 0.7)
    assert "are tempered" in fit.notes[0]


def test_the_default_tempers_a_crowd_of_modes():
    fit = sj.sample(one(lambda x: (12 * jnp.cos(x) - x**2 / 200).sum(), sj.Real(2)), seed=1)
    assert_moments(fit["x"], 0, 10)
    assert "at least" in fit.notes[0]


def test_a_model_index_that_gibbs_alone_would_never_change():
    spaces = {"k": sj.Integer(0, 1), "x": sj.Real()}
    model = sj.Model(lambda k, x: norm.logpdf(x, 20 * k) + k * np.log(7 / 3), spaces)
    fit = sj.sample(model, init={"k": 0, "x": 0}, seed=1)
    assert_mean(fit["k"], 0.7)
    assert_near(sj.log_evidence(model, fit), np.log(10 / 3))


def test_a_short_warmup_still_has_its_search():
    assert_mean(run(1, warmup=10)[1], 0.7)


def test_modes_about_one_centre_with_other_scales():
    model = one(
        lambda x: jnp.logaddexp(norm.logpdf(x, 0, 0.1).sum(), norm.logpdf(x).sum()), sj.Real(10)
    )
    assert_mean((sj.sample(model, seed=1)["x"] ** 2).sum(axis=-1) < 0.6, 0.5)


def test_the_slab_beside_a_very_narrow_spike():
    def log_density(slab, x):
        return norm.logpdf(x, 0, jnp.where(slab, 1, 1e-6)) + norm.logpdf(x, 0, 0.2)

    fit = sj.sample(sj.Model(log_density, {"slab": sj.Integer(0, 1), "x": sj.Real()}), seed=1)
    assert_mean(fit["slab"], 1 / (1 + np.hypot(1, 0.2) / 0.2))


def test_a_far_mode_of_an_integer_with_an_open_end():
    model = one(
        lambda x: jnp.logaddexp(poisson.logpmf(x, 2), poisson.logpmf(x, 300)), sj.Integer(0, None)
    )
    assert_mean(sj.sample(model, seed=1)["x"] > 100, 0.5)


def test_a_funnel_is_not_taken_for_several_modes():
    for seed in range(10):
        assert "mode" not in " ".join(sj.sample(CENTRED_SCHOOLS, SCHOOLS, seed=seed).notes)


def test_tempering_crosses_and_reports_and_is_saved(tmp_path):
    fit, far = run(1, kernel=sj.Tempered(), search=False)
    assert_mean(far, 0.7)
    fit.save(tmp_path / "fit.nc")
    loaded = sj.load(tmp_path / "fit.nc")
    assert_near(loaded.log_evidence, 0)
    assert loaded.round_trips > 100
    assert "round trips" in str(loaded)


def test_tempering_from_the_prior_gives_the_marginal_likelihood():
    def prior(x):
        return jnp.log(x) - x

    model = one(lambda x: prior(x) + poisson.logpmf(9, x), sj.Positive())
    fit = sj.sample(model, kernel=sj.Tempered(sj.Slice(), prior), seed=1)
    assert_near(fit.log_evidence, stats.nbinom.logpmf(9, 2, 0.5))


def test_tempering_on_discrete_spaces():
    model = sj.Model(
        lambda order, k: np.log(2) * (order[0] == k),
        {"order": sj.Permutation(4), "k": sj.Integer(0, 3)},
    )
    fit = sj.sample(model, kernel=sj.Tempered(), seed=1)
    assert_mean(fit["order"][..., 0] == fit["k"], 0.4)
    assert_near(fit.log_evidence, np.log(120))
    assert_near(sj.log_evidence(model, fit), np.log(120))


def test_a_ladder_that_nothing_climbs_is_not_trusted():
    kernel = sj.Tempered(sj.Metropolis(), rungs=2)
    with pytest.warns(sj.ConvergenceWarning, match="round trip"):
        sj.sample(one(lambda x: -x @ x / 2, sj.Real(10)), kernel=kernel, seed=1, draws=500)


def regression(beta, variance, x, y):
    prior = norm.logpdf(beta, 0, jnp.sqrt(variance)).sum() - 4 * jnp.log(variance) - 1 / variance
    return prior - np.log(2) + norm.logpdf(y, x @ beta, jnp.sqrt(variance)).sum()


def test_bridge_sampling_matches_a_conjugate_regression_and_its_error_is_honest():
    random = np.random.default_rng(0)
    data = {"x": random.normal(size=(12, 6)), "y": random.normal(size=12)}
    model = sj.Model(regression, {"beta": sj.Real(6), "variance": sj.Positive()})
    scale = (np.eye(12) + data["x"] @ data["x"].T) / 3
    truth = stats.multivariate_t(np.zeros(12), scale, 6).logpdf(data["y"])
    fits = [sj.sample(model, data, seed=seed) for seed in range(40)]
    estimates = [sj.log_evidence(model, fit, data) for fit in fits]
    z = np.array([(estimate.value - truth) / estimate.error for estimate in estimates])
    assert max(estimate.error for estimate in estimates) < 0.03
    assert abs(z.mean()) < limit(1) / np.sqrt(40)
    assert 1e-4 < stats.chi2(40).cdf(z @ z) < 1 - 1e-4
    with pytest.raises(sj.OptionError, match="not of this density"):
        sj.log_evidence(model, fits[0], data | {"y": -data["y"]})


def test_bridge_sampling_on_a_simplex_and_for_a_black_box():
    alpha = np.array([2.0, 5, 1])
    model = sj.Model(lambda p: (alpha - 1) @ np.log(p), {"p": sj.Simplex(3)}, black_box=True)
    truth = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    assert_near(sj.log_evidence(model, sj.sample(model, seed=1)), truth)
