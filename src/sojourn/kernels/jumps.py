"""Proposals that a fitted mixture would always accept. They cross between modes in one step.

A point is put into the units of the component that it belongs to, partly redrawn there (the
preconditioned Crank-Nicolson step for a Student t; Grumitt, Karamanis and Seljak, 2024), and put
back in the units of a component drawn by weight. The Hastings ratio corrects for the mixture.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_softmax, logsumexp

from sojourn.geometry.base import Point
from sojourn.geometry.mixture import Mixture
from sojourn.kernels import metropolis
from sojourn.kernels import slice as slices
from sojourn.kernels.base import (
    Info,
    Method,
    Move,
    Stat,
    choose,
    merged,
    pytree,
    shared_stats,
)
from sojourn.kernels.metropolis import metropolis_hastings
from sojourn.kernels.randomness import Key, fork, gamma, normal, pick, uniform
from sojourn.model.density import Density

WALKS = 0.15
"""The share of plain random-walk steps, which get on where the fitted tails are too light."""


def jump(key: Key, position: Array, mixture: Mixture, renewal: Any) -> tuple[Array, Array]:
    """A candidate and its Hastings correction. With `renewal` 1 it is independent of `position`."""
    levels, size = mixture.levels(position), len(mixture.smooth)
    source, goal = pick(fork(key, 0), levels), pick(fork(key, 1), mixture.log_weights)
    old = mixture.whitened(position)[source]
    # A t is a normal of random variance, and this is that variance given the point.
    variance = (mixture.freedom + old @ old) / 2 / gamma(fork(key, 2), (mixture.freedom + size) / 2)
    new = jnp.sqrt(1 - renewal**2) * old + renewal * jnp.sqrt(variance) * normal(fork(key, 3), size)
    candidate = mixture.placed(position, goal, new, pick(fork(key, 4), mixture.tables[goal]))
    return candidate, logsumexp(levels) - logsumexp(mixture.levels(candidate))


class Tuning(NamedTuple):
    mixture: Mixture
    steps: Any


class GuidedTuning(NamedTuple):
    mixture: Mixture
    step_size: Any
    steps: Any
    slices: metropolis.Tuning
    """For sweeps along the coordinates, which alone can follow a scale that varies."""


def guided(key: Key, point: Point, tuning: GuidedTuning, density: Density) -> tuple[Point, Info]:
    """Within one mode, with the renewal tuned: independent draws if the fit is good, and
    otherwise short steps."""
    mixture, size = tuning.mixture, point.position.size
    metric = jax.tree.map(lambda stack: stack[0], mixture.metrics)
    stride = jnp.minimum(tuning.step_size, 2.38 / np.sqrt(size))

    def propose(key: Key, position: Array, _: Array) -> tuple[Array, Array]:
        walked = position + stride * metric.unwhiten(normal(fork(key, 5), size)), jnp.zeros(())
        return choose(
            uniform(key, 6) < WALKS, walked, jump(key, position, mixture, tuning.step_size)
        )

    point, info = metropolis_hastings(fork(key, 0), point, tuning.steps, density, propose)
    point, sliced = slices.transition(fork(key, 1), point, tuning.slices, density)
    del sliced.stats["acceptance_rate"]
    return point, merged([info, sliced])


def between(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    """Between modes. Half of the jumps renew nothing, which alone works in many dimensions."""

    def propose(key: Key, position: Array, _: Array) -> tuple[Array, Array]:
        return jump(key, position, tuning.mixture, jnp.round(uniform(key, 5)))

    return metropolis_hastings(key, point, tuning.steps, density, propose)


GUIDED, BETWEEN = Method(guided), Method(between)


@pytree
class Modal(Move):
    """Each mode has its own tuning of one kernel, and jumps link them.

    The chain draws a component given its point, and moves under the density times that component's
    share of the mixture there (Pompe, Holmes and Łatuszyński, 2020). That is exact for any fit.
    """

    local: Move
    """Stacked, with a leading axis over the components, as `memories` is."""
    memories: Any
    jumps: Tuning

    @property
    def stats(self) -> dict[str, Stat]:
        return shared_stats([self.local]) | {"mode": Stat(int, "last")}

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        mixture = self.jumps.mixture
        component = pick(fork(key, 0), mixture.smooth_levels(point.position))
        move, own = jax.tree.map(lambda stack: stack[component], (self.local, self.memories))

        def log_share(position: Array) -> Array:
            return log_softmax(mixture.smooth_levels(position))[component]

        near = density.changed(lambda position: density.of_whole(position) + log_share(position))
        point = move.point(near, point.position, point.log_density + log_share(point.position))
        point, _, moved = move(fork(key, 1), point, own, near, clock)
        point = point._replace(log_density=point.log_density - log_share(point.position))
        point, jumped = between(fork(key, 2), point, self.jumps, density)
        info = merged([moved, jumped], shared_stats([move]))
        mode = mixture.levels(point.position).argmax()
        return point, memory, info._replace(stats=dict(info.stats, mode=mode))
