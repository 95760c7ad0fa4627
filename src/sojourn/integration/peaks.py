"""Finding the peaks and ridges of an integrand, and the normal law that fits each."""

import math

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.integrand import Target
from sojourn.integration.plan import Peak

# A quadratic has d^2 / 2 terms, so a fit costs d^6. At this many coordinates, that is 50 ms.
MOST_COORDINATES = 40
MOST_PEAKS = 24
# Climbs that may end on a known peak, or on nothing, before the search stops.
PATIENCE = 3
# A climb starts this small, against the region, so that it stays with the peak that it is on.
FIRST_RADIUS = 1e-3
MOST_STEPS, MOST_GROWTH = 16, 6
# Multiples of Newton's step that are tried.
STRIDES = 2.0 ** np.arange(-8, 12.5, 0.5)
# Shares of the way from a point to its peak: one step for all points, and a walk for the highest.
STEP, WALK, WALKERS = np.array([1 / 64]), np.arange(1, 9) / 8, 128
# A fall in the log of the integrand that rounding cannot explain.
DIP = 1e-6


def find_peaks(
    target: Target, starts: np.ndarray, x: np.ndarray, logs: np.ndarray, rng: np.random.Generator
) -> list[Peak]:
    """Climb from `starts`, then from each point of `x` that a valley parts from the known peaks.

    A stray point shows a second peak even where the value is 1e-200, which no weight would.
    """
    peaks: list[Peak] = []
    waiting = list(starts.T)
    order = np.argsort(-logs)[: np.count_nonzero(logs > -np.inf)]
    x, logs = x[:, order], logs[order]
    failures = 0
    while failures < PATIENCE + len(peaks) // 2 and len(peaks) < MOST_PEAKS:
        if waiting:
            start = waiting.pop()
        elif logs.size:
            start, x, logs = x[:, 0], x[:, 1:], logs[1:]
        else:
            break
        peak = climb(target, start[:, None], rng)
        if peak is None or any(_same(peak, other) for other in peaks):
            failures += 1
            continue
        peaks.append(peak)
        if logs.size:
            strays = _strays(target, peaks, x, logs)
            x, logs = x[:, strays], logs[strays]
    return peaks


def _same(peak: Peak, other: Peak) -> bool:
    """Within two standard deviations by the measure of each."""
    distances = [np.square(a.to_y(b.centre)).sum() for a, b in ((peak, other), (other, peak))]
    return max(distances) < 4


def _strays(target: Target, peaks: list[Peak], x: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Which points the newest peak does not account for, as the way to it goes downhill."""
    centre = peaks[-1].centre
    strays = np.ones(len(logs), bool)
    for shares, most in ((STEP, len(logs)), (WALK, WALKERS)):
        chosen = np.arange(len(logs)) if shares is STEP else (~strays).nonzero()[0][:most]
        if chosen.size:
            path = x[:, None, chosen] + shares[:, None] * (centre - x[:, chosen])[:, None]
            heights = target(path.reshape(len(x), -1)).reshape(len(shares), -1)
            heights = np.vstack([logs[chosen], heights])
            highest = np.maximum.accumulate(heights, axis=0)
            strays[chosen] = (heights < highest - DIP * (1 if shares is STEP else 1e5)).any(axis=0)
    return strays


def climb(target: Target, centre: np.ndarray, rng: np.random.Generator) -> Peak | None:
    """Newton's method, with the quadratic fitted to a cloud of points of the peak's own size.

    So kinks and flat tops, which defeat derivatives, still give a sensible width.
    """
    axes, size = target.axes, target.axes.size
    lengths = np.where(axes.closed, axes.unit, np.abs(centre - axes.origin) + 1e-30)
    matrix = np.diag(FIRST_RADIUS * lengths[:, 0])
    height = target(centre)[0]
    cloud = rng.standard_normal((size, 32 + (size + 1) * (size + 2)))
    fitted = None
    for _ in range(MOST_STEPS):
        x = _reflect(axes, centre + matrix @ cloud)
        logs = target(x)
        if np.count_nonzero(seen := logs > -np.inf) < 0.7 * len(logs):
            step, matrix = np.zeros((size, 1)), matrix / 4
            settled = False
        else:
            y = np.linalg.solve(matrix, x[:, seen] - centre)
            slope, curvature = _quadratic(y, logs[seen] - logs.max())
            step, matrix, settled = _newton(axes, matrix, slope, curvature)
            fitted = matrix
        line = axes.clip(centre + step * STRIDES)
        x, logs = np.hstack([x, line]), np.concatenate([logs, target(line)])
        if (gain := logs.max() - height) > 0:
            centre, height = x[:, [logs.argmax()]], logs.max()
        if settled and gain < 0.5:
            break
    if fitted is None or not np.isfinite(height) or not np.isfinite(fitted).all():
        return None
    # A flat ridge has no top, so its centre is drawn towards the middle of the region.
    pull = np.where(axes.closed, (axes.low + axes.width / 2 - centre) / axes.width**2, 0)
    middle = axes.clip(centre + fitted @ (fitted.T @ pull))
    if target(middle)[0] > height - 0.01:
        centre = middle
    return shaped(centre, fitted, height + size / 2 * math.log(2 * math.pi), by_height=True)


def shaped(centre: np.ndarray, matrix: np.ndarray, log: float, by_height: bool = False) -> Peak:
    """A peak along its principal axes, the longest first, where Sobol points are at their best."""
    _, _, rotation = np.linalg.svd(matrix)
    matrix = matrix @ rotation.T
    return Peak(centre, matrix, log + by_height * float(np.linalg.slogdet(matrix)[1]))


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
