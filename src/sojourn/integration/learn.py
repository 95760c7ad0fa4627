"""Better grids, from lines through the integrand or from the points of a run."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.grid import BINS, CHANCES, LOGITS, SHARES, Grid
from sojourn.integration.integrand import Target
from sojourn.integration.plan import LEAST_BACKGROUND, Peak, Plan
from sojourn.integration.replicates import Replicates
from sojourn.integration.run import PlannedRun
from sojourn.integration.scan import scan
from sojourn.integration.witnesses import effective_count, tempered

# A peak whose correlations are all below this is scanned along the user's axes.
SLIGHT_CORRELATION = 0.3
# With no background to speak of, a scanned peak takes its share from this much further out.
TAIL_ROOM = 2
PAIRS = 64
# A value that a swap turns to zero counts as this many e-folds less.
LOST = 1e3
# Histograms have groups of bins that are equally wide in the logit of the probability.
GROUP_CENTRES = np.linspace(-9, 9, 73)
_BIN_LOGITS = (LOGITS[1:] + LOGITS[:-1]) / 2
_GROUPS = np.abs(_BIN_LOGITS[:, None] - GROUP_CENTRES).argmin(axis=1)


def scanned(run: PlannedRun, target: Target, start: np.ndarray | None = None) -> Plan | None:
    """New grids from lines through each peak or, if there is none, through a typical point."""
    plan = run.plan
    if not plan.peaks:
        anchors = _typical(run) if start is None else start
        usable = (target(anchors) > -np.inf).nonzero()[0]
        grid = scan(target, plan.axes, anchors[:, usable[:1]], run.rng) if usable.size else None
        return plan.with_grids([grid]) if grid else None
    room = TAIL_ROOM if plan.log_background <= math.log(2 * LEAST_BACKGROUND) else 1
    peaks = [_straightened(replace(peak, matrix=room * peak.matrix)) for peak in plan.peaks]
    plan = replace(plan, peaks=tuple(peaks))
    line, grids = Axes.unbounded(plan.axes.size), list(plan.grids)
    for piece in range(1, len(grids)):
        profile = partial(_log_piece, target, plan, piece)
        grids[piece] = scan(profile, line, np.zeros((line.size, 1)), run.rng) or grids[piece]
    return plan.with_grids(grids)


def _straightened(peak: Peak) -> Peak:
    """A round peak has no axes of its own, and is likeliest to be a product along the user's."""
    deviations = np.linalg.norm(peak.matrix, axis=1)
    rows = peak.matrix / deviations[:, None]
    tilted = np.abs(rows @ rows.T - np.eye(len(rows))).max() > SLIGHT_CORRELATION
    return peak if tilted else replace(peak, matrix=np.diag(deviations))


def _log_piece(target: Target, plan: Plan, piece: int, y: np.ndarray) -> np.ndarray:
    """Along a peak's axes. Where a line leaves the region its neighbours may not, so it fades."""
    peak, axes = plan.peaks[piece - 1], plan.axes
    x = peak.to_x(y)
    blur = np.sqrt(np.square(peak.matrix) @ (np.abs(y) < np.abs(y).max(axis=0))) + 1e-300
    outside = np.maximum(axes.low - x, x - axes.high) / blur
    fade = np.logaddexp(0, 2 * outside).sum(axis=0)
    return target(axes.clip(x)) + np.log(np.nan_to_num(plan.shares(x)[piece])) - fade


def interaction(survey: PlannedRun, target: Target) -> float:
    """How far the integrand is from a product, against how much it varies.

    If two points swap some coordinates, a product keeps the product of their values.
    """
    points, values, _ = survey.tallies[0].kept[-1]
    columns = values.any(axis=0).nonzero()[0]
    if not columns.size:
        return math.inf
    columns = survey.rng.choice(columns, 2 * PAIRS)
    x = survey.plan.place(0, points.take(columns, axis=1))[0]
    swapped = np.tile(survey.rng.random((len(x), PAIRS)) < 0.5, 2)
    before = target.of(values[:, columns])
    after = target(np.where(swapped, np.roll(x, PAIRS, axis=1), x))
    change = np.maximum(after - before, -LOST).reshape(2, PAIRS).sum(axis=0)
    return float(np.abs(change).mean() / (before.std() + 1e-9))


def _typical(run: PlannedRun) -> np.ndarray:
    """The weighted mean in probability, then the heaviest point, in case the mean is in a void."""
    points, _, weighted = run.tallies[0].sample()
    weights = run.importance(weighted)
    turn = 0 if run.plan.flat else 0.5
    centred = points if run.plan.flat else points - np.copysign(turn, points)
    mean = centred @ weights / max(weights.sum(), 1e-300) + 1e-9
    mean -= np.copysign(turn, mean)
    return run.plan.place(0, np.column_stack([mean, points[:, weights.argmax()]]))[0]


def reshaped(run: PlannedRun) -> Plan:
    """The step of VEGAS: on each axis, multiply the density by the root mean square weight."""
    return run.plan.with_grids([_reshaped_grid(run, tally) for tally in run.tallies])


def _reshaped_grid(run: PlannedRun, tally: Replicates) -> Grid:
    grid = run.plan.grids[tally.piece]
    points, _, weighted = tally.sample()
    if not (weights := run.importance(weighted)).any():
        return grid
    squares = tempered(np.square(weights / weights.max()), 20 + 5 * len(points))
    squares /= squares.mean()
    groups = _GROUPS.take(grid.bins(points))
    sums = np.array([np.bincount(row, squares, len(GROUP_CENTRES)) for row in groups])
    counts = np.array([np.bincount(row, None, len(GROUP_CENTRES)) for row in groups])
    # Smooth as much as the noise calls for, and lean on the old density where points are few.
    effective = effective_count(squares)
    width = min(2.5 * (effective / len(points)) ** -0.25, 1.5)
    kernel = np.exp(-np.square((GROUP_CENTRES[:, None] - GROUP_CENTRES) / width) / 2)
    prior = 4 * len(squares) / effective
    logs = np.log((sums @ kernel + prior) / (counts @ kernel + prior)) / 2
    edges = np.empty((len(points), BINS + 1))
    for row, log, old in zip(edges, logs, grid.edges, strict=True):
        totals = np.cumsum(CHANCES * np.exp(np.interp(_BIN_LOGITS, GROUP_CENTRES, log)))
        row[:] = np.interp(SHARES, np.concatenate([[0], totals / totals[-1]]), old)
    return Grid(edges)
