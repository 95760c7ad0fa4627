"""Ways to make a better plan from the points of a run."""

import math

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.grid import BINS, CHANCES, LOGITS, SHARES, Grid
from sojourn.integration.integrand import Target
from sojourn.integration.peaks import MOST_PEAKS, shaped
from sojourn.integration.plan import Peak, Plan
from sojourn.integration.run import PlannedRun, effective_count, thin
from sojourn.integration.scan import scan
from sojourn.integration.tally import Replicates

# The background keeps this share of a mixture, which bounds the weights far from every peak.
LEAST_BACKGROUND = 1e-3
# A peak with less of the mass than this is not worth a piece.
LEAST_PEAK = 1e-5
EM_POINTS, EM_STEPS = 4096, 8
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
        grid = scan(target, plan.axes, anchors[:, usable[:1]]) if usable.size else None
        return plan.with_grids([grid]) if grid else None
    line, grids = Axes.unbounded(plan.axes.size), list(plan.grids)
    for piece, peak in enumerate(plan.peaks, 1):

        def log_piece(y: np.ndarray, piece: int = piece, peak: Peak = peak) -> np.ndarray:
            x = peak.to_x(y)
            return target.anywhere(x) + np.log(plan.shares(x)[piece])

        grids[piece] = scan(log_piece, line, np.zeros((line.size, 1))) or grids[piece]
    return plan.with_grids(grids)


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
    squares = _tempered(np.square(weights / weights.max()), 20 + 5 * len(points))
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


def _tempered(weights: np.ndarray, least: float) -> np.ndarray:
    """Weights to the greatest power, up to 1, that leaves enough effective points to learn from."""
    for _ in range(24):
        if effective_count(weights) >= min(least, np.count_nonzero(weights) / 2):
            break
        weights = weights**0.7
    return weights


def refitted(run: PlannedRun, rng: np.random.Generator) -> Plan | None:
    """A larger mixture, fitted to the weighted points by EM (Cappe and others 2008).

    This bends along a curved ridge, and puts wider normals under a peak with heavy tails.
    """
    axes, samples = run.plan.axes, [tally.sample() for tally in run.tallies]
    weights = np.concatenate([run.importance(s.weighted) / s.points.shape[1] for s in samples])
    if np.count_nonzero(weights) < 2 * (axes.size + 2):
        return None
    x = np.hstack([run.plan.place(piece, s.points)[0] for piece, s in enumerate(samples)])
    weights = _tempered(weights / weights.max(), 10 * (axes.size + 2))
    chosen, chances = thin(weights, EM_POINTS, rng)
    x, raw, weights = x[:, chosen], weights[chosen], weights[chosen] / chances
    weights /= weights.sum()
    if run.plan.peaks:
        plan = _with_more_peaks(run.plan, x, weights * raw, effective_count(weights), rng)
    else:
        centre = x @ weights[:, None]
        deviations = np.sqrt(np.square(x - centre) @ weights) + 1e-300
        plan = Plan(axes, run.plan.grids * 2, (Peak(centre, np.diag(deviations), 0),), -3)
    for _ in range(EM_STEPS):
        parts = np.nan_to_num(plan.shares(x)) * weights
        fits = [_moments(x, part, peak) for part, peak in zip(parts[1:], plan.peaks, strict=True)]
        if not (peaks := tuple(peak for peak in fits if peak)):
            return None
        background = math.log(max(parts[0].sum(), LEAST_BACKGROUND))
        plan = Plan(axes, plan.grids[:1] * (len(peaks) + 1), peaks, background)
    peaks = tuple(shaped(axes.clip(p.centre), p.matrix, p.log_mass) for p in plan.peaks)
    return Plan.around(axes, list(peaks), plan.log_background)


def _with_more_peaks(
    plan: Plan, x: np.ndarray, excess: np.ndarray, effective: float, rng: np.random.Generator
) -> Plan:
    """Up to twice as many, begun where the weights are greatest, if there are points to fit them."""
    affordable = int(effective / (5 * (len(x) + 2)))
    count = max(min(2 * len(plan.peaks) + 1, MOST_PEAKS, affordable) - len(plan.peaks), 0)
    total = np.logaddexp.reduce([plan.log_background, *(peak.log_mass for peak in plan.peaks)])
    peaks = [Peak(p.centre, p.matrix, p.log_mass - total) for p in plan.peaks]
    starts = x[:, rng.choice(len(excess), count, p=excess / excess.sum())]
    for index, parent in enumerate(plan.log_densities(starts)[1:].argmax(axis=0)):
        old = peaks[parent]
        centre, scale = (starts[:, [index]], 0.7) if index else (old.centre, 2)
        peaks.append(Peak(centre, scale * old.matrix, -math.log(2 * count + 2)))
    background = max(plan.log_background - total, -3)
    return Plan(plan.axes, plan.grids[:1] * (len(peaks) + 1), tuple(peaks), background)


def _moments(x: np.ndarray, weights: np.ndarray, old: Peak) -> Peak | None:
    """The weighted mean and covariance, drawn towards the old ones where points are few."""
    if not (mass := weights.sum()) > LEAST_PEAK:
        return None
    y, weights = old.to_y(x), weights / mass
    mean = y @ weights[:, None]
    y -= mean
    trust = 1 / (1 + (len(y) + 2) / effective_count(weights))
    covariance = trust * (y * weights) @ y.T + (1 - trust) * np.eye(len(y))
    variances, turn = np.linalg.eigh(covariance)
    matrix = old.matrix @ turn * np.sqrt(np.maximum(variances, 1e-6))
    return Peak(old.to_x(mean), matrix, math.log(mass))
