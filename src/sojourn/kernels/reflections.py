"""Reflections, which take a square frame between its two determinants as no flow can."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Method
from sojourn.kernels.metropolis import metropolis_hastings
from sojourn.kernels.randomness import Key, fork, normal, uniform, whole_below
from sojourn.model.density import Density

# The shares of proposals that mirror a column, and a random direction. The rest stay put, or a
# chain that accepts them all would alternate.
COLUMNS, DIRECTIONS = 0.4, 0.2


@dataclass(frozen=True)
class Reflect:
    """Its tuning is the number of proposals, which take the members in turn. Each undoes itself."""

    side: int

    def __call__(self, key: Key, point: Point, steps: Any, density: Density) -> tuple[Point, Info]:
        def propose(key: Key, position: Array, number: Array) -> tuple[Array, float]:
            members = position.reshape(-1, self.side, self.side)
            frame, kind = members[number % len(members)], uniform(key, 0)
            column = np.arange(self.side) == whole_below(key, 1, self.side)
            axis = normal(fork(key, 2), self.side)
            mirrored = frame - 2 * jnp.outer(axis, axis @ frame) / (axis @ axis)
            frame = jnp.where(column & (kind < COLUMNS), -frame, frame)
            frame = jnp.where(kind > 1 - DIRECTIONS, mirrored, frame)
            return members.at[number % len(members)].set(frame).ravel(), 0.0

        return metropolis_hastings(key, point, steps, density, propose)

    @property
    def method(self) -> Method:
        return Method(self)
