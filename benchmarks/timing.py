"""The warm rate of any sampler, in this process."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np

import sojourn as sj
from benchmarks import accuracy
from benchmarks.measure import LONG_SECONDS, R_HAT_LIMIT

Run = Callable[[int], Mapping[str, np.ndarray]]
"""From a seed to draws by name, with the chain and the draw leading."""


def warm_rate(
    run: Run, judged: Iterable[str], right: Callable[..., bool] = lambda _: True
) -> float:
    """The median over five seeds, or over as many as fit in a few seconds, after one spare call."""
    rates, spent = [], 0.0
    for seed in range(6):
        began = time.perf_counter()
        draws = run(seed)
        seconds = time.perf_counter() - began
        if seed == 0 and seconds < 5 * LONG_SECONDS:
            continue
        columns = accuracy.rows(draws, judged).astype(float)
        good = accuracy.greatest_r_hat(columns) <= R_HAT_LIMIT and right(draws)
        rates.append(good * accuracy.least_ess(columns) / seconds)
        if (spent := spent + seconds) > LONG_SECONDS:
            break
    return statistics.median(rates)


def ours(model: sj.Model, data: dict | None = None, **options) -> Run:
    return lambda seed: sj.sample(model, data, seed=seed, check=False, **options).posterior


def row(*cells: object) -> None:
    shown = (f"{c:,.0f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(shown), "|", flush=True)


def table(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")
