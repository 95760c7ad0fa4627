import math
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from tests.checks import assert_mean, assert_moments, assert_quantiles
from tests.models import NORMAL, Y

LAW_OF_MU = stats.t(29, Y["y"].mean(), stats.sem(Y["y"]))
SPACES = {"mu": sj.Real(), "sigma": sj.Positive()}


def normal(mu, sigma, y):
    return -((y - mu) ** 2).sum() / sigma**2 / 2 - (len(y) + 1) * math.log(sigma)


def box(log_density, spaces=SPACES, **options):
    return sj.Model(log_density, spaces, black_box=True, **options)


def mu_given_sigma(key, sigma, y):
    return {"mu": key.normal(y.mean(), sigma / np.sqrt(len(y)))}


@pytest.mark.parametrize(
    "kernel",
    [
        None,
        sj.Slice(),
        sj.Ensemble(),
        sj.Gibbs(
            {
                "mu": sj.Conditional(mu_given_sigma),
                "sigma": sj.MetropolisHastings(
                    lambda key, sigma: {"sigma": sigma * key.lognormal(0, 0.3)},
                    lambda new, old: -math.log(new["sigma"]),
                ),
            }
        ),
    ],
)
def test_plain_python_is_sampled_one_call_at_a_time_and_every_call_is_counted(kernel):
    calls, busy = [], threading.Lock()

    def counted(mu, sigma, y):
        calls.append(busy.locked())
        with busy:
            return normal(mu, sigma, y)

    fit = sj.sample(box(counted), Y, kernel=kernel, seed=1)
    assert_quantiles(fit["mu"], LAW_OF_MU)
    assert_mean(fit["sigma"] ** -2, 1 / Y["y"].var(ddof=1))
    assert fit.evaluations == len(calls)
    assert not any(calls)


def test_a_black_box_may_itself_call_jax():
    assert_quantiles(sj.sample(box(jax.jit(NORMAL.log_density)), Y, seed=1)["mu"], LAW_OF_MU)


def test_another_function_needs_no_compilation_and_the_same_seed_repeats(compilations):
    first = sj.sample(box(normal), Y, seed=1)
    compilations.clear()
    again = sj.sample(
        box(lambda mu, sigma, frame: normal(mu, sigma, frame["y"].values)),
        {"frame": pd.DataFrame(Y)},
        seed=1,
    )
    np.testing.assert_array_equal(first["mu"], again["mu"])
    assert not compilations


def test_an_executor_and_a_vectorized_function_get_the_same_points():
    batches = []

    def vectorized(mu, sigma, y):
        batches.append(len(mu))
        return np.array([normal(*point, y) for point in zip(mu, sigma, strict=True)])

    options = {"seed": 1, "draws": 30, "warmup": 20, "check": False}
    plain = sj.sample(box(normal), Y, **options)
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        pooled = sj.sample(box(normal), Y, executor=executor, **options)
    for fit in pooled, sj.sample(box(vectorized, vectorized=True), Y, **options):
        np.testing.assert_array_equal(fit["mu"], plain["mu"])
    assert np.median(batches) >= 4


def test_integers_arrive_as_integers_inside_their_space_and_extras_are_stored():
    weights = [1, 2, 3]

    def log_density(k, n, x):
        return math.log(weights[k]) - math.log(math.factorial(n)) - (x - k) ** 2 / 2

    spaces = {"k": sj.Integer(0, 2), "n": sj.Integer(0, None), "x": sj.Real()}
    extras = {
        "derived": lambda k, x: {"gap": x - k, "odd": k == 1, "part": max(0, x)},
        "log_likelihood": lambda x: [x, -x],
    }
    fit = sj.sample(box(log_density, spaces, **extras), seed=1)
    assert_mean(fit["odd"], 1 / 3)
    assert_moments(fit["gap"], 0, 1)
    assert_moments(fit["n"], 1, 1)
    np.testing.assert_array_equal(fit["part"], np.maximum(fit["x"], 0))
    assert fit["odd"].dtype == bool
    np.testing.assert_array_equal(fit.log_likelihood["y"][..., 0], fit["x"])


def test_an_error_arrives_with_its_traceback_and_values_and_the_draws_are_kept():
    whole, calls = sj.sample(box(normal), Y, seed=1, draws=5000), []

    def failing(mu, sigma, y):
        calls.append(mu)
        if len(calls) > whole.evaluations * 0.8:
            raise KeyError("the solver gave up")
        return normal(mu, sigma, y)

    with pytest.raises(KeyError, match="gave up") as caught:
        sj.sample(box(failing), Y, seed=1, draws=5000)
    shown = "".join(traceback.format_exception(caught.value))
    assert "in failing" in shown
    assert f"mu = {calls[-1]}" in shown
    fit = sj.last_fit()
    assert 1000 < fit.draws < 5000
    np.testing.assert_array_equal(fit["mu"], whole["mu"][:, : fit.draws])
    assert "raised an error" in fit.problems[0]


def test_a_rare_nan_near_the_draws_is_reported():
    with pytest.warns(sj.ConvergenceWarning, match="NaN"):
        sj.sample(
            box(lambda mu, sigma, y: normal(mu, sigma, y) if mu < LAW_OF_MU.ppf(0.999) else np.nan),
            Y,
            seed=1,
        )


def test_it_is_never_called_on_the_edge_of_its_space():
    model = box(lambda x: -0.7 * math.log(x) - 0.7 * math.log(1 - x), {"x": sj.Interval(0, 1)})
    assert_mean(sj.sample(model, seed=1)["x"], 0.5)


def test_an_error_far_from_the_mass_does_not_end_the_run():
    def log_density(mu, sigma, y):
        assert abs(mu) < 30
        return normal(mu, sigma, y)

    assert "AssertionError at far points" in sj.sample(box(log_density), Y, seed=1).notes[0]
    assert not sj.sample(box(log_density), Y, seed=1, search=False).notes


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (box(lambda mu, y: y - mu), {}, sj.ModelError, r"\.sum\(\)"),
        (box(lambda mu: None), {}, sj.ModelError, "returns nothing"),
        (box(lambda mu: 1 / 0), {}, ZeroDivisionError, "mu = "),
        (box(lambda mu: -(mu**2).sum(), vectorized=True), {}, sj.ModelError, "each point"),
        (box(normal), {"kernel": sj.NUTS()}, sj.OptionError, "black box"),
        (box(normal), {"executor": 4}, sj.OptionError, "concurrent.futures"),
    ],
)
def test_a_mistake_is_named(model, options, error, message):
    with pytest.raises(error, match=message):
        sj.sample(model, Y, **options)
