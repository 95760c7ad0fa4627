"""Leapfrog in the space around a batch of frames, with a dense metric for each member."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.curved import Patch


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shell:
    """States and momenta have axes (coordinate, member), so that the batch vectorises."""

    root: Any
    """A with A A' the inverse mass matrix, and a last axis over the members."""
    patch: Patch = field(metadata={"static": True})

    def enter(self, position: Array) -> Array:
        return position.reshape(-1, len(self.root)).T

    def position(self, state: Array) -> Array:
        return state.T.ravel()

    def tangent(self, state: Array, vector: Array) -> Array:
        return self.enter(vector).ravel()

    def outward(self, momentum: Array) -> Array:
        return self.position(momentum.reshape(len(self.root), -1))

    def force(self, state: Array, gradient: Array) -> tuple[Array, float]:
        return _times(jnp.swapaxes(self.root, 0, 1), self.enter(gradient)).ravel(), 0.0

    def drift(self, state: Array, momentum: Array, time: Array) -> tuple[Array, Array, None]:
        return state + time * _times(self.root, momentum.reshape(state.shape)), momentum, None


def _times(matrices: Array, vectors: Array) -> Array:
    vectors = lax.optimization_barrier(vectors)
    first, *others = (matrices[:, k] * vectors[k] for k in range(len(vectors)))
    return lax.optimization_barrier(sum(others, first))
