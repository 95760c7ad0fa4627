"""Finding the peaks and ridges of an integrand, and the normal law that fits each."""

from dataclasses import replace
from functools import reduce

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.integrand import Target
from sojourn.integration.plan import MOST_PEAKS, Peak

# A quadratic has d^2 / 2 terms, so a fit costs d^6. At this many coordinates, that is 50 ms.
MOST_COORDINATES = 40
# Climbs that may end on a known peak, or on nothing, before the search stops.
PATIENCE = 3
# Points within this many of a peak's standard deviations of each other count as one place.
NEARBY = 2
# A climb starts this small, against the region, so that it stays with the peak that it is on.
FIRST_RADIUS = 1e-3
MOST_STEPS, MOST_GROWTH, SLOPE_POINTS = 24, 6, 32
# A top on a bound has no width to settle on, so a climb ends after this many steps in one place.
MOST_IDLE = 8
# Multiples of Newton's step that are tried.
STRIDES = 2.0 ** np.arange(-8, 12.5, 0.5)
# Shares of the way from a point to its peak: one step for all points, and a walk for the highest.
STEP, WALK, WALKERS = np.array([1 / 64]), np.arange(1, 9) / 8, 128
# The falls in the log of the integrand that count as downhill.
STEP_DIP, WALK_DIP = 1e-3, 0.1
# A point is too high by this many e-folds, after this share of its depth is allowed for a misfit.
OVERTOP, MISFIT = 2, 0.02


def find_peaks(
    target: Target,
    starts: list[np.ndarray],
    x: np.ndarray,
    logs: np.ndarray,
    rng: np.random.Generator,
) -> list[Peak]:
    """Climb from `starts`, then from points of `x` that the known peaks do not account for.

    Such a point shows a second peak even where the value is 1e-200, which no weight would.
    """
    peaks: list[Peak] = []
    order = np.argsort(-logs)[: np.count_nonzero(logs > -np.inf)]
    x, logs, strays = x[:, order], logs[order], np.arange(len(order))
    untried, failures = np.ones(len(order), bool), 0
    while failures < PATIENCE + len(peaks) // 2 and len(peaks) < MOST_PEAKS:
        if starts:
            start, *starts = starts
        else:
            # A run of strays may all lead to one known peak, so the two signs take turns.
            signs = [strays[untried[strays]], _too_high(peaks, x, logs, untried)]
            if not (leads := np.concatenate(signs[:: (-1) ** failures])).size:
                break
            start, untried[leads[0]] = x[:, leads[:1]], False
        peak = climb(target, start, rng)
        if peak is None or any(_same(peak, other) for other in peaks):
            failures += 1
            if peak:
                untried &= np.square(peak.to_y(x) - peak.to_y(start)).sum(axis=0) > NEARBY**2
            continue
        peaks.append(peak)
        untried &= logs > peak.log_density(x) + 1
        strays = strays[untried[strays]]
        strays = strays[_beyond_a_valley(target, peak.centre, x[:, strays], logs[strays])]
    return peaks


