"""Finding two modes, and what looking costs where there is one."""

import time
from unittest.mock import patch

import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats
from jax.scipy.stats import norm

import sojourn as sj
from benchmarks.posteriors import POSTERIORS
from benchmarks.timing import row, table
from sojourn.run.explore import Explorer


def two_modes(x, first, second):
    light, heavy = norm.logpdf(x, first).sum(), norm.logpdf(x, second).sum()
    return jnp.logaddexp(np.log(0.3) + light, np.log(0.7) + heavy)


def found() -> None:
    table("dimension", "modes at", "right, of 20 seeds", "least ESS of the mode")
    for size in 1, 10:
        model = sj.Model(two_modes, {"x": sj.Real(size)})
        way = np.random.default_rng(0).normal(size=size)
        way /= np.linalg.norm(way)
        for first in -10, 0:
            data, right, least = {"first": first * way, "second": (first + 20) * way}, 0, np.inf
            for seed in range(20):
                fit = sj.sample(model, data, seed=seed)
                heavy = 1.0 * (fit["x"] @ way > first + 10)
                ess = float(array_stats.ess(heavy, method="mean")) if heavy.std() else 0.0
                right += (
                    fit.converged
                    and ess > 400
                    and abs(heavy.mean() - 0.7) < 3 * np.sqrt(0.21 / ess)
                )
                least = min(least, ess)
            row(size, f"{first} and {first + 20}", right, least)


def cost() -> None:
    """Of a first call, without the imports, which makes the share an upper bound."""
    review, spent = Explorer.review, []

    def timed(*arguments, **options):
        began = time.perf_counter()
        result = review(*arguments, **options)
        spent.append(time.perf_counter() - began)
        return result

    table("posterior", "search, ms", "share of the first call")
    with patch.object(Explorer, "review", timed):
        for key, posterior in POSTERIORS.items():
            spent.clear()
            began = time.perf_counter()
            sj.sample(posterior.model, posterior.data(), seed=1)
            row(key, 1000 * sum(spent), f"{sum(spent) / (time.perf_counter() - began):.1%}")


def report() -> None:
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    cost()
    print()
    found()
