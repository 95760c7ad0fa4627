"""Densities on which samplers tend to be silently wrong."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import cauchy, norm
from scipy import stats

import sojourn as sj
from tests.checks import assert_mean, assert_moments, assert_quantiles
from tests.models import FUNNEL, NORMAL, Y, one


def bad(model, data=None, **options):
    with pytest.warns(sj.ConvergenceWarning):
        fit = sj.sample(model, data, **{"seed": 1, **options})
    assert not fit.converged
    return fit, " ".join(fit.problems)


def test_scales_over_sixteen_orders_and_a_far_mean():
    sd, mean = np.append(np.logspace(-8, 8, 17), 1), np.append(np.zeros(17), 1e9)
    fit = sj.sample(one(lambda x: norm.logpdf(x, mean, sd).sum(), sj.Real(18)), seed=1)
    assert_moments(fit["x"], mean, sd)
    assert re.search(r"x\[17\] +(999999999|1000000000)\.\d\d ", str(fit))


def test_a_few_strong_correlations_in_many_dimensions_are_learned():
    random = np.random.default_rng(0)
    directions, scale = np.linalg.qr(random.normal(size=(1500, 3)))[0].T, random.uniform(1, 9, 1500)

    def log_density(x):
        z = x / scale
        return -(z @ z - (1 - 50.0**-2) * ((directions @ z) ** 2).sum()) / 2

    fit = sj.sample(one(log_density, sj.Real(1500)), seed=1)
    assert "rank 3" in str(fit)
    assert_moments(fit["x"] / scale @ directions.T, 0, 50)
    assert fit.evaluations < 40_000


@pytest.mark.parametrize(
    "beyond", [lambda x: jnp.where(x > 1, jnp.nan, 0), lambda x: jnp.log(1 - x)]
)
def test_nan_is_no_silent_truncation(beyond):
    _, problems = bad(one(lambda x: norm.logpdf(x) + beyond(x)))
    assert float(re.search(r"NaN.* at x = ([\d.]+\d)", problems)[1]) >= 1


@pytest.mark.parametrize("kernel", [None, sj.NUTS(), sj.HMC(metric="diagonal")])
def test_minus_infinity_is_a_legal_wall(kernel):
    fit = sj.sample(one(lambda x: jnp.where(x > 1, -jnp.inf, -(x**2) / 2)), kernel=kernel, seed=1)
    assert_quantiles(fit["x"], stats.truncnorm(-np.inf, 1))
    assert fit.stats["wall"].any()
    assert not fit.stats["diverging"].any()


def test_a_density_that_is_flat_between_walls_is_proper():
    fit = sj.sample(one(lambda x: jnp.where(abs(x) > 3, -jnp.inf, 0.0)), seed=1)
    assert_quantiles(fit["x"], stats.uniform(-3, 6))


def test_a_small_support_is_found_or_init_is_asked_for():
    model = one(
        lambda x, width: jnp.where(
            abs(x - 50) < width, -(((x - 50) / width * 6) ** 2) / 2, -jnp.inf
        )
    )
    assert_moments(sj.sample(model, {"width": 3.0}, seed=1)["x"], 50, 0.5)
    with pytest.raises(sj.ModelError, match="init="):
        sj.sample(model, {"width": 6e-6}, seed=1)
    assert_moments(sj.sample(model, {"width": 6e-6}, init={"x": 50}, seed=1)["x"], 50, 1e-6)


@pytest.mark.parametrize(
    ("log_density", "space", "names"),
    [
        (lambda a, b: -(a**2), sj.Real(), "b"),
        (lambda a, b: -((a + b) ** 2), sj.Real(), "a and b"),
        (lambda a, b: -(a**2), sj.Positive(), "b"),
        (lambda a, b: -(a**2) - jax.nn.softplus(-b), sj.Real(), "b"),
    ],
)
def test_a_flat_direction_is_called_improper(log_density, space, names):
    fit, problems = bad(sj.Model(log_density, {"a": sj.Real(), "b": space}))
    assert f"may be improper: the draws of {names} spread" in problems
    assert fit.draws == 1000


def test_chains_that_never_move_have_no_ess():
    kernel = sj.HMC(step_size=1e3, steps=1, metric="identity")
    fit, problems = bad(NORMAL, Y, kernel=kernel, init={"mu": 3, "sigma": 2})
    assert "mu and sigma never moved" in problems
    assert fit.summary()["ess_bulk"].isna().all()


def test_constant_and_discrete_derived_quantities_do_not_spoil_the_verdict():
    derived = lambda x: {"one": 1.0, "positive": x > 0, "rare": x > 2.5}  # noqa: E731
    fit = sj.sample(sj.Model(lambda x: -(x**2) / 2, {"x": sj.Real()}, derived=derived), seed=1)
    assert fit.converged
    assert fit["positive"].dtype == bool
    assert np.isnan(fit.summary().loc["one", "ess_bulk"])


@pytest.mark.parametrize("seed", range(3))
def test_cauchy_has_right_quantiles_and_no_precise_mean(seed):
    fit = sj.sample(one(lambda x: cauchy.logpdf(x)), seed=seed)
    assert_quantiles(fit["x"], stats.cauchy())
    assert np.isnan(fit.summary().loc["x", "mcse_mean"])
    assert "tails of x are so heavy" in " ".join(fit.notes)


def test_only_a_mode_of_negligible_mass_is_given_up():
    def log_density(x, log_weight, width):
        minor = log_weight + norm.logpdf(x, 300 * width, width).sum()
        return jnp.logaddexp(norm.logpdf(x).sum(), minor)

    model = one(log_density, sj.Real(10))
    fit = sj.sample(
        model, {"log_weight": -200.0, "width": 1.0}, init=[{"x": 300}, *[{"x": 0}] * 3], seed=1
    )
    assert_moments(fit["x"], 0, 1)
    assert "1 chain ended up at a minor mode" in fit.notes[0]
    # Its density is lower by 46 in logs, and its mass is the same.
    init = [{"x": 3e4}, *[{"x": 0}] * 3]
    fit = sj.sample(model, {"log_weight": 0.0, "width": 100.0}, init=init, seed=1)
    assert_mean(fit["x"][..., 0] > 1e4, 0.5)


def test_a_funnel_under_a_constant_metric_is_not_trusted():
    fit, problems = bad(FUNNEL, {"n": 9}, kernel=sj.NUTS("diagonal"), draws=2000)
    assert " v" in problems
    assert "tuned again" in " ".join(fit.notes)


def test_draws_that_begin_far_out_are_not_diluted_into_a_good_verdict():
    _, problems = bad(NORMAL, Y, init={"mu": 100, "sigma": 1}, warmup=0, search=False)
    assert "longer warm-up" in problems
