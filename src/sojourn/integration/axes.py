"""The bounds, and a coordinate z on each axis that runs over the whole line.

z is a logit between two bounds, a logarithm beside one, and an inverse sinh without any. A power
law towards an end, finite or not, is then an exponential in z. Points are columns throughout.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.support.errors import LimitError, OptionError

# An axis is followed this far towards infinity, and to the reciprocal towards zero.
REACH = 1e60
# Its last stretch begins here. Mass in it means that more lies beyond what floats can reach.
LAST_STRETCH = 1e50
# The same two distances from a bound that is not zero, in units in the last place.
NEAREST_ULPS, LAST_STRETCH_ULPS = 4, 256
# A greater power of ten in the volume would overflow a sum.
MOST_DIGITS = 290

Formula = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def read_bounds(bounds: Any) -> "Axes":
    try:
        pairs = list(bounds)
        pairs = [pairs] if np.ndim(pairs[0]) == 0 else pairs
        ends = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in pairs]
        low, high = np.array(ends, float).reshape(len(ends), 2).T
    except (TypeError, ValueError, LookupError):
        raise OptionError(
            f"bounds must be a list of (low, high), one for each coordinate; got {bounds!r}."
        ) from None
    if not (ordered := (low <= high) & (low < np.inf) & (high > -np.inf)).all():
        axis = ordered.argmin()
        raise OptionError(f"bounds[{axis}] must be (low, high); got ({low[axis]}, {high[axis]}).")
    with np.errstate(all="ignore"):
        widths = (high / 2 - low / 2)[np.isfinite(low) & np.isfinite(high)]
        digits = (np.log10(widths) + np.log10(2)).sum()
    if MOST_DIGITS < abs(digits) < np.inf:
        raise LimitError(
            f"The volume within the bounds is 1e{digits:.0f}, and the limit is 1e{MOST_DIGITS} "
            "or its reciprocal. Rescale the coordinates, or write inf where there is no bound."
        )
    return Axes(low, high)


def _between(z: np.ndarray, low: np.ndarray, high: np.ndarray, unit: np.ndarray) -> np.ndarray:
    gap = unit / (1 + np.exp(np.abs(z)))
    return np.where(z < 0, low + gap, high - gap)


def log_logistic(z: np.ndarray) -> np.ndarray:
    """The log density of z before any adaptation: uniform between bounds, else with 1/x^2 tails."""
    return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))


# Each has a formula for: no bound, a lower one, an upper one, and both.
TO_X: tuple[Formula, ...] = (
    lambda z, low, high, unit: np.sinh(z),
    lambda z, low, high, unit: low + unit * np.exp(z),
    lambda z, low, high, unit: high - unit * np.exp(-z),
    _between,
)
TO_Z: tuple[Formula, ...] = (
    lambda x, low, high, unit: np.arcsinh(x),
    lambda x, low, high, unit: np.log((x - low) / unit),
    lambda x, low, high, unit: -np.log((high - x) / unit),
    lambda x, low, high, unit: np.log((x - low) / (high - x)),
)
LOG_SLOPE: tuple[Formula, ...] = (
    lambda z, low, high, unit: np.log(np.cosh(z)),
    lambda z, low, high, unit: np.log(unit) + z,
    lambda z, low, high, unit: np.log(unit) - z,
    lambda z, low, high, unit: np.log(unit) + log_logistic(z),
)


class Axes:
    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self.size = len(low)
        self.low, self.high = low[:, None], high[:, None]
        self.width = self.high - self.low
        self._kinds = np.isfinite(low) + 2 * np.isfinite(high)
        self.closed = (self._kinds == 3)[:, None]
        self.bounded = bool(self.closed.all())

    @classmethod
    def unbounded(cls, size: int) -> "Axes":
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    @cached_property
    def origin(self) -> np.ndarray:
        """The point of the region that is nearest to zero."""
        return np.clip(0.0, self.low, self.high)

    @cached_property
    def unit(self) -> np.ndarray:
        """A length for each axis: its width, or 1 unless rounding at the bound would swallow it."""
        bound = np.where(np.isfinite(self.low), self.low, np.nan_to_num(self.high, posinf=0))
        return np.where(self.closed, self.width, np.maximum(1, np.abs(bound) * 1e-6))

    def _inset(self, reach: float, ulps: int) -> np.ndarray:
        ends = np.hstack([self.low, self.high])
        rounding = np.minimum(ulps * np.spacing(np.abs(ends)), self.unit / 4)
        gap = np.maximum(rounding, self.unit / reach)
        return np.where(np.isfinite(ends), ends + gap * [1, -1], np.sign(ends) * reach * self.unit)

    @cached_property
    def ends(self) -> np.ndarray:
        """The least and greatest x at which the integrand is ever called, as two columns."""
        return self._inset(REACH, NEAREST_ULPS)

    @cached_property
    def last_stretches(self) -> np.ndarray:
        return self._inset(LAST_STRETCH, LAST_STRETCH_ULPS)

    def clip(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, self.ends[:, :1], self.ends[:, 1:])

    def holds(self, x: np.ndarray) -> np.ndarray:
        return ((x > self.low) & (x < self.high)).all(axis=0)

    def to_x(self, z: np.ndarray) -> np.ndarray:
        return self.clip(self._apply(TO_X, z))

    def to_z(self, x: np.ndarray) -> np.ndarray:
        return self._apply(TO_Z, x)

    def log_slope(self, z: np.ndarray) -> np.ndarray:
        """log dx/dz."""
        return self._apply(LOG_SLOPE, z)

    def log_base_density(self, x: np.ndarray) -> Any:
        if self.bounded:
            return -np.log(self.width).sum()
        z = self.to_z(self.clip(x))
        return (log_logistic(z) - self.log_slope(z)).sum(axis=0)

    def _apply(self, formulas: tuple[Formula, ...], values: np.ndarray) -> np.ndarray:
        if len(kinds := set(self._kinds.tolist())) == 1:
            return formulas[kinds.pop()](values, self.low, self.high, self.unit)
        result = np.empty(values.shape)
        for kind in kinds:
            rows = self._kinds == kind
            bounds = self.low[rows], self.high[rows], self.unit[rows]
            result[rows] = formulas[kind](values[rows], *bounds)
        return result
