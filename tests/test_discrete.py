"""Discrete and mixed models under the default kernel, against full enumeration."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import binom, norm, poisson
from scipy import special, stats

import sojourn as sj
from sojourn.model.terms import element_terms
from tests.checks import assert_mean, assert_moments
from tests.models import one

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("values", [2, 26, 33, 120])
def test_every_value_of_an_integer_is_visited_in_proportion(values):
    chances = np.random.default_rng(values).uniform(0.2, 1, values)
    model = one(lambda x, p: jnp.log(p[x + 3]), sj.Integer(-3, values - 4))
    fit = sj.sample(model, {"p": chances}, seed=1, draws=5000)
    assert fit["x"].dtype == np.int64
    assert_mean(fit["x"][..., None] + 3 == np.arange(values), chances / chances.sum())


@pytest.mark.parametrize(
    ("space", "sign"),
    [(sj.Integer(0, None), 1), (sj.Integer(None, 0), -1), (sj.Integer(None, None), 1)],
)
@pytest.mark.parametrize("mean", [0.3, 1e6])
def test_an_open_end(space, sign, mean):
    fit = sj.sample(one(lambda x, m: poisson.logpmf(sign * x, m), space), {"m": mean}, seed=1)
    assert_moments(sign * fit["x"], mean, np.sqrt(mean))


def test_a_flat_integer_without_an_end_is_not_trusted():
    with pytest.warns(sj.ConvergenceWarning, match="improper"):
        sj.sample(one(lambda x: 0.0 * x, sj.Integer(0, None)), seed=1)


def test_a_permutation_matches_enumeration():
    cost = RANDOM.normal(size=(6, 6))
    orders = np.array(list(itertools.permutations(range(6))))
    chances = special.softmax(cost[np.arange(6), orders].sum(axis=1))
    model = one(lambda x, cost: cost[np.arange(6), x].sum(), sj.Permutation("n", shape=2))
    fit = sj.sample(model, {"cost": cost, "n": 6}, seed=1, draws=2000)
    assert (np.sort(fit["x"]) == np.arange(6)).all()
    assert_mean(
        fit["x"][..., None] == np.arange(6),
        np.tensordot(chances, orders[..., None] == np.arange(6), 1),
    )


def test_a_change_point_matches_enumeration():
    y = np.r_[RANDOM.poisson(3, 30), RANDOM.poisson(1.5, 40)]

    def log_density(k, rates, y):
        return poisson.logpmf(y, rates[1 * (np.arange(70) >= k)]).sum() - rates.sum()

    fit = sj.sample(
        sj.Model(log_density, {"k": sj.Integer(1, 69), "rates": sj.Positive(2)}), {"y": y}, seed=1
    )
    k, before = np.arange(1, 70), np.cumsum(y)[:-1]
    shapes, rates = 1 + np.array([before, y.sum() - before]), 1 + np.array([k, 70 - k])
    chances = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    assert_mean(fit["k"], chances @ k)
    assert_mean(fit["rates"], shapes / rates @ chances)


@pytest.mark.parametrize(
    ("kernel", "how"), [(None, "summed out"), (sj.Gibbs({"mu": sj.HMC()}), "all elements at once")]
)
def test_labels_take_few_evaluations_and_match_the_marginal_model(kernel, how):
    y = np.r_[RANDOM.normal(-1.5, 1, 150), RANDOM.normal(1.5, 1, 250)]

    def log_density(z, mu, y):
        return (
            norm.logpdf(y, mu[z]).sum() + norm.logpdf(mu, 0, 3).sum() + (z == 1).sum() * np.log(2)
        )

    model = sj.Model(
        log_density,
        {"mu": sj.Ordered(2), "z": sj.Integer(0, 1, "n")},
        derived=lambda z: {"ones": z.sum()},
    )
    fit = sj.sample(model, {"y": y, "n": 400}, kernel=kernel, init={"z": 1 * (y > 0)}, seed=1)
    grid = np.array(list(itertools.product(np.linspace(-2.2, -0.8, 60), np.linspace(1, 2, 60))))
    terms = stats.norm.logpdf(y[:, None], grid[:, None]) + np.log([1, 2])
    chances = special.softmax(special.logsumexp(terms, -1).sum(-1) - (grid**2).sum(-1) / 18)
    shares = chances @ special.softmax(terms, -1)[..., 1]
    unsure = abs(shares - 0.5) < 0.45
    assert_mean(fit["mu"], chances @ grid)
    assert_mean(fit["z"][..., unsure], shares[unsure])
    assert how in str(fit)
    assert fit.dims["posterior"]["z"] == ("n",)
    np.testing.assert_array_equal(fit["ones"], fit["z"].sum(axis=-1))
    assert fit.stats["n_steps"].mean() < 60


def test_the_evidence_of_a_model_whose_labels_were_summed_out():
    model = sj.Model(
        lambda z, p: jnp.log(jnp.where(z, p, 1 - p) * (1 + z)).sum(),
        {"z": sj.Integer(0, 1, 12), "p": sj.Interval(0, 1)},
    )
    estimate = sj.log_evidence(model, sj.sample(model, seed=1))
    assert abs(estimate.value - np.log((2**13 - 1) / 13)) < 4 * estimate.error < 0.05


def test_labels_that_interact_only_away_from_the_trial_points_are_not_summed_out():
    def log_density(z, x):
        return norm.logpdf(x, 9) + jnp.where(x > 3, 2.0 * (z[0] == z[1]), 0)

    fit = sj.sample(sj.Model(log_density, {"z": sj.Integer(0, 1, 12), "x": sj.Real()}), seed=1)
    assert_mean(fit["z"][..., 0] == fit["z"][..., 1], special.expit(2))
    assert "summed out" not in str(fit)


def test_occupancy_whose_start_is_narrow_and_whose_gradient_is_nan_at_empty_sites():
    y = RANDOM.binomial(4, 0.35 * (RANDOM.random(100) < 0.6))

    def log_density(z, share, p):
        return (jnp.log(jnp.where(z, share, 1 - share)) + binom.logpmf(y, 4, p * z)).sum()

    unit = sj.Interval(0, 1)
    fit = sj.sample(
        sj.Model(log_density, {"z": sj.Integer(0, 1, 100), "share": unit, "p": unit}), seed=1
    )
    share, p = np.meshgrid(*[np.linspace(0.0025, 0.9975, 200)] * 2)
    each = share[..., None] * stats.binom.pmf(y, 4, p[..., None]) + (1 - share[..., None]) * (
        y == 0
    )
    assert_mean(fit["share"], (special.softmax(np.log(each).sum(axis=-1)) * share).sum())


def test_labels_of_components_that_differ_hugely_keep_their_digits():
    def log_density(z, x):
        return norm.logpdf(np.linspace(4, 5, 12), x, jnp.where(z, 1, 1e-12)).sum() + norm.logpdf(
            x, -50
        )

    fit = sj.sample(sj.Model(log_density, {"z": sj.Integer(0, 1, 12), "x": sj.Real()}), seed=1)
    assert_moments(fit["x"], 4 / 13, 13**-0.5)
    assert "summed out" in str(fit)


def test_a_fixed_total_is_kept_and_explored():
    p = np.array([0.1, 0.2, 0.3, 0.4])
    model = one(
        lambda x: jnp.where(x.sum() == 20, poisson.logpmf(x, p).sum(), -jnp.inf),
        sj.Integer(0, 20, 4),
    )
    assert_moments(sj.sample(model, init={"x": 5}, seed=1)["x"], 20 * p, np.sqrt(20 * p * (1 - p)))


def test_integers_that_a_constraint_holds_still_are_not_trusted():
    def log_density(x):
        fixed = (x.sum(axis=0) == np.array([12, 18])) & (x.sum(axis=1) == np.array([14, 16]))
        return jnp.where(fixed.all(), 0, -jnp.inf)

    with pytest.warns(sj.ConvergenceWarning, match="never moved"):
        sj.sample(one(log_density, sj.Integer(0, 30, (2, 2))), init={"x": [[5, 9], [7, 9]]}, seed=1)


def test_inclusion_indicators_match_enumeration():
    x = RANDOM.normal(size=(30, 12))
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    effects = x * np.linspace(1, 0.2, 12)
    y = effects[:, [0, 5]].sum(axis=1) + RANDOM.normal(size=30)
    model = one(lambda x: norm.logpdf(y, effects @ x).sum(), sj.Integer(0, 1, 12))
    states = np.array(list(itertools.product([0, 1], repeat=12)))
    shares = special.softmax(-((y - states @ effects.T) ** 2).sum(axis=1) / 2) @ states
    unsure = abs(shares - 0.5) < 0.48
    assert unsure[:2].all()
    assert_mean(sj.sample(model, seed=1)["x"][..., unsure], shares[unsure])


def test_a_count_that_is_tied_to_a_chance():
    y = RANDOM.binomial(80, 0.3, 15)
    model = sj.Model(
        lambda n, p: binom.logpmf(y, n, p).sum() - (n - 80.0) ** 2 / 800,
        {"n": sj.Integer(y.max(), None), "p": sj.Interval(0, 1)},
    )
    n = np.arange(y.max(), 300)
    logs = np.log(special.comb(n[:, None], y)).sum(1) + special.betaln(
        y.sum() + 1, 15 * n - y.sum() + 1
    )
    assert_mean(sj.sample(model, seed=1)["n"], special.softmax(logs - (n - 80) ** 2 / 800) @ n)


def test_a_value_that_is_certain_spoils_nothing():
    model = sj.Model(lambda k, x: 500.0 * k - x**2 / 2, {"k": sj.Integer(0, 1), "x": sj.Real()})
    fit = sj.sample(model, seed=1)
    assert fit.converged
    assert (fit["k"] == 1).all()


def test_nan_at_some_value_is_no_silent_truncation():
    with pytest.warns(sj.ConvergenceWarning, match="NaN.*x = 0"):
        sj.sample(one(lambda x: x * jnp.log(x / 3), sj.Integer(0, 4)), seed=1)


def test_labels_that_count_from_one_are_caught():
    model = one(lambda x, mu: norm.logpdf(mu[x]), sj.Integer(1, 3))
    with pytest.raises(sj.DataError, match="x at the high end"):
        sj.sample(model, {"mu": [0, 0.5, 1]}, init={"x": 1})


@pytest.mark.parametrize(
    "log_density",
    [
        lambda z, w: w[z].sum(),
        lambda z, w: jnp.bincount(z, length=3) @ w,
        lambda z, w: jax.nn.one_hot(z, 3).sum(axis=0) @ w,
        lambda z, w: (z == 1).sum() * w[1] + (5 - (z > 0).sum()) * w[0] + jnp.sum(z == 2) * w[2],
        lambda z, w: jnp.ones(5) @ w[z] + jnp.log(jnp.arange(1.0, 6).sum()),
    ],
)
def test_terms_are_found_however_the_sum_is_written(log_density):
    w = jnp.array([0.3, -1, 2])
    terms = element_terms(lambda own: log_density(own.astype(int), w), (5,))
    z = np.array([0, 2, 1, 1, 0])
    np.testing.assert_allclose(terms(1.0 * z)[1] - terms(0.0)[1], w[z] - w[0])


@pytest.mark.parametrize(
    "make", [lambda: sj.Integer(2, 1), lambda: sj.Integer(0.5, 3), lambda: sj.Integer(0, 1e18)]
)
def test_bounds_that_make_no_sense_are_refused(make):
    with pytest.raises(sj.ModelError, match="Integer needs"):
        make()


@pytest.mark.parametrize(
    ("space", "value"),
    [(sj.Integer(0, 3), 1.5), (sj.Integer(0, 3), 4), (sj.Permutation(3), [0, 1, 1])],
)
def test_a_start_outside_the_space_is_refused(space, value):
    with pytest.raises(sj.OptionError, match="outside its space"):
        sj.sample(one(lambda x: 0.0, space), init={"x": value})
