"""The exact geodesic flow of spheres and frames, in the metric of the space around them."""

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


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Geodesic:
    """The state is each member's frame X, and the triangle R of its coordinates X R."""

    scale: Any
    """For each member, with two further axes of length one."""
    patch: Patch = field(metadata={"static": True})

    def enter(self, position: Array) -> tuple[Array, Array]:
        return orthonormal.factorise(self._matrices(position))

    def position(self, state: tuple[Array, Array]) -> Array:
        return orthonormal.times(*state).ravel()

    def tangent(self, state: tuple[Array, Array], vector: Array) -> Array:
        return orthonormal.tangent(state[0], self._matrices(vector)).ravel()

    def force(self, state: tuple[Array, Array], gradient: Array) -> tuple[Array, float]:
        along = orthonormal.times(self._matrices(gradient), state[1].mT)
        return (self.scale * orthonormal.tangent(state[0], along)).ravel(), 0.0

    def drift(
        self, state: tuple[Array, Array], momentum: Array, time: Array
    ) -> tuple[tuple[Array, Array], Array, None]:
        (frame, triangle), velocity = state, self._matrices(momentum)
        flow = great_circle if frame.shape[-1] == 1 else frame_geodesic
        frame, velocity = flow(frame, velocity, time * self.scale)
        # Rounding would add up over a trajectory, so both are put back.
        frame = orthonormal.factorise(frame)[0]
        velocity = orthonormal.tangent(frame, velocity)
        if isinstance(self.patch.space, Orthant):  # the other orthants are its mirror images
            frame, velocity = abs(frame), jnp.where(frame < 0, -velocity, velocity)
        return (frame, triangle), velocity.ravel(), None

    def _matrices(self, vector: Array) -> Array:
        return vector.reshape(-1, *self.patch.space.sides(self.patch.free_shape))


def great_circle(point: Array, velocity: Array, time: Array) -> tuple[Array, Array]:
    speed = jnp.sqrt(orthonormal.inner(velocity, velocity) + np.finfo(float).tiny)
    cosine, sine = jnp.cos(speed * time), jnp.sin(speed * time)
    return point * cosine + velocity * (sine / speed), velocity * cosine - point * (sine * speed)


def frame_geodesic(frame: Array, velocity: Array, time: Array) -> tuple[Array, Array]:
    """[X V] exp(t [[A, -S], [I, A]]) diag(exp(-t A)), with A = X'V and S = V'V (Edelman, Arias
    and Smith, 1998). At unit speed the four blocks are of one size, and the norm is at most 2 t."""
    p = frame.shape[-1]
    speed = jnp.sqrt((velocity**2).sum(axis=(1, 2), keepdims=True) + np.finfo(float).tiny)
    heading, angle = velocity / speed, time * speed
    spin, bend = frame.mT @ heading, heading.mT @ heading
    generator = jnp.block([[spin, -bend], [jnp.broadcast_to(np.eye(p), spin.shape), spin]])
    norm = 2 * abs(angle).max()
    forward, back = _exponential(angle * generator, norm), _exponential(-angle * spin, norm)
    both = jnp.concatenate([frame, heading], axis=-1)
    return both @ (forward[..., :p] @ back), speed * (both @ (forward[..., p:] @ back))


def _exponential(matrices: Array, norm: Array) -> Array:
    """By scaling and squaring. JAX's own solves a system, which costs more than all of this."""
    squarings = jnp.clip(jnp.nan_to_num(jnp.ceil(jnp.log2(norm / SMALL_NORM))), 0, MOST_SQUARINGS)
    small, identity = matrices / 2**squarings, np.eye(matrices.shape[-1])
    series = lax.fori_loop(
        1, DEGREE, lambda k, total: identity + small @ total / (DEGREE - k), identity + small / DEGREE
    )
    return lax.fori_loop(0, squarings.astype(int), lambda _, power: power @ power, series)
