"""A grid from the integrand's profile along lines through one point.

If the integrand is a product, each profile is its exact factor. So a few hundred values for each
axis find peaks, jumps and poles with none of the noise of a histogram. If it is not a product, the
grid may be poor, and its trial shows that.
"""

from collections.abc import Callable

import numpy as np

from sojourn.integration.axes import Axes, log_logistic
from sojourn.integration.bridges import over_false_cliffs, over_wide_bins
from sojourn.integration.grid import OPEN_SHARES, Grid

LogFunction = Callable[[np.ndarray], np.ndarray]

_OUTWARDS = np.concatenate([np.arange(1, 13) / 4, [3.5, 4, 5, 6, 8, 11, 15, 22, 32, 50, 80, 140]])
FIRST_KNOTS = np.concatenate([-_OUTWARDS, [0], _OUTWARDS]) + 0.01  # clear of a pole at the middle
BESIDE_ANCHOR = np.array([-0.03, -1e-3, -1e-5, 0, 1e-5, 1e-3, 0.03])
NEW_KNOTS, MOST_ROUNDS = 40, 8
# The variance of the weights that interpolation may leave on an axis. The table leaves as much.
SMALL_VARIANCE = 3e-5
# The share of the base density in each profile, so that no part of the region is out of reach.
DEFENSIVE_SHARE = 1e-7
# An anchor this many e-folds below the profiles' tops may have lost their tails to underflow.
FAR_BELOW = 30
# Numbers in the points of one call.
MOST_NUMBERS = 2**20


def scan(
    log_function: LogFunction, axes: Axes, anchor: np.ndarray, rng: np.random.Generator
) -> Grid | None:
    """None if the function is zero along a whole line."""
    for _ in range(2):
        knots, logs = _profiles(log_function, axes, anchor)
        if not np.isfinite(logs.max(axis=1)).all():
            return None
        quantiles, logs = _quantiles(knots, logs)
        edges = axes.to_x(quantiles)
        median = edges[:, [edges.shape[1] // 2]]
        before, after = log_function(np.hstack([anchor, median]))
        if after < before + FAR_BELOW:
            break
        anchor = median
    # The outermost bins run on to any finite bound.
    edges[:, [0, -1]] = np.where(
        np.isfinite(np.hstack([axes.low, axes.high])), axes.ends, edges[:, [0, -1]]
    )
    np.maximum.accumulate(edges, axis=1, out=edges)
    over_wide_bins(edges, axes.to_x(knots), np.exp(logs - axes.log_slope(knots)))
    return over_false_cliffs(Grid(edges), log_function, rng)


def _profiles(
    log_function: LogFunction, axes: Axes, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted knots in z, and the log density there, with more knots where it bends."""
    limits, centre = axes.to_z(axes.ends), axes.to_z(axes.clip(anchor))
    beside = centre + BESIDE_ANCHOR * np.minimum(1e3 * np.abs(centre) + 1e-300, 1)
    new = np.hstack([np.tile(FIRST_KNOTS, (axes.size, 1)), beside])
    new = np.clip(new, limits[:, :1], limits[:, 1:])
    knots = logs = np.empty((axes.size, 0))
    rows = np.arange(axes.size)[:, None]
    for _ in range(MOST_ROUNDS):
        found = _along_lines(log_function, anchor, axes.to_x(new)) + axes.log_slope(new)
        knots, logs = np.hstack([knots, new]), np.hstack([logs, found])
        order = knots.argsort(axis=1)
        knots, logs = knots[rows, order], logs[rows, order]
        variances = _variances(knots, logs)
        if not variances.sum(axis=1).max() > SMALL_VARIANCE:
            break
        cell, within = _locate(np.cbrt(variances), (np.arange(NEW_KNOTS) + 0.5) / NEW_KNOTS)
        new = knots[rows, cell] * (1 - within) + knots[rows, cell + 1] * within
    return knots, logs


def _along_lines(log_function: LogFunction, anchor: np.ndarray, stops: np.ndarray) -> np.ndarray:
    size, count = stops.shape
    logs = np.empty(stops.shape)
    step = max(MOST_NUMBERS // stops.size, 1)
    for first in range(0, size, step):
        lines = np.arange(first, min(first + step, size))
        x = np.repeat(anchor, len(lines) * count, axis=1)
        x.reshape(size, -1, count)[lines, lines - first] = stops[lines]
        logs[lines] = log_function(x).reshape(-1, count)
    return logs


def _variances(knots: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """For each cell, its share of the mass at most, times the squared error of a straight line."""
    logs = np.fmax(logs - logs.max(axis=1, keepdims=True), -1e3)
    widths, rises = np.diff(knots), np.diff(logs)
    bends = np.abs(np.diff(rises / widths)) / (widths[:, 1:] + widths[:, :-1])
    curvature = np.zeros(widths.shape)
    curvature[:, 1:] = bends
    curvature[:, :-1] = np.fmax(curvature[:, :-1], bends)
    errors = np.fmin(curvature * widths**2 / 4, 3)
    masses = widths * np.exp(np.maximum(logs[:, 1:], logs[:, :-1]))
    return masses * errors**2 / masses.sum(axis=1, keepdims=True) + 1e-300


def _locate(masses: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the cells in which given shares of its mass are reached, and how far in."""
    totals = np.zeros((len(masses), masses.shape[1] + 1))
    np.cumsum(masses, axis=1, out=totals[:, 1:])
    counted = np.arange(totals.shape[1], dtype=float)
    places = np.array([np.interp(shares * row[-1], row, counted) for row in totals])
    cells = np.minimum(places.astype(np.intp), masses.shape[1] - 1)
    return cells, places - cells


def _quantiles(knots: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the density whose log is straight between knots, and level beside a zero; and that log."""
    widths = np.diff(knots)
    logs = logs - logs.max(axis=1, keepdims=True)
    left, right = logs[:, :-1], logs[:, 1:]
    left, right = np.where(left > -np.inf, left, right), np.where(right > -np.inf, right, left)
    total = (widths * np.exp(np.maximum(left, right))).sum(axis=1, keepdims=True)
    floor = np.log(DEFENSIVE_SHARE * total) + log_logistic(knots)
    left, right = np.maximum(left, floor[:, :-1]), np.maximum(right, floor[:, 1:])
    rises = np.where(right == left, 1e-20, right - left)
    growth = np.expm1(rises)
    masses = widths * np.exp(left) * growth / rises
    cell, within = _locate(masses, OPEN_SHARES)
    cell += widths.shape[1] * np.arange(len(knots))[:, None]
    along = np.minimum(np.log1p(within * growth.take(cell)) / rises.take(cell), 1)
    quantiles = knots[:, :-1].take(cell) + widths.take(cell) * along
    return quantiles, logs - np.log(masses.sum(axis=1, keepdims=True))
