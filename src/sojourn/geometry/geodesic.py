"""The exact geodesic flow of spheres and frames, in the metric of the space around them.

Arrays here have axes (row, column, member), so that a batch of small frames vectorises.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.curved import Patch
from sojourn.spaces import orthonormal
from sojourn.spaces.curved import Orthant

# Taylor's series of this degree is exact to rounding for a matrix of this norm.
DEGREE, SMALL_NORM = 12, 0.25
MOST_SQUARINGS = 40
"""Only a diverging momentum needs more, and its step is rejected whatever it gives."""
WRITTEN_OUT = 6
"""The longest sum that is written out term by term."""
TINY = np.finfo(float).tiny


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Geodesic:
    """The state is each member's frame X, and the triangle R of its coordinates X R."""

    scale: Any
    """For each member."""
    patch: Patch = field(metadata={"static": True})

    def enter(self, position: Array) -> tuple[Array, Array]:
        frame, triangle = orthonormal.factorise(position.reshape(-1, *self._sides))
        return jnp.moveaxis(frame, 0, -1), jnp.moveaxis(triangle, 0, -1)

    def position(self, state: tuple[Array, Array]) -> Array:
        return self.outward(_product(*state))

    def _inward(self, vector: Array) -> Array:
        return jnp.moveaxis(vector.reshape(-1, *self._sides), 0, -1)

    def outward(self, vector: Array) -> Array:
        return jnp.moveaxis(vector.reshape(*self._sides, -1), -1, 0).ravel()

    def tangent(self, state: tuple[Array, Array], vector: Array) -> Array:
        return _tangent(state[0], self._inward(vector)).ravel()

    def force(self, state: tuple[Array, Array], gradient: Array) -> tuple[Array, float]:
        along = _product(_kept(self._inward(gradient)), _transposed(state[1]))
        return (self.scale * _tangent(state[0], along)).ravel(), 0.0

    def drift(
        self, state: tuple[Array, Array], momentum: Array, time: Array
    ) -> tuple[tuple[Array, Array], Array, None]:
        (frame, triangle), velocity = state, _kept(momentum.reshape(state[0].shape))
        flow = great_circle if frame.shape[1] == 1 else frame_geodesic
        frame, velocity = _kept(flow(frame, velocity, time * self.scale))
        # Rounding would add up over a trajectory, so both are put back: the frame by Newton's step.
        gram = _kept(_product(_transposed(frame), frame))
        frame = _kept(_product(frame, 1.5 * _identity(gram) - gram / 2))
        velocity = _tangent(frame, velocity)
        if isinstance(self.patch.space, Orthant):  # the other orthants are its mirror images
            frame, velocity = abs(frame), jnp.where(frame < 0, -velocity, velocity)
        return (frame, triangle), velocity.ravel(), None

    @property
    def _sides(self) -> tuple[int, int]:
        return self.patch.space.sides(self.patch.free_shape)


def great_circle(point: Array, velocity: Array, time: Array) -> tuple[Array, Array]:
    speed = _kept(jnp.sqrt(_product(_transposed(velocity), velocity) + TINY))
    cosine, sine = _kept(_cosine_and_sine(speed * time))
    return point * cosine + velocity * (sine / speed), velocity * cosine - point * (sine * speed)


def frame_geodesic(frame: Array, velocity: Array, time: Array) -> tuple[Array, Array]:
    """[X V] exp(t [[A, -S], [I, A]]) diag(exp(-t A)), with A = X'V and S = V'V (Edelman, Arias
    and Smith, 1998). At unit speed the four blocks are of one size, and the norm is at most 2 t."""
    n, p, _ = frame.shape
    speed = jnp.sqrt((velocity**2).sum(axis=(0, 1)) + TINY)
    heading, angle = _kept((velocity / speed, time * speed))
    spin, norm = _kept(_product(_transposed(frame), heading)), 2 * abs(angle).max()
    if n == p:  # V = X A, and the flow is X exp(t A)
        turn = _exponential(angle * spin, norm / 2)
        return _product(frame, turn), _product(velocity, turn)
    upper = jnp.hstack([spin, -_product(_transposed(heading), heading)])
    lower = jnp.hstack([jnp.broadcast_to(_identity(spin), spin.shape), spin])
    forward = _exponential(angle * jnp.vstack([upper, lower]), norm)
    back, both = _exponential(-angle * spin, norm / 2), _kept(jnp.hstack([frame, heading]))
    onto = _kept((_product(forward[:, :p], back), speed * _product(forward[:, p:], back)))
    return _product(both, onto[0]), _product(both, onto[1])


def _exponential(matrices: Array, norm: Array) -> Array:
    """By scaling and squaring. JAX's own solves a system, which costs more than all of this."""
    squarings = jnp.clip(jnp.nan_to_num(jnp.ceil(jnp.log2(norm / SMALL_NORM))), 0, MOST_SQUARINGS)
    small, identity = matrices / 2**squarings, _identity(matrices)

    def horner(done: Array, total: Array) -> Array:
        return identity + _product(small, total) * (1 / (DEGREE - done))

    series = lax.fori_loop(1, DEGREE, horner, identity + small / DEGREE)
    return lax.fori_loop(0, squarings.astype(int), lambda _, power: _product(power, power), series)


def _cosine_and_sine(angle: Array) -> tuple[Array, Array]:
    """By series on [-pi / 2, pi / 2], which vectorise as the library's functions do not."""
    halves = jnp.round(angle / math.pi)
    rest, sign = angle - halves * math.pi, 1 - 2 * abs(halves - 2 * jnp.round(halves / 2))
    even, odd = (
        jnp.polyval(
            np.array([(-1) ** k / math.factorial(2 * k + j) for k in range(11, -1, -1)]),
            rest**2,
            unroll=12,
        )
        for j in (0, 1)
    )
    return sign * even, sign * rest * odd


def _tangent(frame: Array, vector: Array) -> Array:
    overlap = _kept(_product(_transposed(frame), vector))
    return vector - _product(frame, (overlap + _transposed(overlap)) / 2)


def _product(left: Array, right: Array) -> Array:
    terms = left.shape[1]
    if left.shape[2] == 1 and terms > 1:
        return (left[..., 0] @ right[..., 0])[..., None]
    if terms > WRITTEN_OUT:
        return (left[:, :, None] * right).sum(axis=1)
    first, *others = (left[:, k, None] * right[k] for k in range(terms))
    return sum(others, first)


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def _identity(matrices: Array) -> np.ndarray:
    return np.eye(len(matrices))[..., None]


def _kept(arrays: Any) -> Any:
    """Worked out once. Left to itself, XLA would work them out again inside every use."""
    return lax.optimization_barrier(arrays)
