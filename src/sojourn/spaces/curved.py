"""Angles, unit vectors, orthonormal frames and rotations."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.spaces import orthonormal
from sojourn.spaces.base import Shape, ShapeLike, Size
from sojourn.spaces.frames import Frames


class Sphere(Frames):
    """Unit vectors of length `n`."""

    requirement = "on the sphere: a vector of length one"
    family, matrix_axes = "sphere", 1

    def __init__(self, n: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (n,))


class Circle(Frames):
    """Angles in [-pi, pi), against length. With a shape it is a torus.

    The coordinates are points of the plane, so no kernel meets the cut at pi.
    """

    requirement = "a finite angle, in radians"
    family, matrix_axes = "circle", 1

    def __init__(self, shape: ShapeLike = ()) -> None:
        super().__init__(shape)

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape, 2)

    def _value(self, frame: Any) -> Any:
        angle = jnp.arctan2(frame[..., 1, 0], frame[..., 0, 0])
        return jnp.where(angle < math.pi, angle, angle - 2 * math.pi)

    def _frame(self, value: Any) -> Any:
        xp = value.__array_namespace__()
        return xp.stack([xp.cos(value), xp.sin(value)], axis=-1)[..., None]

    def _log_mass(self, frame: Any) -> float:
        return math.log(2 * math.pi)


class Stiefel(Frames):
    """`n` x `p` matrices with orthonormal columns. Square ones have either determinant."""

    requirement = "on the Stiefel manifold: a matrix with orthonormal columns"

    def __init__(self, n: Size, p: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (n, p))
        if not any(isinstance(size, str) for size in self.event):
            self.free_shape(self.event)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        batch = f", shape={self.batch}" if self.batch else ""
        return f"Stiefel({self.event[0]!r}, {self.event[1]!r}{batch})"


class Rotation(Frames):
    """`n` x `n` orthogonal matrices of determinant one, against the Haar law."""

    requirement = "a rotation: a matrix with orthonormal columns and determinant +1"
    family = "rotation"

    def __init__(self, n: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (n, n))

    def is_split(self, free_shape: Shape) -> bool:
        return False

    def settle(self, free: Any) -> Any:
        frame = super().settle(free)
        last = np.arange(free.shape[-1]) == free.shape[-1] - 1
        mirrored = last & ~self._holds(frame)[..., None, None]
        return free.__array_namespace__().where(mirrored, -frame, frame)

    def _holds(self, matrix: Any) -> Any:
        plain = lax.stop_gradient(matrix) if isinstance(matrix, Array) else matrix
        return orthonormal.determinant(plain) > 0

    def _share(self, n: int) -> float:
        return -math.log(2)


class Orthant(Sphere):
    """A simplex by way of the sphere: its shares are the squares of a positive unit vector."""

    requirement = "positive and sum to one"
    family = "simplex"

    def is_split(self, free_shape: Shape) -> bool:
        return False

    def settle(self, free: Any) -> Any:
        return abs(super().settle(free))

    def surplus(self, free: Any) -> Any:
        """All but the Jacobian of log-ratios, so that `lp` is the same by either way."""
        frame, k = self._parted(free)[0], free.shape[-1]
        return super().surplus(free) - 2 * _log_product(frame) - math.log(k) / 2

    def _value(self, frame: Any) -> Any:
        return frame[..., 0] ** 2

    def _frame(self, value: Any) -> Any:
        return value.__array_namespace__().sqrt(value)[..., None]

    def _log_mass(self, frame: Any) -> Any:
        k = frame.shape[-2]
        return _log_product(frame) + k / 2 * math.log(math.pi) - math.lgamma(k / 2)

    def _holds(self, matrix: Any) -> Any:
        return (matrix > 0).all(axis=(-2, -1))

    def _share(self, n: int) -> float:
        return -n * math.log(2)


def _log_product(frame: Any) -> Any:
    return frame.__array_namespace__().log(abs(frame)).sum(axis=(-2, -1))
