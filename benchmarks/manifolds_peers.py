"""The peers on curved spaces. Each builder returns a function from a seed to draws by name."""

import logging
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np

from benchmarks.jax_chains import blackjax_chain, numpyro_chain
from benchmarks.manifolds_targets import Chart, Embedding, Target
from benchmarks.measure import MOST_DENSE
from sojourn.support.cores import available_cores

CHAINS = 4
MICI_ITERATIONS = 150
"""Of warm-up and of sampling. The usual 1,000 would take minutes, for about the same rate."""


def compiled_nuts(chain, target: Target, charts: dict[str, Chart]):
    sizes = [math.prod(chart.shape) for chart in charts.values()]

    def mapped(position):
        parts = zip(charts.items(), jax.lax.split(position, sizes), strict=True)
        results = {name: chart.apply(part.reshape(chart.shape)) for (name, chart), part in parts}
        return {name: r[0] for name, r in results.items()}, sum(r[1] for r in results.values())

    def log_density(position):
        values, level = mapped(position)
        return target.model.log_density(**values) + level

    @jax.jit
    def one_chain(key):
        start_key, key = jax.random.split(key)
        start = jax.random.uniform(start_key, (sum(sizes),), minval=-2, maxval=2)
        return jax.vmap(mapped)(chain(log_density, key, start)[0])[0]

    program, pool = (
        one_chain.lower(jax.random.key(0)).compile(),
        ThreadPoolExecutor(available_cores()),
    )

    def run(seed: int):
        keys = list(jax.random.split(jax.random.key(seed), CHAINS))
        chains = pool.map(lambda key: jax.device_get(program(key)), keys)
        return jax.tree.map(lambda *parts: np.stack(parts), *chains)

    return run


def mici(embedding: Embedding):
    import mici

    logging.getLogger("mici").setLevel(logging.ERROR)

    def run(seed: int):
        random = np.random.default_rng(seed)
        results = mici.sample_constrained_hmc_chains(
            MICI_ITERATIONS,
            MICI_ITERATIONS,
            [embedding.start(random) for _ in range(CHAINS)],
            lambda x: -embedding.level(x),
            embedding.constraint,
            grad_neg_log_dens=lambda x: -embedding.gradient(x),
            jacob_constr=embedding.jacobian,
            seed=seed,
            display_progress=False,
        )
        return {"x": embedding.judged(np.array(results.traces["pos"]))}

    return run


def geosss(sampler: str, embedding: Embedding):
    import geosss

    law = SimpleNamespace(log_prob=embedding.level, gradient=embedding.gradient)

    def run(seed: int):
        random = np.random.default_rng(seed)
        chains = [
            getattr(geosss, sampler)(law, embedding.start(random), CHAINS * seed + chain)
            for chain in range(CHAINS)
        ]
        return {"x": embedding.judged(np.array([c.sample(1000, burnin=1000) for c in chains]))}

    return run


def peers(target: Target) -> Iterator[tuple[str, partial]]:
    for way, charts in target.charts.items():
        chains = {"NumPyro diagonal": numpyro_chain, "BlackJAX diagonal": blackjax_chain}
        if sum(math.prod(chart.shape) for chart in charts.values()) <= MOST_DENSE:
            chains["NumPyro dense"] = partial(numpyro_chain, dense=True)
            chains["BlackJAX dense"] = partial(blackjax_chain, metric="dense")
        for name, chain in chains.items():
            yield f"{name}, {way}", partial(compiled_nuts, chain, target, charts)
    if (embedding := target.embedding) is not None:
        yield "Mici", partial(mici, embedding)
        start = embedding.start(np.random.default_rng(0))
        if np.isclose(start @ start, 1):
            yield "geosss slice", partial(geosss, "ShrinkageSphericalSliceSampler", embedding)
            yield "geosss HMC", partial(geosss, "SphericalHMC", embedding)
