"""Spaces of whole numbers, against counting measure."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from sojourn.spaces.base import START_RADIUS, Shape, ShapeLike, Size, Space
from sojourn.spaces.elementwise import Bounded
from sojourn.support.errors import ModelError
from sojourn.support.limits import LARGEST_INTEGER

LARGEST = 2**50
"""An open end stops here, past which a float has too few digits for the part within a cell."""
FEW_VALUES = 32
"""An integer with at most this many values is drawn by enumerating them."""


class Integer(Bounded):
    """Whole numbers from `low` to `high`, both included. `None` leaves an end open.

    A bound may be an array that broadcasts to `shape`. The coordinate is a real number that rounds
    to the value, so a kernel that needs no gradient can move it as it moves any other.
    """

    dtype = np.int64

    def __init__(
        self, low: ArrayLike | None, high: ArrayLike | None, shape: ShapeLike = ()
    ) -> None:
        super().__init__(low, high, shape)
        for bound in self.low, self.high:
            if (
                (bound != np.round(bound)) | np.isfinite(bound) & (abs(bound) > LARGEST_INTEGER)
            ).any():
                raise ModelError(
                    f"Integer needs whole numbers up to {LARGEST_INTEGER:.0e} in size, or None, "
                    f"as bounds; got {low!r} and {high!r}."
                )
        if not ((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)).all():
            raise ModelError(f"Integer needs low <= high; got {low!r} and {high!r}.")
        self.requirement = f"whole numbers from {self.low} to {self.high}".replace(".0", "")
        self.first, self.last = np.maximum(self.low, -LARGEST), np.minimum(self.high, LARGEST)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        nearest = jnp.round(free)
        value = jnp.clip(nearest, self.first, self.last)
        return value.astype(int), jnp.where(value == nearest, 0.0, -jnp.inf).sum()

    def unconstrain(self, value: Any) -> Any:
        xp = value.__array_namespace__()
        inside = (value == xp.round(value)) & (value >= self.first) & (value <= self.last)
        return xp.where(inside, value, np.nan)

    def relocate(self, free: Array, value: Array) -> Array:
        return self.unconstrain(value) + (free - jnp.round(free))

    def scatter(self, value: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.unconstrain(value) + random.uniform(-0.5, 0.5, value.shape)

    def start(self, box: np.ndarray) -> np.ndarray:
        share = (box / START_RADIUS + 1) / 2 % 1
        spread = np.where(self.low > -np.inf, self.first + abs(box), self.last - abs(box))
        spread = np.where(np.isinf(self.low) & np.isinf(self.high), box, spread)
        across = self.first + np.floor(share * (self.last - self.first + 1))
        return np.round(np.where(np.isfinite(self.high - self.low), across, spread))


class Permutation(Space):
    """Orderings of 0, 1, ... n - 1. The coordinates are the values themselves."""

    dtype = np.int64
    requirement = "an ordering of 0 to n - 1, with each once"

    def __init__(self, n: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (n,))

    def free_shape(self, shape: Shape) -> Shape:
        if shape[-1] < 1:
            raise ModelError("A Permutation needs at least one item.")
        return shape

    def constrain(self, free: Array) -> tuple[Array, float]:
        return free.astype(int), 0.0

    def unconstrain(self, value: Any) -> Any:
        xp = value.__array_namespace__()
        whole = (xp.sort(value) == np.arange(value.shape[-1])).all(axis=-1, keepdims=True)
        return xp.where(whole, value, np.nan)

    def start(self, box: np.ndarray) -> np.ndarray:
        return np.argsort(box).astype(float)
