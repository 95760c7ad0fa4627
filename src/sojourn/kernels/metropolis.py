"""Random-walk Metropolis, and the accept step that every proposal goes through."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.geometry.metric import BlockFactor, MatrixFactor
from sojourn.kernels.base import Info, Kernel, Method, choose
from sojourn.kernels.randomness import Key, fork, normal, uniform
from sojourn.model.density import Density
from sojourn.support.options import require_whole

Proposal = Callable[[Key, Array, Array], tuple[Array, Array | float]]
"""From a key, a position and the step's number: a candidate, and log q(back) - log q(forth)."""


def broken(candidate: Array, level: Array) -> Array:
    """Whether the density is NaN or infinite. A candidate that is not finite is merely outside."""
    return ~(level < jnp.inf) & jnp.isfinite(candidate).all(axis=-1)


def acceptance(level: Array, log_ratio: Array) -> Array:
    possible = jnp.isfinite(level) & ~jnp.isnan(log_ratio)
    return jnp.where(possible, jnp.exp(jnp.minimum(log_ratio, 0)), 0)


def metropolis_hastings(
    key: Key, point: Point, steps: Any, density: Density, propose: Proposal
) -> tuple[Point, Info]:
    def step(number: Array, state: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        (point, total, nan_at), own = state, fork(key, number)
        candidate, correction = propose(fork(own, 0), point.position, number)
        level = density.level(candidate)
        chance = acceptance(level, level - point.log_density + correction)
        new = Point(candidate, level, point.gradient)
        faulty = broken(candidate, level) | (jnp.isfinite(level) & jnp.isnan(correction))
        nan_at = jnp.where(faulty, candidate, nan_at)
        return choose(uniform(own, 1) < chance, new, point), total + chance, nan_at

    first = point, jnp.zeros(()), jnp.full_like(point.position, jnp.nan)
    point, total, nan_at = lax.fori_loop(0, jnp.asarray(steps).astype(int), step, first)
    return point, Info({"acceptance_rate": total / jnp.maximum(steps, 1), "n_steps": steps}, nan_at)


class Tuning(NamedTuple):
    factor: MatrixFactor | BlockFactor
    step_size: Any
    steps: Any


def transition(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    def propose(key: Key, position: Array, _: Array) -> tuple[Array, float]:
        return position + tuning.step_size * tuning.factor.times(normal(key, position.size)), 0.0

    return metropolis_hastings(key, point, tuning.steps, density, propose)


METHOD = Method(transition)


@dataclass(frozen=True, eq=False)
class Metropolis(Kernel):
    """Random-walk Metropolis with normal steps. It needs no gradient.

    Args:
        scale: The sd of a step in unconstrained coordinates: a number, or one for each coordinate;
            or a covariance matrix. By default a covariance is learned in warm-up, and discrete
            parameters get their own moves.
        steps: Proposals for each draw. By default one if `scale` is given, and otherwise enough
            for the draws to be loosely correlated.
    """

    scale: Any = None
    _: KW_ONLY
    steps: int | None = None

    def __post_init__(self) -> None:
        require_whole("steps", self.steps)