def _too_high(peaks: list[Peak], x: np.ndarray, logs: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The point, if any, that most overtops another that is nearer to the known peaks."""
    if not peaks or not among.any():
        return np.zeros(0, int)
    nearness = reduce(np.logaddexp, [peak.log_density(x) for peak in peaks])
    order = np.argsort(-nearness)
    depths = nearness[order[0]] - nearness[order]
    excess = logs[order] - np.minimum.accumulate(logs[order]) - MISFIT * depths
    excess[~among[order]] = 0
    return order[[excess.argmax()]] if excess.max() > OVERTOP else np.zeros(0, int)


def _same(peak: Peak, other: Peak) -> bool:
    """Nearby, by the measure of each, and of about one width."""
    distances = [np.square(a.to_y(b.centre)).sum() for a, b in ((peak, other), (other, peak))]
    return max(distances) < NEARBY**2 and abs(peak.log_volume - other.log_volume) < len(peak.centre)


def _beyond_a_valley(
    target: Target, top: np.ndarray, x: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """From which points the straight way to the top goes downhill."""
    strays = np.zeros(len(logs), bool)
    for shares, most, dip in ((STEP, len(logs), STEP_DIP), (WALK, WALKERS, WALK_DIP)):
        if (chosen := (~strays).nonzero()[0][:most]).size:
            path = x[:, None, chosen] + shares[:, None] * (top - x[:, chosen])[:, None]
            heights = target(path.reshape(len(x), -1)).reshape(len(shares), -1)
            heights = np.vstack([logs[chosen], heights])
            strays[chosen] = (heights < np.maximum.accumulate(heights, axis=0) - dip).any(axis=0)
    return strays


def climb(target: Target, centre: np.ndarray, rng: np.random.Generator) -> Peak | None:
    """Newton's method, with the quadratic fitted to a cloud of points of the peak's own size.

    So kinks and flat tops, which defeat derivatives, still give a sensible width.
    """
    axes, size = target.axes, target.axes.size
    distances = np.abs(centre - axes.origin) + 1e-30
    lengths = np.where(axes.closed, axes.unit, np.maximum(distances, np.median(distances)))
    matrix = np.diag(FIRST_RADIUS * lengths[:, 0])
    height = target(centre)[0]
    terms = (size + 1) * (size + 2) // 2
    cloud = rng.standard_normal((size, 32 + 3 * terms))
    fitted, idle = None, 0
    for _ in range(MOST_STEPS):
        x = _reflect(axes, centre + matrix @ cloud)
        logs = target(x)
        if np.count_nonzero(seen := logs > -np.inf) < 8 + 1.2 * terms:
            matrix = matrix / 4
            continue
        y = np.linalg.solve(matrix, x[:, seen] - centre)
        slope, curvature = _quadratic(y, logs[seen] - logs.max())
        step, fitted, settled = _newton(axes, matrix, slope, curvature)
        steepest = matrix @ slope[:, None] / (np.abs(slope).max() + 1e-300)
        variation = np.ptp(logs[seen])
        tops = [_first_top(target, centre, height, way) for way in (step, steepest)]
        x, logs = np.hstack([x, *(top for top, _ in tops)]), np.append(logs, [h for _, h in tops])
        if (gain := logs.max() - height) > 0:
            centre, height = x[:, [logs.argmax()]], logs.max()
        idle = idle + 1 if gain < 0.5 else 0
        if idle >= (1 if settled else MOST_IDLE):
            break
        # After a leap, the curvature that was measured says nothing of the place that was reached.
        matrix = matrix if gain > 2 * variation else fitted
    if fitted is None or not np.isfinite(height) or not np.isfinite(fitted).all():
        return None
    # A flat ridge has no top, so its centre is drawn towards the middle of the region.
    pull = np.where(axes.closed, (axes.low + axes.width / 2 - centre) / axes.width**2, 0)
    middle = axes.clip(centre + fitted @ (fitted.T @ pull))
    if target(middle)[0] > height - 0.01:
        centre = middle
    peak = along_principal_axes(Peak(centre, fitted, 0))
    # The top of a pole says nothing of its mass, so that is read from the slopes.
    x = _reflect(axes, peak.to_x(cloud[:, :SLOPE_POINTS]))
    ratios = target(x) - peak.log_density(x)
    ratios = ratios[np.isfinite(ratios)]
    return replace(peak, log_mass=float(np.median(ratios))) if ratios.size else None


def _first_top(
    target: Target, start: np.ndarray, height: float, step: np.ndarray
) -> tuple[np.ndarray, float]:
    """Along a line. A higher top beyond a valley belongs to another peak."""
    x = target.axes.clip(start + step * STRIDES)
    logs = target(x)
    fallen = logs < np.maximum(np.maximum.accumulate(logs), height) - WALK_DIP
    best = np.where(np.logical_or.accumulate(fallen), -np.inf, logs).argmax()
    return x[:, [best]], logs[best]


def along_principal_axes(peak: Peak) -> Peak:
    """The same law with its longest axis first, where Sobol points are at their best."""
    return replace(peak, matrix=peak.matrix @ np.linalg.svd(peak.matrix)[2].T)


def _reflect(axes: Axes, x: np.ndarray) -> np.ndarray:
    x = np.where(x < axes.low, 2 * axes.low - x, x)
    return axes.clip(np.where(x > axes.high, 2 * axes.high - x, x))


def _quadratic(y: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope, and minus the Hessian, of the least-squares quadratic."""
    size = len(y)
    first, second = np.triu_indices(size + 1)
    lifted = np.vstack([np.ones(y.shape[1]), y])
    terms = lifted[first] * lifted[second]
    gram = terms @ terms.T
    gram[np.diag_indices_from(gram)] *= 1 + 1e-12
    gram[np.diag_indices_from(gram)] += 1e-12
    form = np.zeros((size + 1, size + 1))
    form[first, second] = np.linalg.solve(gram, terms @ logs)
    return form[0, 1:], -(form + form.T)[1:, 1:]


def _newton(
    axes: Axes, matrix: np.ndarray, slope: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The step, the next cloud, and whether that is much like the last."""
    bends, turn = np.linalg.eigh(curvature)
    bends = np.abs(bends) + 1e-9 * np.abs(bends).max() + 1e-3 * np.abs(slope).max() + 1e-300
    step = matrix @ (turn @ (turn.T @ slope / bends))
    # No peak is wider than the region.
    relative = matrix / axes.width
    bends, turn = np.linalg.eigh((turn * bends) @ turn.T + relative.T @ relative)
    growth = np.maximum(bends, MOST_GROWTH**-2) ** -0.5
    return step[:, None], matrix @ turn * growth, bool(np.abs(np.log(growth)).max() < 0.4)
