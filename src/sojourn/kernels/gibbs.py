"""Gibbs sampling: blocks of parameters in turn, each by a kernel of its own, given the rest."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Kernel, Move, Stat, merged, pytree, shared_stats, static
from sojourn.kernels.randomness import Key, fork
from sojourn.model.density import Density, Spans, extent
from sojourn.support.errors import OptionError


@pytree
class Sweep(Move):
    """Its memory is the blocks' memories in turn, and its record their whole rows."""

    spans: tuple[Spans, ...] = static()
    moves: tuple[Move, ...]

    @property
    def stats(self) -> dict[str, Stat]:
        return shared_stats(self.moves)

    def record_size(self, size: int) -> int:
        return sum(m.row_size(extent(s)) for m, s in zip(self.moves, self.spans, strict=True))

    def memory_size(self, size: int) -> int:
        return sum(m.memory_size(extent(s)) for m, s in zip(self.moves, self.spans, strict=True))

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        position, level, _ = point
        memories, infos, rows = [], [], []
        for number, (move, spans) in enumerate(zip(self.moves, self.spans, strict=True)):
            own_memory, memory = jnp.split(memory, [move.memory_size(extent(spans))])
            given = density.given(position, spans)
            own = move.point(given, given.own(position), level)
            own, own_memory, info = move(fork(key, number), own, own_memory, given, clock)
            position, level = given.whole(own.position), own.log_density
            stats = dict(info.stats, n_steps=info.stats["n_steps"] + move.uses_gradient)
            nan_at = jnp.where(jnp.isnan(info.nan_at[0]), jnp.nan, given.whole(info.nan_at))
            infos.append(Info(stats, nan_at))
            memories.append(own_memory)
            rows.append(move.row(own, info))
        info = merged(infos, self.stats)._replace(record=jnp.concatenate(rows))
        return Point(position, level, point.gradient), jnp.concatenate(memories), info


@dataclass(frozen=True, eq=False)
class Gibbs(Kernel):
    """Updates blocks of parameters in turn. Each block is tuned on its own in warm-up.

    Args:
        blocks: A kernel or a `Conditional` for each name, or tuple of names. A block whose kernel
            is `None`, and the parameters that are left out, get the default for their spaces.
    """

    blocks: Mapping[str | tuple[str, ...], Kernel | None]

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, Mapping) or not self.blocks:
            raise OptionError(
                "Gibbs takes a dict, such as {'a': sj.NUTS(), ('b', 'c'): sj.Slice()}."
            )
        for names, kernel in self.blocks.items():
            require_kernel(f"The kernel of {names!r}", kernel)


def require_kernel(what: str, kernel: object) -> None:
    if not (kernel is None or isinstance(kernel, Kernel)):
        advice = " Wrap a function in sj.Conditional or sj.MetropolisHastings."
        plain = callable(kernel) and not isinstance(kernel, type)
        raise OptionError(
            f"{what} must be an instance such as sj.NUTS(); got {kernel!r}.{advice * plain}"
        )
