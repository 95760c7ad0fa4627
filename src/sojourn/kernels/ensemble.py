"""Ensembles of walkers that propose from one another's positions, and so need no metric.

The moves are the stretch (Goodman and Weare, 2010) and differential evolution (ter Braak, 2006).
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Kernel, Method, Move, pytree, static
from sojourn.kernels.metropolis import acceptance, broken, metropolis_hastings
from sojourn.kernels.randomness import Key, fork, uniform, whole_below
from sojourn.model.density import Density
from sojourn.support.errors import OptionError
from sojourn.support.options import require_whole

MOVES = ("stretch", "differential")
STRETCH = 2.0
"""A stretch is by a factor between 1 / this and this."""
# Differential evolution is several times as efficient, and the stretch copes with curved densities.
STRETCH_SHARE = 0.1
FULL_HOPS = 0.05
"""The share of differences that are taken whole, which can carry a walker to another mode."""


def propose(key: Key, position: Array, partners: Array, stretches: Any) -> tuple[Array, Array]:
    """A candidate and its Hastings correction. `stretches` is the share of stretch moves."""
    count, size = partners.shape
    first = whole_below(key, 0, count)
    partner, other = partners[first], partners[(first + 1 + whole_below(key, 1, count - 1)) % count]
    share = uniform(key, 2)
    factor = ((STRETCH - 1) * share + 1) ** 2 / STRETCH
    # A length that varies keeps the walkers off the lattice that their differences span.
    usual = 2.38 / np.sqrt(2 * size) * (0.5 + share)
    length = jnp.where(uniform(key, 3) < FULL_HOPS, 1 + 1e-3 * (share - 0.5), usual)
    stretch = uniform(key, 4) < stretches
    step = jnp.where(stretch, (factor - 1) * (position - partner), length * (partner - other))
    return position + step, jnp.where(stretch, (size - 1) * jnp.log(factor), 0)


@pytree
class Walkers(Move):
    """The memory is the ensemble, each walker followed by its log density. Each iteration reports
    the next walker in turn. The record is the share of each coordinate's variance that the
    iteration renewed, and then the mean log density."""

    count: int = static()
    stretches: Any
    sweeps: Any

    def record_size(self, size: int) -> int:
        return size + 1

    def memory_size(self, size: int) -> int:
        return self.count * (size + 1)

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        half, before = self.count // 2, memory.reshape(self.count, -1)

        def move_half(
            number: Array, state: tuple[Array, Array, Array]
        ) -> tuple[Array, Array, Array]:
            (walkers, total, nan_at), keys = state, fork(fork(key, 1 + number), jnp.arange(half))
            movers, rest = walkers[:half], walkers[half:]
            candidates, corrections = jax.vmap(propose, (0, 0, None, None))(
                keys, movers[:, :-1], rest[:, :-1], self.stretches
            )
            levels = density.levels(lambda candidate: candidate, candidates)
            chances = acceptance(levels, levels - movers[:, -1] + corrections)
            accepted = uniform(keys, 5) < chances
            moved = jnp.where(accepted[:, None], jnp.column_stack([candidates, levels]), movers)
            faults = broken(candidates, levels)
            nan_at = jnp.where(faults.any(), candidates[faults.argmax()], nan_at)
            return jnp.concatenate([rest, moved]), total + chances.mean(), nan_at

        # The halves are cut at a new place each time, so that any two walkers can be partners.
        halves, cut = 2 * jnp.asarray(self.sweeps).astype(int), whole_below(key, 0, self.count)
        first = jnp.roll(before, cut, 0), jnp.zeros(()), jnp.full_like(point.position, jnp.nan)
        walkers, total, nan_at = lax.fori_loop(0, halves, move_half, first)
        walkers = jnp.roll(walkers, halves * half - cut, 0)
        renewed = ((walkers - before) ** 2).mean(axis=0) / (2 * walkers.var(axis=0))
        record = jnp.append(renewed[:-1], walkers[:, -1].mean())
        info = Info({"acceptance_rate": total / halves, "n_steps": halves * half}, nan_at, record)
        shown = walkers[clock % self.count]
        return Point(shown[:-1], shown[-1], point.gradient), walkers.ravel(), info


class Tuning(NamedTuple):
    """Inside another kernel there is one walker. Its partners are draws kept from warm-up."""

    partners: Any
    stretches: Any
    steps: Any


def transition(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    def from_partners(key: Key, position: Array, _: Array) -> tuple[Array, Array]:
        return propose(key, position, tuning.partners, tuning.stretches)

    return metropolis_hastings(key, point, tuning.steps, density, from_partners)


METHOD = Method(transition)


@dataclass(frozen=True, eq=False)
class Ensemble(Kernel):
    """An affine-invariant ensemble for each chain. It needs no gradient.

    Args:
        walkers: In each chain; at least twice the dimension. By default three times, or 16.
        moves: "stretch", "differential", or both.
    """

    walkers: int | None = None
    _: KW_ONLY
    moves: str | Sequence[str] = MOVES

    def __post_init__(self) -> None:
        require_whole("walkers", self.walkers, least=4)
        if not self._names or not self._names <= set(MOVES):
            raise OptionError(f"moves must be one or both of {MOVES}; got {self.moves!r}.")

    @property
    def _names(self) -> set[str]:
        return set(
            map(str, self.moves if isinstance(self.moves, list | tuple | set) else [self.moves])
        )

    @property
    def stretches(self) -> float:
        return STRETCH_SHARE if len(self._names) == 2 else float("stretch" in self._names)
