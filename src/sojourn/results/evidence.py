"""The log of a density's integral, by bridges between laws (Meng and Wong, 1996)."""

import numpy as np

from sojourn.results.diagnostics import FEWEST_DRAWS, effective_size

MOST_ITERATIONS, TOLERANCE = 1000, 1e-9


def from_ladder(powers: np.ndarray, ratios: np.ndarray) -> tuple[float, float]:
    """The estimate and its standard error, from log(target / reference) by chain, draw and rung.

    Each pair of rungs is bridged by their geometric mean. The error is that of one series, the
    sum of every mean's relative deviations, as all rungs share their draws.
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


def from_bridge(at_draws: np.ndarray, at_proposals: np.ndarray) -> tuple[float, float]:
    """The same by the optimal bridge, from log(target / proposal) at the chains' draws, by chain
    and draw, and at independent draws of the proposal. The error is Frühwirth-Schnatter's."""
    correlated = effective_size(at_draws[None])[0] if at_draws.std() > 0 else np.inf
    log_odds = np.log(np.fmin(correlated, at_draws.size) / at_proposals.size)
    value = float(np.median(at_draws))
    with np.errstate(all="ignore"):
        for _ in range(MOST_ITERATIONS):
            # The chance that each point came from the other law, had the two been mixed.
            forth = 1 / (1 + np.exp(value - log_odds - at_proposals))
            back = 1 / (1 + np.exp(at_draws + log_odds - value))
            value += (step := float(np.log(forth.mean() / back.mean()) - log_odds))
            if not TOLERANCE < abs(step) < np.inf:
                break
        variance = forth.var() / forth.mean() ** 2 / forth.size
        if back.std() > 0:
            variance += back.var() / back.mean() ** 2 / effective_size(back[None])[0]
    return value, float(np.sqrt(variance))
