"""The log of the density's integral, from the rungs of a tempered run."""

import numpy as np

from sojourn.results.diagnostics import FEWEST_DRAWS, effective_size


def from_ladder(powers: np.ndarray, ratios: np.ndarray) -> tuple[float, float]:
    """The estimate and its standard error, from log(target / reference) by chain, draw and rung.

    Each pair of rungs is bridged by their geometric mean (Meng and Wong, 1996). The error is that
    of one series, the sum of every mean's relative deviations, as all rungs share their draws.
    """
    if ratios.shape[1] < FEWEST_DRAWS:
        return np.nan, np.nan
    halves, value, series = np.diff(powers) / 2, 0.0, np.zeros(ratios.shape[:2])
    with np.errstate(all="ignore"):
        for sign, logs in (1, halves * ratios[..., :-1]), (-1, -halves * ratios[..., 1:]):
            highest = logs.max(axis=(0, 1))
            weights = np.exp(logs - highest)
            means = weights.mean(axis=(0, 1))
            value += sign * (highest + np.log(means)).sum()
            series += sign * (weights / means).sum(axis=-1)
        error = series.std() / np.sqrt(effective_size(series[None])[0]) if series.std() > 0 else 0.0
    return float(value), float(error)
