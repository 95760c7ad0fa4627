"""Spaces whose elements are constrained one by one."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from sojourn.spaces.base import Shape, ShapeLike, Space
from sojourn.support.errors import ModelError


class Real(Space):
    """Any real numbers."""

    requirement = "finite"

    def __init__(self, shape: ShapeLike = ()) -> None:
        super().__init__(shape)

    def constrain(self, free: Array) -> tuple[Array, float]:
        return free, 0.0

    def unconstrain(self, value: Any) -> Any:
        return value


class Positive(Space):
    """Numbers above zero, sampled by their logarithms."""

    requirement = "above zero"

    def __init__(self, shape: ShapeLike = ()) -> None:
        super().__init__(shape)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        return jnp.exp(free), free.sum()

    def unconstrain(self, value: Any) -> Any:
        return value.__array_namespace__().log(value)


class Bounded(Space):
    """Elements between `low` and `high`, which may be arrays, and are infinite where open."""

    def __init__(self, low: ArrayLike | None, high: ArrayLike | None, shape: ShapeLike) -> None:
        try:
            self.low = np.array(-np.inf if low is None else low, dtype=float)
            self.high = np.array(np.inf if high is None else high, dtype=float)
            self._bounds_shape = np.broadcast_shapes(self.low.shape, self.high.shape)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"{type(self).__name__} needs numbers as bounds; got {low!r}, {high!r}."
            ) from error
        super().__init__(self._bounds_shape if shape == () else shape)

    def free_shape(self, shape: Shape) -> Shape:
        try:
            np.broadcast_to(self.low < self.high, shape)
        except ValueError:
            raise ModelError(
                f"The bounds of an {type(self).__name__} have shape {self._bounds_shape}, "
                f"which does not broadcast to its shape {shape}."
            ) from None
        return shape

    def settings(self) -> tuple[Hashable, ...]:
        return _nested(self.low), _nested(self.high)


class Interval(Bounded):
    """Numbers between `low` and `high`, sampled by logits.

    A bound may be an array that broadcasts to `shape`. `None` or an infinity leaves one end open,
    and the distance from the other end is then sampled by its logarithm.
    """

    def __init__(
        self, low: ArrayLike | None, high: ArrayLike | None, shape: ShapeLike = ()
    ) -> None:
        super().__init__(low, high, shape)
        if not (self.low < self.high).all():
            raise ModelError(f"Interval needs low < high; got {low!r} and {high!r}.")
        self.requirement = f"strictly between {self.low} and {self.high}"
        self._has_low, self._has_high = np.isfinite(self.low), np.isfinite(self.high)
        self._closed = self._has_low & self._has_high
        self._open = ~self._has_low & ~self._has_high
        self._end = np.select([self._has_low, self._has_high], [self.low, self.high], 0.0)
        self._width = np.select([self._closed, self._has_low], [self.high - self.low, 1.0], -1.0)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        share = jax.nn.sigmoid(free)
        log_slope = -jnp.abs(free) - 2 * jnp.log1p(jnp.exp(-jnp.abs(free)))
        if not self._closed.all():
            exponent = jnp.where(self._closed | self._open, 0.0, free)
            share = jnp.where(self._closed, share, jnp.where(self._open, -free, jnp.exp(exponent)))
            log_slope = jnp.where(self._closed, log_slope, exponent)
        return self._end + self._width * share, (log_slope + np.log(np.abs(self._width))).sum()

    def unconstrain(self, value: Any) -> Any:
        xp, share = value.__array_namespace__(), (value - self._end) / self._width
        logit = xp.log(share) - xp.log1p(-share)
        return xp.where(self._closed, logit, xp.where(self._open, value, xp.log(share)))


def _nested(bound: np.ndarray) -> Hashable:
    return tuple(map(_nested, bound)) if bound.ndim else float(bound)
