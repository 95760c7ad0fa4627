"""A quasi-Newton climb from a random point towards the typical set."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.base import Density, Point, evaluate
from sojourn.kernels.base import choose

MEMORY = 8
"""Steps that L-BFGS remembers."""
PATIENCE = 15
"""Steps without a better score after which the climb ends."""
SUFFICIENT_RISE = 1e-4
FORGETTING = 0.7
# The volume's estimate lags behind a narrowing funnel, so it counts half as much again.
VOLUME_WEIGHT = 1.5
# A rise below this share of the log density is lost in rounding.
ROUNDING = 1e-13


class Summit(NamedTuple):
    """The best point of a climb."""

    point: Point
    variance: Any
    """A diagonal estimate of the inverse curvature there."""
    score: Any


class _Search(NamedTuple):
    point: Point
    direction: Array
    length: Array
    variance: Array
    squares: Array
    """Running sums of the squared steps and of the squared changes in the gradient."""
    pairs: Array
    """The remembered steps and changes, scaled so that each pair's inner product is one."""
    steps: Array
    summit: Summit
    summit_step: Array
    evaluations: Array
    done: Array


def climb(
    density: Density, position: Array, free: Array, budget: Array, margin: Array
) -> tuple[Summit, Array]:
    """L-BFGS over the coordinates that are `free`; returns the evaluations that it spent too.

    A hierarchical model's mode lies deep in a funnel's neck, far from its mass. So, as in
    Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022), points are scored by density times
    volume. A later point must win by `margin`. Half the dimension, a draw's usual distance below
    the mode, leaves the chains as dispersed as draws are.
    """
    size = position.size

    def try_step(search: _Search) -> _Search:
        old, first = search.point, search.evaluations == 0
        step = search.length * search.direction
        new = evaluate(density, old.position + step)
        finite = jnp.isfinite(new.log_density + (0 * new.gradient).sum())
        slope = old.gradient @ step
        rose = finite & (new.log_density - old.log_density >= SUFFICIENT_RISE * slope)
        point = choose(rose | first, new, old)

        change = (old.gradient - new.gradient) * free
        curvature = step @ change
        curved = rose & ~first & (curvature > ROUNDING * slope)
        pair = jnp.stack([step, change]) * lax.rsqrt(curvature)
        slot, steps = search.steps % MEMORY, search.steps + curved
        pairs = search.pairs.at[slot].set(jnp.where(curved, pair, search.pairs[slot]))
        squares = jnp.where(curved, FORGETTING * search.squares + pair**2, search.squares)
        # Each coordinate's own secant estimate, then one factor for all to fit the latest step.
        variance = jnp.where(squares.min(0) > 0, jnp.sqrt(squares[0] / squares[1]), search.variance)
        variance = jnp.where(curved, variance / (pair[1] @ (variance * pair[1])), search.variance)
        variance = jnp.where(first, 1 / jnp.maximum(jnp.abs(new.gradient), 1), variance)

        direction = _newton(point.gradient * free, variance, pairs, steps)
        length = jnp.where(curved, 1.0, search.length * jnp.where(rose, 4.0, 0.25))
        length = jnp.where(first, lax.rsqrt(1 + point.gradient @ direction), length)

        score = point.log_density + VOLUME_WEIGHT * (free @ jnp.log(variance)) / 2
        better = first | (curved & (score > search.summit.score + margin))
        summit = Summit(point, variance, jnp.where(first, -jnp.inf, score))
        summit, summit_step = choose(better, (summit, steps), (search.summit, search.summit_step))
        stalled = ~first & ~(slope > ROUNDING * jnp.abs(old.log_density) * (curved | ~rose))
        done = (steps - summit_step > PATIENCE) | stalled | (first & ~finite)
        return _Search(
            point, direction, length, variance, squares, pairs, steps,
            summit, summit_step, search.evaluations + 1, done,
        )  # fmt: skip

    zeros, count = jnp.zeros(size), jnp.zeros((), int)
    point = Point(position, jnp.array(-jnp.inf), zeros)
    search = _Search(
        point, zeros, jnp.ones(()), zeros + 1, jnp.zeros((2, size)), jnp.zeros((MEMORY, 2, size)),
        count, Summit(point, zeros, point.log_density), count, count, jnp.array(False),
    )  # fmt: skip
    search = lax.while_loop(lambda s: ~s.done & (s.evaluations < budget), try_step, search)
    return search.summit, search.evaluations


def _newton(gradient: Array, variance: Array, pairs: Array, steps: Array) -> Array:
    """The two-loop recursion (Nocedal, 1980). An empty slot holds zeros, and has no effect."""

    def backward(vector: Array, age: Array) -> tuple[Array, Array]:
        step, change = pairs[(steps - 1 - age) % MEMORY]
        weight = step @ vector
        return vector - weight * change, weight

    def forward(vector: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        age, weight = item
        step, change = pairs[(steps - 1 - age) % MEMORY]
        return vector + (weight - change @ vector) * step, None

    ages = jnp.arange(MEMORY)
    vector, weights = lax.scan(backward, gradient, ages)
    return lax.scan(forward, variance * vector, (ages, weights), reverse=True)[0]
