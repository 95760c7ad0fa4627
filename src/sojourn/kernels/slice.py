"""Slice sampling with stepping out and shrinkage (Neal, 2003), along the axes of a metric."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Kernel, Method, choose
from sojourn.kernels.metropolis import Tuning, broken
from sojourn.kernels.randomness import Key, fork, uniform
from sojourn.model.density import Density

MOST_WIDTHS = 200
"""The longest interval, in steps. It bounds the time spent far out in a heavy tail."""
MOST_SHRINKS = 200
"""More than the interval needs to shrink to the point itself, which then stays."""
LEFT, RIGHT, SHRINKING, DONE = range(4)


class _Search(NamedTuple):
    """The density is called in one place, so the three loops of the paper are phases of one."""

    phase: Any
    ends: Array
    allowed: Array
    """The steps that each end may still take."""
    point: Point
    nan_at: Array
    counts: Array
    """Evaluations, steps outward and shrinkings."""


def along(key: Key, point: Point, direction: Array, density: Density, nan_at: Array) -> _Search:
    threshold = point.log_density + jnp.log(uniform(key, 0))
    leftward = jnp.floor(MOST_WIDTHS * uniform(key, 1))

    def probe(search: _Search) -> _Search:
        (left, right), phase = search.ends, search.phase
        between = left + (right - left) * uniform(fork(key, 3), search.counts[2])
        offset = jnp.where(phase == LEFT, left, jnp.where(phase == RIGHT, right, between))
        # Chains in lockstep go on together, and a black box is not called at NaN.
        candidate = point.position + jnp.where(phase == DONE, jnp.nan, offset) * direction
        level = density.level(candidate)
        inside = (level > threshold) & (level < jnp.inf)
        stepping = (phase == jnp.arange(2)) & inside & (search.allowed > 0)
        shrinks = (phase == SHRINKING) & ~inside & (search.counts[2] < MOST_SHRINKS)
        side = jnp.array([offset < 0, offset >= 0])
        return _Search(
            phase + ~(stepping.any() | shrinks),
            jnp.where(shrinks & side, offset, search.ends + stepping * jnp.array([-1, 1])),
            search.allowed - stepping,
            choose((phase == SHRINKING) & inside, Point(candidate, level, point.gradient), point),
            jnp.where(broken(candidate, level), candidate, search.nan_at),
            search.counts + jnp.array([True, stepping.any(), shrinks]),
        )

    ends = jnp.array([0, 1]) - uniform(key, 2)
    allowed = jnp.array([leftward, MOST_WIDTHS - 1 - leftward])
    first = _Search(jnp.array(LEFT), ends, allowed, point, nan_at, jnp.zeros(3, int))
    return lax.while_loop(lambda search: search.phase < DONE, probe, first)


def transition(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    """`steps` sweeps over the axes. The best width has about as many steps outward as shrinkings
    (Karamanis and Beutler, 2021), so their share stands in for an acceptance rate."""
    size = point.position.size

    def update(number: Array, state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        point, nan_at, counts = state
        direction = tuning.factor.times(tuning.step_size * (jnp.arange(size) == number % size))
        search = along(fork(key, number), point, direction, density, nan_at)
        return search.point, search.nan_at, counts + search.counts

    first = point, jnp.full(size, jnp.nan), jnp.zeros(3, int)
    updates = size * jnp.asarray(tuning.steps).astype(int)
    point, nan_at, (evaluations, outward, inward) = lax.fori_loop(0, updates, update, first)
    share = (outward + 0.5) / (outward + inward + 1)
    return point, Info({"acceptance_rate": share, "n_steps": evaluations}, nan_at)


METHOD = Method(transition)


@dataclass(frozen=True, eq=False)
class Slice(Kernel):
    """Slice sampling along the axes of a covariance learned in warm-up. It needs no gradient."""
