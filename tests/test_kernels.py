"""The kernels that users choose, and compositions of them, through `sample`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

import sojourn as sj
from sojourn.results.diagnostics import effective_size, effective_size_of_walkers
from sojourn.run import engine
from tests.checks import assert_mean, assert_moments, assert_quantiles
from tests.models import CENTRED_SCHOOLS, NORMAL, SCHOOLS, Y, one

LAW_OF_MU = stats.t(29, Y["y"].mean(), stats.sem(Y["y"]))
ROOT = (
    np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0] * np.logspace(-2, 2, 5)[:, None]
)
TILTED = one(lambda x: -((ROOT @ (x - 3)) ** 2).sum() / 2, sj.Real(5))


def mu_given_sigma(key, sigma, y):
    return {"mu": y.mean() + sigma / np.sqrt(len(y)) * jax.random.normal(key)}


def everything_a_little(key, **current):
    return {name: value + 0.5 * jax.random.normal(key) for name, value in current.items()}


@pytest.mark.parametrize(
    "kernel",
    [
        sj.Metropolis(),
        sj.Slice(),
        sj.Ensemble(),
        sj.Ensemble(moves="stretch"),
        sj.Ensemble(11, moves="differential"),
    ],
    ids=repr,
)
def test_a_kernel_without_gradients_learns_a_tilted_density(kernel):
    fit = sj.sample(TILTED, kernel=kernel, seed=1)
    assert_moments((fit["x"] - 3) @ ROOT.T, 0, 1)
    assert fit.draws == 1000
    assert not fit.stats["diverging"].any()


@pytest.mark.parametrize(
    "kernel",
    [
        sj.Gibbs({"mu": sj.Conditional(mu_given_sigma), "sigma": sj.NUTS()}),
        sj.Gibbs({"mu": sj.MetropolisHastings(everything_a_little)}),
        sj.Gibbs({"mu": sj.Ensemble(), ("sigma", "mu"): sj.HMC(0.1, 3, "identity")}),
    ],
)
def test_gibbs_blocks_take_any_kernel(kernel, monkeypatch):
    fit = sj.sample(NORMAL, Y, kernel=kernel, seed=1)
    assert_quantiles(fit["mu"], LAW_OF_MU)
    monkeypatch.setattr(engine, "CHUNK_SECONDS", 1e-4)
    np.testing.assert_array_equal(
        fit["mu"], sj.sample(NORMAL, Y, kernel=kernel, seed=1, threads=1)["mu"]
    )


def test_a_hierarchy_is_learned_inside_a_block():
    def log_density(k, v, x):
        return 0.3 * k + norm.logpdf(v, 0, 3) + norm.logpdf(x, 0, jnp.exp(v / 2)).sum()

    fit = sj.sample(
        sj.Model(log_density, {"k": sj.Integer(0, 1), "v": sj.Real(), "x": sj.Real(9)}), seed=1
    )
    assert_moments(fit["v"], 0, 3)
    assert "the spread of x follows v" in fit.notes[0]


def test_a_given_scale_is_used_as_given():
    fit = sj.sample(one(lambda x: -(x**2) / 2), kernel=sj.Metropolis(0.5), seed=1, draws=10_000)
    assert_mean(np.diff(fit["x"]) != 0, 2 / np.pi * np.arctan(2 / 0.5))
    assert (fit.stats["n_steps"] == 1).all()


def test_metropolis_on_the_cauchy_density():
    fit = sj.sample(one(lambda x: -jnp.log1p(x**2)), kernel=sj.Metropolis(), seed=1)
    assert_quantiles(fit["x"], stats.cauchy(), (0.25, 0.5, 0.75))


def test_the_dependence_of_a_walker_on_its_own_past_is_counted():
    walks = np.random.default_rng(0).normal(size=(4, 2000, 20))
    for turn in range(1, 2000):
        walks[:, turn] = 0.8 * walks[:, turn - 1] + 0.6 * walks[:, turn]
    draws = walks.reshape(1, 4, -1)
    assert effective_size_of_walkers(draws, 20)[0] == pytest.approx(draws.size / 9, rel=0.15)
    assert effective_size(draws)[0] > draws.size / 2


@pytest.mark.parametrize("kernel", [sj.Metropolis(), sj.Slice(), sj.Ensemble()], ids=repr)
def test_faults_are_reported_without_gradients_too(kernel):
    model = one(
        lambda x, beyond, flat: jnp.where(x[0] > 1, beyond, -(x[0] ** 2 + flat * x[1] ** 2) / 2),
        sj.Real(2),
    )
    with pytest.warns(sj.ConvergenceWarning, match="NaN"):
        sj.sample(model, {"beyond": np.nan, "flat": 1.0}, kernel=kernel, seed=1)
    with pytest.warns(sj.ConvergenceWarning, match=r"improper.*x\[1\]"):
        sj.sample(model, {"beyond": -np.inf, "flat": 0.0}, kernel=kernel, seed=1)
    fit = sj.sample(model, {"beyond": -np.inf, "flat": 1.0}, kernel=kernel, seed=1)
    assert_quantiles(fit["x"][..., 0], stats.truncnorm(-np.inf, 1))


def test_a_density_that_jax_cannot_differentiate_is_sampled_without():
    def log_density(x):
        return jax.lax.while_loop(lambda y: y > 0, lambda y: -y, x**2 / 2)

    fit = sj.sample(one(log_density), seed=1)
    assert_moments(fit["x"], 0, 1)
    assert "no gradient" in fit.notes[0]
    with pytest.raises(sj.OptionError, match="NUTS needs a gradient"):
        sj.sample(one(log_density), kernel=sj.NUTS())


def test_the_default_without_gradients_enters_a_funnel():
    def log_density(mu, tau, theta, y, sigma):
        blocked = jax.lax.while_loop(lambda a: a < 0, jnp.abs, mu**2)
        return CENTRED_SCHOOLS.log_density(mu, tau, theta, y, sigma) + 0 * blocked

    model = sj.Model(log_density, CENTRED_SCHOOLS.params)
    for seed in range(4):
        fit = sj.sample(model, SCHOOLS | {"school": 8}, seed=seed)
        assert_mean(fit["tau"] < 0.5, 0.095)


def test_a_conditional_may_round_onto_the_edge():
    draw = sj.Conditional(lambda key: {"x": jax.random.beta(key, 5.0, 0.1)})
    model = one(lambda x: 4 * jnp.log(x) - 0.9 * jnp.log1p(-x), sj.Interval(0, 1))
    assert_mean(sj.sample(model, kernel=draw, seed=1)["x"], 5 / 5.1)


def test_a_proposal_that_never_moves_an_integer_is_not_trusted():
    kernel = sj.MetropolisHastings(lambda key, x: {"x": x})
    with pytest.warns(sj.ConvergenceWarning, match="never moved"):
        sj.sample(one(lambda x: 0.0, sj.Integer(0, 5)), kernel=kernel, init={"x": 2}, seed=1)


def test_a_conditional_that_leaves_the_space_is_not_trusted():
    draw = sj.Conditional(lambda key: {"sigma": 2 + 2 * jax.random.normal(key)})
    with pytest.warns(sj.ConvergenceWarning, match="outside its space"):
        sj.sample(NORMAL, Y, kernel=sj.Gibbs({"sigma": draw}), seed=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sj.Gibbs({"nu": sj.Slice()}), "not a parameter here.*mu and sigma"),
        (lambda: sj.Gibbs({"mu": sj.Slice}), "an instance"),
        (lambda: sj.Gibbs({"mu": mu_given_sigma}), "sj.Conditional"),
        (lambda: sj.Gibbs({"mu": sj.Tempered()}), "outermost"),
        (lambda: sj.Metropolis([1, 2, 3]), "2 unconstrained"),
        (lambda: sj.Metropolis(-1), "positive"),
        (lambda: sj.Metropolis([[1, 2], [2, 1]]), "positive definite"),
        (lambda: sj.Ensemble(3), "at least 4"),
        (lambda: sj.Ensemble(moves="walk"), "stretch"),
        (lambda: sj.Conditional(mu_given_sigma), "no value for sigma"),
        (lambda: sj.MetropolisHastings(lambda mu, sigma: {}), "key first"),
        (lambda: sj.MetropolisHastings(lambda key, mu: mu), "a dict"),
        (lambda: sj.MetropolisHastings(lambda key, y: {"mu": y, "sigma": 1.0}), r"shape \(30,\)"),
        (lambda: sj.Gibbs({"mu": sj.Gibbs({"sigma": None})}), "not a parameter here"),
        (
            lambda: sj.Gibbs({"mu": sj.Conditional(lambda key: {"mu": np.random.normal()})}),
            "freeze",
        ),
        (
            lambda: sj.MetropolisHastings(everything_a_little, lambda old, new: 0.0),
            "new and then old",
        ),
        (lambda: sj.Tempered(reference=stats.norm()), "a function"),
    ],
)
def test_a_mistaken_kernel_is_named(make, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.sample(NORMAL, Y, kernel=make())


def test_a_gradient_kernel_refuses_a_discrete_parameter():
    with pytest.raises(sj.OptionError, match=r"discrete x.*Gibbs"):
        sj.sample(one(lambda x: 0.0, sj.Integer(0, 1)), kernel=sj.HMC())
