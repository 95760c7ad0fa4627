"""Product densities, as a table of quantiles for each axis.

The table is linear between quantiles, as in VEGAS (Lepage 1978), but its bins shrink geometrically
towards both ends. So it follows a normal tail or a power law down to a probability of 2^-41, where
equal bins would leave one cell from the last quantile to the bound. A point arrives as its signed
distance in probability from the nearer end, and the leading bits of that float name its bin.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np

from sojourn.integration.axes import Axes

# Bins in each halving of the tail probability, from the median outwards.
BINS_PER_OCTAVE = [32] * 8 + [8] * 8 + [2] * 24
# Dropping these bits of a float leaves its sign, its exponent and 5 digits: one of 32 bins.
DROPPED_BITS = np.uint64(52 - 5)
# The outermost bin of an unbounded axis ends at the last quantile that 52 digits can name.
LEAST_TAIL = 2.0**-52
# A gap is where an axis has less than this share of its usual density.
GAP = 1e-3

_OCTAVES = [
    2.0 ** -(octave + 1) * (1 - np.arange(bins) / (2 * bins))
    for octave, bins in enumerate(BINS_PER_OCTAVE)
]
_HALF = np.concatenate([*_OCTAVES, [2.0 ** -(len(_OCTAVES) + 1), 0]])[::-1]
SHARES = np.concatenate([_HALF, 1 - _HALF[-2::-1]])
"""The probability below each edge."""
OPEN_SHARES = np.clip(SHARES, LEAST_TAIL, 1 - LEAST_TAIL)
LOGITS = np.log(OPEN_SHARES) - np.log(OPEN_SHARES[::-1])
BINS = len(SHARES) - 1
CHANCES = np.diff(SHARES)
_STARTS = SHARES[:-1] - (SHARES[:-1] >= 0.5)


@cache
def _bin_by_leading_bits() -> np.ndarray:
    distances = (2.0 ** np.arange(-53, -1)[:, None] * (1 + (np.arange(32) + 0.5) / 32)).ravel()
    lower = np.searchsorted(_HALF, distances) - 1
    table = np.zeros(2 ** (64 - int(DROPPED_BITS)), np.intp)
    table[distances.view(np.uint64) >> DROPPED_BITS] = lower
    table[(-distances).view(np.uint64) >> DROPPED_BITS] = BINS - 1 - lower
    return table


class Grid:
    """`edges` has a row for each axis, with the quantiles at `SHARES`."""

    def __init__(self, edges: np.ndarray) -> None:
        self.edges = edges
        self._slopes = np.diff(edges) / CHANCES
        # Each line is pinned at the edge that is nearer its end, so rounding cannot cross a bound.
        self._intercepts = np.where(
            _STARTS < 0,
            edges[:, 1:] - self._slopes * (_STARTS + CHANCES),
            edges[:, :-1] - self._slopes * _STARTS,
        )
        self._rows = BINS * np.arange(len(edges))[:, None]

    def bins(self, points: np.ndarray) -> np.ndarray:
        leading = (points.view(np.uint64) >> DROPPED_BITS).view(np.intp)
        return _bin_by_leading_bits().take(leading, mode="wrap")

    def place(self, points: np.ndarray) -> tuple[np.ndarray, Any]:
        """Positions for uniform points in (-1/2, 1/2), and the reciprocal of their density."""
        cells = self.bins(points)
        cells += self._rows
        x = self._slopes.take(cells, mode="wrap")
        volume = x.prod(axis=0)
        x *= points
        x += self._intercepts.take(cells, mode="wrap")
        return x, volume

    def volume_at(self, x: np.ndarray) -> Any:
        """The reciprocal of the density, which is infinite where the grid does not reach."""
        cells = np.array([row.searchsorted(at) for row, at in zip(self.edges, x, strict=True)]) - 1
        volume = self._slopes.take(cells + self._rows, mode="clip").prod(axis=0)
        return np.where(((cells < 0) | (cells == BINS)).any(axis=0), np.inf, volume)

    @cached_property
    def _gap_bins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        empty = np.zeros((len(self.edges), BINS + 2), bool)
        empty[:, 1:-1] = GAP * self._slopes > self._usual_slopes[:, None]
        axes, changes = (empty[:, 1:] != empty[:, :-1]).nonzero()
        return axes[::2], changes[::2], changes[1::2]

    @property
    def _usual_slopes(self) -> np.ndarray:
        return np.minimum(self._slopes[:, BINS // 2], self._slopes[:, BINS // 2 - 32])

    def gaps(self) -> list[tuple[int, float, float]]:
        """The stretches that hardly get a point, as (axis, low, high)."""
        axes, starts, stops = self._gap_bins
        return list(zip(axes, self.edges[axes, starts], self.edges[axes, stops], strict=True))

    def cliffs(self) -> list[tuple[int, float, float]]:
        """The gaps that begin abruptly, as (axis, that edge, the other)."""
        usual = self._usual_slopes
        return [
            (axis, self.edges[axis, edge], self.edges[axis, far])
            for axis, start, stop in zip(*self._gap_bins, strict=True)
            for beside, edge, far in ((start - 2, start, stop), (stop + 1, stop, start))
            if 0 <= beside < BINS and self._slopes[axis, beside] < usual[axis] * GAP**-0.6
        ]

    def stranded(self, axes: Axes) -> np.ndarray:
        """The probability of the last stretch at each end of each axis."""
        low, high = axes.last_stretches[:, :1], axes.last_stretches[:, 1:]
        bins = [(self.edges[:, 1:] < low).sum(axis=1), (self.edges[:, :-1] > high).sum(axis=1)]
        # Where floats are coarse, the stretch has a fair share under a uniform density too.
        fair = np.fmax(np.hstack([low - axes.low, axes.high - high]) / axes.width, 0)
        return np.maximum(SHARES[np.transpose(bins)] - 2 * fair, 0)


class Flat(Grid):
    """The uniform density on a box, which needs no table until it is reshaped."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self._middle, self._volume = axes.low + axes.width / 2, axes.width.prod()

    @cached_property
    def edges(self) -> np.ndarray:  # type: ignore[override]
        return self._axes.clip(self._axes.low + self._axes.width * SHARES)

    def bins(self, points: np.ndarray) -> np.ndarray:
        return super().bins(points - np.copysign(0.5, points))

    def place(self, points: np.ndarray) -> tuple[np.ndarray, Any]:
        x = points * self._axes.width
        x += self._middle
        return x, self._volume

    def volume_at(self, x: np.ndarray) -> Any:
        return self._volume


def base_grid(axes: Axes) -> Grid:
    return Flat(axes) if axes.bounded else Grid(axes.to_x(np.tile(LOGITS, (axes.size, 1))))


def normal_grid(size: int) -> Grid:
    from scipy.special import ndtri

    return Grid(np.tile(ndtri(OPEN_SHARES), (size, 1)))
