"""The change point and the mixture of the examples, against PyMC and NumPyro."""

import logging
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

import sojourn as sj
from benchmarks import samplers
from benchmarks.jax_chains import DRAWS, WARMUP
from benchmarks.problems import Problem
from benchmarks.timing import ours, row, table, warm_rate
from examples import change_point, mixture

YEARS = np.arange(change_point.YEARS)


def summed_change_point(early, late, counts):
    return logsumexp(jax.vmap(lambda k: change_point.log_density(k, early, late, counts))(YEARS))


def summed_mixture(means, sd, weights, y):
    terms = jnp.log(weights)[:, None] + norm.logpdf(y, means[:, None], sd)
    return norm.logpdf(means, 0, 10).sum() + norm.logpdf(sd, 0, 3) + logsumexp(terms, axis=0).sum()


def numpyro_change_point(numpyro, laws):
    early, late = (numpyro.sample(name, laws.Exponential()) for name in ("early", "late"))
    change = numpyro.sample("change", laws.DiscreteUniform(0, YEARS[-1]))
    numpyro.sample(
        "y", laws.Poisson(jnp.where(change > YEARS, early, late)), obs=change_point.data["counts"]
    )


def numpyro_mixture(numpyro, laws):
    means = numpyro.sample("means", laws.ImproperUniform(laws.constraints.ordered_vector, (), (3,)))
    numpyro.factor("prior", norm.logpdf(means, 0, 10).sum())
    sd = numpyro.sample("sd", laws.HalfNormal(3))
    weights = numpyro.sample("weights", laws.Dirichlet(np.ones(3)))
    with numpyro.plate("points", mixture.data["points"]):
        labels = numpyro.sample("labels", laws.Categorical(weights))
        numpyro.sample("y", laws.Normal(means[labels], sd), obs=mixture.data["y"])


def pymc_change_point(pm):
    change = pm.DiscreteUniform("change", 0, YEARS[-1])
    rates = pm.math.switch(change > YEARS, pm.Exponential("early", 1), pm.Exponential("late", 1))
    pm.Poisson("y", rates, observed=change_point.data["counts"])


def pymc_mixture(pm):
    ordered = pm.distributions.transforms.ordered
    means = pm.Normal("means", 0, 10, shape=3, transform=ordered, initval=[-3, 0, 3])
    weights = pm.Dirichlet("weights", np.ones(3))
    labels = pm.Categorical("labels", weights, shape=mixture.data["points"])
    pm.Normal("y", means[labels], pm.HalfNormal("sd", 3), observed=mixture.data["y"])


def with_gibbs(declare):
    """NumPyro's DiscreteHMCGibbs, each chain under one jit."""
    import numpyro
    from numpyro.infer import NUTS, DiscreteHMCGibbs

    def chain(key):
        kernel = DiscreteHMCGibbs(NUTS(lambda: declare(numpyro, numpyro.distributions)))
        state = kernel.init(key, WARMUP, None, (), {})
        constrain = kernel.postprocess_fn((), {})

        def advance(state, _):
            return (state := kernel.sample(state, (), {})), constrain(state.z)

        return jax.tree.map(
            lambda a: a[WARMUP:], jax.lax.scan(advance, state, length=WARMUP + DRAWS)[1]
        )

    compiled, pool = jax.jit(chain).lower(jax.random.PRNGKey(0)).compile(), ThreadPoolExecutor(2)

    def run(seed):
        keys = list(jax.random.split(jax.random.PRNGKey(seed), 4))
        chains = pool.map(lambda key: jax.device_get(compiled(key)), keys)
        return jax.tree.map(lambda *parts: np.stack(parts), *chains)

    return run


def with_pymc(declare):
    """PyMC's own choice of steps, built once."""
    import pymc

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pymc.Model() as model:
        declare(pymc)
        discrete = model.discrete_value_vars
        step = pymc.Metropolis if declare is pymc_change_point else pymc.CategoricalGibbsMetropolis
        steps = [pymc.NUTS(), step([model.values_to_rvs[value] for value in discrete])]

    def run(seed):
        options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": seed}
        trace = pymc.sample(DRAWS, chains=4, cores=2, step=steps, model=model, **options)
        return {name: draws.values for name, draws in trace["posterior"].items()}

    return run


def summed_out(example, log_density):
    """NUTS with the discrete parameter summed out, as NumPyro's enumeration does."""
    spaces = {name: space for name, space in example.model.params.items() if not space.discrete}
    problem = Problem(sj.Model(log_density, spaces), example.data, None, list(spaces))
    run = samplers.PEERS["NumPyro dense"](problem, 2)
    return lambda seed: run(seed)[0]


CASES = {
    "change point": (change_point, summed_change_point, numpyro_change_point, pymc_change_point),
    "mixture": (mixture, summed_mixture, numpyro_mixture, pymc_mixture),
}


def report(names=CASES) -> None:
    table("model", "ESS/s", "PyMC", "NumPyro, `DiscreteHMCGibbs`", "NumPyro, summed out", "ratio")
    for name in names:
        example, summed, in_numpyro, in_pymc = CASES[name]
        judged = [name for name in example.model.params if name != "labels"]
        rate = warm_rate(ours(example.model, example.data), judged)
        peers = [warm_rate(run, judged) for run in (with_pymc(in_pymc), with_gibbs(in_numpyro))]
        peers.append(warm_rate(summed_out(example, summed), [n for n in judged if n != "change"]))
        row(name, rate, *peers, f"{rate / max(peers):.1f}x")
