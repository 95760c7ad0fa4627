"""What angles, unit vectors, orthonormal frames and rotations share.

All are frames X of p columns in n dimensions. The coordinates are any n x p matrix Z = X R, with R
upper triangular. No value depends on R, which has a law of its own: Z'Z is Wishart. That law is
normalised, and keeps Z in a shell around the frames, away from the funnel at rank p - 1. So every
flat kernel works on Z as it stands, and the geodesic flow moves X with R held.
"""

import math
from typing import Any

import numpy as np
from jax import Array

from sojourn.spaces import orthonormal
from sojourn.spaces.base import MEMBERSHIP_TOLERANCE, Shape, Space
from sojourn.support.errors import ModelError

SHELL = 12
"""Z'Z has n + SHELL degrees of freedom. Fewer widen the funnel under a concentrated
density, and more shorten the steps under a diffuse one."""


class Frames(Space):
    """Against the uniform law, of total mass one."""

    family = "frame"
    """What results take it for."""
    matrix_axes = 2
    """Of one member's coordinates. A vector is a frame of one column."""

    def free_shape(self, shape: Shape) -> Shape:
        n, p = self.sides(shape)
        name = type(self).__name__
        if min(n, p) < 1:
            raise ModelError(f"A {name} needs at least one dimension; got shape {shape}.")
        if p > n:
            raise ModelError(
                f"{name}(n, p) needs p <= n, as {n} dimensions hold no more than {n} orthonormal "
                f"columns; got n = {n} and p = {p}, so p > n."
            )
        return shape

    def sides(self, free_shape: Shape) -> tuple[int, int]:
        """n and p."""
        return (free_shape[-1], 1) if self.matrix_axes == 1 else (free_shape[-2], free_shape[-1])

    def is_split(self, free_shape: Shape) -> bool:
        """Whether it has two components, which no continuous path joins."""
        n, p = self.sides(free_shape)
        return n == p

    def matrices(self, free: Any) -> Any:
        return free[..., None] if self.matrix_axes == 1 else free

    def constrain(self, free: Array) -> tuple[Array, Array]:
        frame, level = self._parted(free)
        return self._value(frame), (level + self._log_mass(frame)).sum()

    def uniform_level(self, free: Any) -> Any:
        """For each member, the normalised log density of coordinates whose frame is uniform."""
        return self._parted(free)[1]

    def surplus(self, free: Any) -> Any:
        """For each member, the part of the log Jacobian that a result's `lp` leaves out."""
        frame, level = self._parted(free)
        return level + self._log_mass(frame)

    def slope(self, free: np.ndarray) -> np.ndarray:
        """The gradient of `uniform_level`."""
        matrix = self.matrices(free)
        n, (frame, triangle) = matrix.shape[-2], orthonormal.factorise(matrix)
        outward = orthonormal.times(frame, np.linalg.inv(triangle).mT)
        return self._coordinates(SHELL * outward - (n + SHELL) * matrix)

    def pull(self, free: Array) -> Array:
        """Added to the log density, this moves its summits out to R = I, and is zero there."""
        matrix = self.matrices(free)
        return matrix.shape[-2] * _log_volume(orthonormal.factorise(matrix)[1]).sum()

    def unconstrain(self, value: Any) -> Any:
        xp, matrix = value.__array_namespace__(), self._frame(value)
        inside = (orthonormal.departure(matrix) < 2 * MEMBERSHIP_TOLERANCE) & self._holds(matrix)
        frame = orthonormal.factorise(matrix)[0]
        return self._coordinates(xp.where(inside[..., None, None], frame, np.nan))

    def relocate(self, free: Array, value: Array) -> Array:
        return self.carried(self.unconstrain(value), free)

    def carried(self, settled: Any, free: Any) -> Any:
        """Coordinates with the frame of `settled` and the R of `free`."""
        return self._with(settled, orthonormal.factorise(self.matrices(free))[1])

    def scatter(self, value: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self.rescatter(self.unconstrain(value), random)

    def rescatter(self, free: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The same value, with R drawn afresh by Bartlett's decomposition."""
        *batch, n, p = self.matrices(free).shape
        freedom = n + SHELL
        lengths = np.sqrt(random.chisquare(freedom - np.arange(p), (*batch, 1, p)))
        triangle = np.triu(random.normal(size=(*batch, p, p)), 1) + lengths * np.eye(p)
        return self._with(self.settle(free), triangle / math.sqrt(freedom))

    def noise_shape(self, free_shape: Shape) -> Shape:
        n, p = self.sides(free_shape)
        return (*free_shape[: -self.matrix_axes], 2 * n + SHELL, p)

    def draw(self, noise: Array, free_shape: Shape) -> Array:
        """Coordinates of a uniform frame, from standard normal noise of `noise_shape`."""
        n = self.sides(free_shape)[0]
        triangle = orthonormal.factorise(noise[..., n:, :] / math.sqrt(n + SHELL))[1]
        return self._with(self.settle(self._coordinates(noise[..., :n, :])), triangle)

    def settle(self, free: Any) -> Any:
        """The coordinates with R = I, of the same value if they have one."""
        return self._coordinates(orthonormal.factorise(self.matrices(free))[0])

    def start(self, box: np.ndarray) -> np.ndarray:
        return self.settle(box)

    def _parted(self, free: Any) -> tuple[Any, Any]:
        matrix = self.matrices(free)
        n, p = matrix.shape[-2:]
        freedom, (frame, triangle) = n + SHELL, orthonormal.factorise(matrix)
        constant = sum(
            math.lgamma((n - j) / 2) - math.lgamma((freedom - j) / 2) for j in range(p)
        ) + p / 2 * (freedom * math.log(freedom / 2) - n * math.log(math.pi))
        squares = triangle[..., 0, 0] ** 2 if p == 1 else (matrix**2).sum(axis=(-2, -1))
        level = SHELL * _log_volume(triangle) - freedom / 2 * squares + constant
        if (share := self._share(n)) != 0:
            level = free.__array_namespace__().where(self._holds(matrix), level - share, -np.inf)
        return frame, level

    def _with(self, settled: Any, triangle: Any) -> Any:
        return self._coordinates(orthonormal.times(self.matrices(settled), triangle))

    def _coordinates(self, matrix: Any) -> Any:
        return matrix[..., 0] if self.matrix_axes == 1 else matrix

    def _value(self, frame: Any) -> Any:
        return self._coordinates(frame)

    def _frame(self, value: Any) -> Any:
        return self.matrices(value)

    def _log_mass(self, frame: Any) -> Any:
        """The log density of the space's own measure against the uniform law."""
        return 0.0

    def _holds(self, matrix: Any) -> Any:
        """Whether each member lies in the part of the frames that the space takes."""
        return True

    def _share(self, n: int) -> float:
        """The log of that part's share of them all."""
        return 0.0


def _log_volume(triangle: Any) -> Any:
    xp, p = triangle.__array_namespace__(), triangle.shape[-1]
    if p > orthonormal.UNROLLED_COLUMNS:
        return xp.log(xp.diagonal(triangle, axis1=-2, axis2=-1)).sum(axis=-1)
    return xp.log(math.prod(triangle[..., j, j] for j in range(p)))
