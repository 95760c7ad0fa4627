"""Constant metrics. Diagonal, low-rank and dense are one type, so they share one compilation."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Directions are applied this many at a time; compiled code skips the blocks that are not in use.
BLOCK = 4
# Up to this dimension, one matrix product is faster than a loop over directions.
SMALL_DIMENSION = 32


class Metric(NamedTuple):
    """The inverse mass matrix A A', with A = diag(scale) (I + U' diag(stretch - 1) U).

    The rows of U, `directions`, are orthonormal. There are none in a diagonal metric, and as many
    as dimensions in a dense one.
    """

    scale: np.ndarray
    directions: np.ndarray
    stretch: np.ndarray

    @classmethod
    def diagonal(cls, scale: np.ndarray) -> "Metric":
        return cls(scale, np.empty((0, len(scale))), np.empty(0))

    @classmethod
    def from_precision(cls, precision: np.ndarray) -> "Metric":
        scale = np.diag(precision) ** -0.5
        curvatures, directions = np.linalg.eigh(precision * scale * scale[:, None])
        return cls(scale, directions.T, curvatures**-0.5)

    @classmethod
    def from_root(cls, root: np.ndarray) -> "Metric":
        """For the covariance root' root. Going by way of the root keeps twice the digits."""
        scale = np.linalg.norm(root, axis=0)
        _, stretch, directions = np.linalg.svd(root / scale)
        return cls(scale, directions, stretch)

    def whiten(self, positions: np.ndarray) -> np.ndarray:
        """Rows of positions, in the coordinates where this metric is the identity."""
        return self._deform(positions / self.scale, 1 / self.stretch)

    def unwhiten(self, positions: np.ndarray) -> np.ndarray:
        return self._deform(positions, self.stretch) * self.scale

    def whiten_gradients(self, gradients: np.ndarray) -> np.ndarray:
        return self._deform(gradients * self.scale, self.stretch)

    def unwhiten_gradients(self, gradients: np.ndarray) -> np.ndarray:
        return self._deform(gradients, 1 / self.stretch) / self.scale

    def variances(self) -> np.ndarray:
        """The diagonal of the inverse mass matrix."""
        squares = self.directions**2
        untouched = np.maximum(1 - squares.sum(axis=0), 0)
        return self.scale**2 * (untouched + self.stretch**2 @ squares)

    def _deform(self, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if not len(factors):
            return rows
        return rows + (rows @ self.directions.T * (factors - 1)) @ self.directions

    def factor(self, capacity: int) -> "MatrixFactor | BlockFactor":
        """A in the form that compiled code takes, of one shape for any rank up to `capacity`."""
        rank, dimension = self.directions.shape
        if dimension <= SMALL_DIMENSION:
            transposed = self.whiten_gradients(np.eye(dimension))
            return MatrixFactor(transposed, transposed.T.copy())
        rows = BLOCK * max(1, -(-capacity // BLOCK))
        directions, gain = np.zeros((rows, dimension)), np.zeros(rows)
        directions[:rank], gain[:rank] = self.directions, self.stretch - 1
        return BlockFactor(
            self.scale,
            directions.reshape(-1, BLOCK, dimension),
            gain.reshape(-1, BLOCK),
            -(-rank // BLOCK),
        )


class MatrixFactor(NamedTuple):
    matrix: Any
    transposed: Any

    def times(self, vector: Array) -> Array:
        return self.matrix @ vector

    def transposed_times(self, vector: Array) -> Array:
        return self.transposed @ vector


class BlockFactor(NamedTuple):
    scale: Any
    directions: Any
    gain: Any
    blocks: Any

    def times(self, vector: Array) -> Array:
        return self.scale * self._deform(vector)

    def transposed_times(self, vector: Array) -> Array:
        return self._deform(self.scale * vector)

    def _deform(self, vector: Array) -> Array:
        # The directions are orthogonal, so stretching along them in turn equals doing so at once.
        def stretch(block: Array, vector: Array) -> Array:
            directions = lax.dynamic_index_in_dim(self.directions, block, keepdims=False)
            gain = lax.dynamic_index_in_dim(self.gain, block, keepdims=False)
            return vector + (gain * (directions @ vector)) @ directions

        return lax.fori_loop(0, jnp.asarray(self.blocks, int), stretch, vector)
