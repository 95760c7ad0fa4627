"""The points at which a smooth function is zero."""

import copy
import inspect
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from sojourn.spaces.base import MEMBERSHIP_TOLERANCE, ShapeLike, Space
from sojourn.support.errors import ModelError

# Newton's method doubles its digits at each turn, so after a change this small it is at rounding.
CONVERGED, ROUNDING, MOST_TURNS = 1e-8, 1e-13, 12
DEPENDENT = 1e-8
"""Unit normals whose least singular value is under this are taken to be linearly dependent."""
# Starts are dispersed by a walk of this many steps, each up to this share of the start's length.
WALK, STRIDE = 40, 0.1
ROWS_A_CALL = 64


class Implicit(Space):
    """Arrays shaped like `start` at which `constraint` is zero, against length, area or volume.

    Args:
        constraint: Takes one such array, and then any data by name. It returns a number or an
            array, is written with `jax.numpy`, and has a Jacobian of full rank on the surface.
        start: A point of the surface. Chains explore the connected part that holds it.
        conditioned: If true, the density is one of the space around the surface, conditioned on
            `constraint` being zero. That weighs each point by 1 / sqrt(det J J').
    """

    requirement = "on the manifold: a point at which the constraint is zero"

    def __init__(
        self,
        constraint: Callable[..., Any],
        start: ArrayLike,
        conditioned: bool = False,
        *,
        shape: ShapeLike = (),
    ) -> None:
        if not callable(constraint):
            raise ModelError("Implicit takes the constraint first, as a function, and then start.")
        try:
            self.origin = np.array(start, dtype=float)
        except (TypeError, ValueError):
            raise ModelError(f"The start of an Implicit must be numbers; got {start!r}.") from None
        super().__init__(shape, self.origin.shape)
        self.constraint, self.conditioned = constraint, bool(conditioned)
        self.key: Hashable = None
        self.count = 0
        """Of the constraints on one member, once they have been checked."""
        if len(inspect.signature(constraint).parameters) == 1:
            self.check()

    def bound(self, constraint: Callable[[Array], Any], key: Hashable) -> "Implicit":
        """A copy whose constraint takes the point alone. `key` tells what that computes."""
        space = copy.copy(self)
        space.constraint, space.key = constraint, key
        space.check()
        return space

    def settings(self) -> tuple[Hashable, ...]:
        return self.key, self.conditioned, self.origin.shape, self.origin.tobytes()

    def __repr__(self) -> str:
        name = getattr(self.constraint, "__name__", "constraint")
        return f"Implicit({name}, {self.origin.tolist()}, conditioned={self.conditioned})"

    def residual(self, point: Array) -> Array:
        """The constraint as a vector, at one flattened member."""
        return jnp.asarray(self.constraint(point.reshape(self.origin.shape)), float).ravel()

    def normals(self, point: Array) -> Array:
        return jax.jacrev(self.residual)(point)

    def project(self, point: Array, along: Array, unit: Any) -> tuple[Array, Array]:
        """Newton's way to the surface along the rows of `along`, and whether it got there.

        `unit` is the length, for each coordinate, against which a change counts as small.
        """

        def turn(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            point, turns, _ = state
            change = solve(self.normals(point) @ along.T, self.residual(point)) @ along
            small = (abs(change) <= CONVERGED * unit + ROUNDING * abs(point)).all()
            return point - change, turns + 1, small

        first = point, jnp.zeros((), int), jnp.array(False)
        point, _, arrived = lax.while_loop(lambda s: ~s[2] & (s[1] < MOST_TURNS), turn, first)
        return point, arrived

    def constrain(self, free: Array) -> tuple[Array, Array | float]:
        if not self.conditioned:
            return free, 0.0
        normals = jax.vmap(self.normals)(free.reshape(-1, self.origin.size))
        return free, -jax.vmap(log_volume)(normals).sum()

    def unconstrain(self, value: Any) -> Any:
        points = value.reshape(-1, self.origin.size)
        if isinstance(value, np.ndarray):
            return _by_rows(self._programs[0], points).reshape(value.shape)
        return jax.vmap(self._polished)(points).reshape(value.shape)

    def start(self, box: np.ndarray) -> np.ndarray:
        return _by_rows(self._programs[1], box.reshape(-1, self.origin.size)).reshape(box.shape)

    def normals_at(self, points: np.ndarray) -> np.ndarray:
        """For rows of flattened members."""
        return _by_rows(self._programs[2], points)

    def check(self) -> None:
        """Refuse a start that is off the surface, or at which it has no tangent plane."""
        origin = self.origin.ravel()
        try:
            both = jax.jit(lambda point: (self.residual(point), self.normals(point)))
            residual, normals = map(np.asarray, both(origin))
        except Exception as error:
            raise ModelError(
                f"The constraint of an Implicit must be written with jax.numpy, and take an array "
                f"of shape {self.origin.shape} as start is. It raised {type(error).__name__}: "
                f"{str(error).splitlines()[0] if str(error) else ''}"
            ) from error
        self.count = len(residual)
        if not 0 < len(residual) < len(origin):
            raise ModelError(
                f"An Implicit needs at least one constraint, and fewer than its {len(origin)} "
                f"coordinates; got {len(residual)}. If some repeat others, so that the Jacobian "
                "is rank-deficient, leave them out."
            )
        if not np.isfinite(residual).all() or not np.isfinite(normals).all():
            raise ModelError("The constraint, or its Jacobian, is not finite at start.")
        lengths = np.linalg.norm(normals, axis=1)
        if (abs(residual) > MEMBERSHIP_TOLERANCE * np.maximum(lengths * self._length, 1e-6)).any():
            raise ModelError(
                f"The start of an Implicit is off the manifold: the constraint there is "
                f"{residual[abs(residual).argmax()]:.3g}, and must be zero."
            )
        rank = np.linalg.matrix_rank(normals / np.maximum(lengths, 1e-300)[:, None], DEPENDENT)
        if rank < len(residual):
            raise ModelError(
                f"The constraint is rank-deficient at start: its Jacobian has rank {rank}, and "
                f"needs {len(residual)}. Leave out constraints that repeat others, do not square "
                "one, and start away from any point where the surface pinches."
            )

    @property
    def _length(self) -> float:
        return float(np.linalg.norm(self.origin)) or 1.0

    @cached_property
    def _programs(self) -> list[Callable[[np.ndarray], Array]]:
        return [jax.jit(jax.vmap(f)) for f in (self._polished, self._walked, self.normals)]

    def _polished(self, point: Array) -> Array:
        """The point of the surface that `point` is but for rounding; NaN if it is further off."""
        moved, arrived = self.project(point, self.normals(point), self._length)
        near = abs(moved - point).max() < 2 * MEMBERSHIP_TOLERANCE * (
            self._length + abs(point).max()
        )
        return jnp.where(arrived & near, moved, jnp.nan)

    def _walked(self, heading: Array) -> Array:
        """Where a walk from the start ends. A step that leaves the surface far is halved."""
        stride = STRIDE * self._length * jnp.tanh(abs(heading).max())

        def step(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            point, heading, length = state
            normals = self.normals(point)
            heading = tangent(normals, heading)
            heading /= jnp.linalg.norm(heading)
            moved, arrived = self.project(aim := point + length * heading, normals, self._length)
            kept = arrived & (jnp.linalg.norm(moved - aim) < length / 4)
            longer = jnp.minimum(1.5 * length, stride)
            return jnp.where(kept, moved, point), heading, jnp.where(kept, longer, length / 4)

        return lax.fori_loop(0, WALK, step, (self.origin.ravel(), heading, stride / 100))[0]


def solve(matrix: Array, vector: Array) -> Array:
    return vector / matrix[0] if len(vector) == 1 else jnp.linalg.solve(matrix, vector)


def tangent(normals: Array, vector: Array) -> Array:
    return vector - solve(normals @ normals.T, normals @ vector) @ normals


def log_volume(normals: Array) -> Array:
    """Half the log determinant of their Gram matrix."""
    gram = normals @ normals.T
    return (jnp.log(gram[0, 0]) if len(gram) == 1 else jnp.linalg.slogdet(gram)[1]) / 2


def _by_rows(program: Callable[[np.ndarray], Array], rows: np.ndarray) -> np.ndarray:
    """In calls of one shape, so that there is one compilation."""
    calls = math.ceil(len(rows) / ROWS_A_CALL)
    padded = np.resize(rows, (calls, ROWS_A_CALL, rows.shape[1]))
    return np.concatenate([program(part) for part in padded])[: len(rows)]
