"""Moves for permutations: swap two items, reverse what lies between, or shift one past it."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Method
from sojourn.kernels.metropolis import metropolis_hastings
from sojourn.kernels.randomness import Key, uniform, whole_below
from sojourn.model.density import Density

# Swaps of places suit matchings, swaps of near values rankings, and reversals tours.
SHARES = {"places": 0.35, "values": 0.25, "reversal": 0.2, "shift": 0.2}


def rearranged(key: Key, items: Array, kind: Array) -> Array:
    """A symmetric proposal. `kind` is a number in (0, 1), which picks the move by its share."""
    count, places = items.size, jnp.arange(items.size)
    # Near pairs are tried most. A pair may be one item twice, or a chain that accepts every swap
    # would alternate between odd and even.
    far = uniform(key, 0) < 0.5
    gap = jnp.where(far, whole_below(key, 1, count), (count ** uniform(key, 1)).astype(int))
    one = whole_below(key, 2, count)
    low, high = jnp.minimum(one, (one + gap) % count), jnp.maximum(one, (one + gap) % count)

    def swapped(numbers: Array) -> Array:
        return jnp.where((numbers == low) | (numbers == high), low + high - numbers, numbers)

    turn = jnp.where(uniform(key, 3) < 0.5, 1, -1)
    shifted = low + (places - low + turn) % (high - low + 1)
    between = jnp.where(kind < 1 - SHARES["shift"], low + high - places, shifted)
    sources = jnp.where((low <= places) & (places <= high), between, places)
    moved = items[jnp.where(kind < SHARES["places"], swapped(places), sources)]
    of_values = (kind >= SHARES["places"]) & (kind < SHARES["places"] + SHARES["values"])
    return jnp.where(of_values, swapped(items), moved)


@dataclass(frozen=True)
class Rearrange:
    """Its tuning is the number of proposals."""

    length: int

    def __call__(self, key: Key, point: Point, steps: Any, density: Density) -> tuple[Point, Info]:
        def propose(key: Key, position: Array, _: Array) -> tuple[Array, float]:
            rows = position.reshape(-1, self.length)
            row = whole_below(key, 4, len(rows))
            return rows.at[row].set(rearranged(key, rows[row], uniform(key, 5))).ravel(), 0.0

        return metropolis_hastings(key, point, steps, density, propose)

    @property
    def method(self) -> Method:
        return Method(self)
