"""Repairs to a scanned table, where it would leave mass all but unsampled.

Each adds a bridge: bins whose widths double on the way out from a point, so that every scale
around it gets some points.
"""

from collections.abc import Callable

import numpy as np

from sojourn.integration.grid import BINS, CHANCES, SHARES, Grid

# A bin is too wide where the profile is this many times its density; unless it is this improbable.
TOO_WIDE, RARE = 6, 1e-5
MOST_BRIDGES, MOST_RUNGS = 12, 48
# Points with which a cliff is tested, and the log of the fall that they must all show.
CLIFF_POINTS, CLIFF_FALL = 64, 7
# The test is made this share of a middle bin's width past the edge.
PAST_EDGE = 1e-3


def over_wide_bins(edges: np.ndarray, x: np.ndarray, densities: np.ndarray) -> None:
    """One bin may span a pole, or the gap between two peaks with their tails at its ends."""
    for row, at, density in zip(edges, x, densities, strict=True):
        for _ in range(MOST_BRIDGES):
            bins = row[1:-1].searchsorted(at)
            chances, widths = CHANCES[bins], row[bins + 1] - row[bins]
            excess = density * widths / chances * (chances > RARE)
            if not excess[worst := excess.argmax()] > TOO_WIDE:
                break
            _bridge(row, at[worst], widths[worst] / excess[worst], widths[worst], chances[worst])


def over_false_cliffs(
    grid: Grid, log_function: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Grid:
    """Where one line falls to zero, others may not, unless the support is a box."""
    if not (cliffs := grid.cliffs()):
        return grid
    edges = grid.edges.copy()
    usual = edges[:, BINS // 2 + 1] - edges[:, BINS // 2]
    x = grid.place(rng.random((len(edges), CLIFF_POINTS)) - 0.5)[0]
    logs = log_function(x)
    for axis, edge, far in cliffs:
        moved = x.copy()
        moved[axis] = edge + np.copysign(
            min(PAST_EDGE * usual[axis], abs(far - edge) / 2), far - edge
        )
        # A zero inside shows that the cliff moves too, though not to which side.
        if (log_function(moved) >= logs - CLIFF_FALL).any():
            _bridge(edges[axis], edge, usual[axis], abs(far - edge), 2 * CHANCES.max())
    return grid if (edges == grid.edges).all() else Grid(edges)


def _bridge(row: np.ndarray, centre: float, finest: float, span: float, chance: float) -> None:
    finest = max(finest, span * 2.0**-MOST_RUNGS, 64 * np.spacing(abs(centre)))
    distances = finest * 2.0 ** np.arange(max(np.log2(span / finest), 0) + 1)
    rungs = centre + np.concatenate([-distances[::-1], [0], distances])
    rungs = np.unique(np.clip(rungs, row[0], row[-1]))
    knots = np.sort(np.concatenate([row, rungs]))
    totals = (
        np.interp(knots, row, SHARES) + np.interp(knots, rungs, np.arange(len(rungs))) * chance / 2
    )
    row[1:-1] = np.interp(SHARES[1:-1] * totals[-1], totals, knots)
