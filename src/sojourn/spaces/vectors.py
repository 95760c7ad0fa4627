"""Spaces of constrained vectors."""

import math
from collections.abc import Hashable
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.spaces.base import MEMBERSHIP_TOLERANCE, Shape, ShapeLike, Size, Space
from sojourn.support.errors import ModelError


class Ordered(Space):
    """Increasing vectors of length `n`, above `low` if given; sampled by the log of each gap."""

    def __init__(self, n: Size, low: float | None = None, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (n,))
        if low is not None and not (isinstance(low, Real) and low < math.inf):
            raise ModelError(f"Ordered needs a number or None for low; got {low!r}.")
        self.low = None if low is None or low == -math.inf else float(low)
        self.requirement = "increasing" + ("" if self.low is None else f" and above {low}")

    def constrain(self, free: Array) -> tuple[Array, Array]:
        if self.low is not None:
            return self.low + jnp.cumsum(jnp.exp(free), axis=-1), free.sum()
        first, log_gaps = free[..., :1], free[..., 1:]
        steps = jnp.concatenate([first, jnp.exp(log_gaps)], axis=-1)
        return jnp.cumsum(steps, axis=-1), log_gaps.sum()

    def unconstrain(self, value: Any) -> Any:
        xp = value.__array_namespace__()
        if self.low is not None:
            return xp.log(xp.diff(value, prepend=self.low))
        return xp.concatenate([value[..., :1], xp.log(xp.diff(value))], axis=-1)

    def settings(self) -> tuple[Hashable, ...]:
        return () if self.low is None else (self.low,)


class Simplex(Space):
    """`k` positive numbers that sum to one, against Lebesgue measure on the first k - 1.

    The coordinates are isometric log-ratios. The basis is a Householder reflection, so that each
    coordinate moves mostly one component and a diagonal metric can follow unequal shares.

    With `geodesic=True` it is sampled as the squares of a unit vector, by the geodesic flow. By
    default it is so only under a kernel that has `geodesic=True`.
    """

    requirement = "positive and sum to one"

    def __init__(self, k: Size, *, shape: ShapeLike = (), geodesic: bool | None = None) -> None:
        super().__init__(shape, (k,))
        self.geodesic = geodesic

    def free_shape(self, shape: Shape) -> Shape:
        if shape[-1] < 1:
            raise ModelError("A Simplex needs at least one component.")
        return (*shape[:-1], shape[-1] - 1)

    def constrain(self, free: Array) -> tuple[Array, Array]:
        k = free.shape[-1] + 1
        last = -free.sum(axis=-1, keepdims=True) / (math.sqrt(k) + 1)
        log_shares = jax.nn.log_softmax(jnp.concatenate([free, last], axis=-1))
        return jnp.exp(log_shares), (log_shares + math.log(k) / (2 * k)).sum()

    def unconstrain(self, value: Any) -> Any:
        xp, k = value.__array_namespace__(), value.shape[-1]
        ratios = xp.log(value[..., :-1]) - xp.log(value[..., -1:])
        free = ratios - ratios.sum(axis=-1, keepdims=True) / (k + math.sqrt(k))
        inside = abs(value.sum(axis=-1, keepdims=True) - 1) < MEMBERSHIP_TOLERANCE
        return xp.where(inside, free, np.nan)
