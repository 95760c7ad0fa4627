"""What every kernel provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.geometry.base import Point, evaluate
from sojourn.kernels.randomness import Key
from sojourn.kernels.step_size import StepRule
from sojourn.model.density import Density

T = TypeVar("T")
NOTHING = np.zeros(0)


class Kernel:
    """The user's choice of a kernel, with whatever of its tuning they have fixed."""


class Info(NamedTuple):
    """What one transition reports."""

    stats: dict[str, Array]
    """Scalars, under ArviZ's names where it has one."""
    nan_at: Array
    """A position at which the density was NaN; all NaN if none was met."""
    record: Any = NOTHING
    """A vector of whatever else its warm-up learns from."""


Transition = Callable[[Key, Point, Any, Density], tuple[Point, Info]]
"""Leaves `density` invariant for any fixed tuning. The density may differ from call to call."""


class Stat(NamedTuple):
    type: type
    over_repeats: str
    """How the values of several transitions make one draw's: "max", "sum", "mean" or "last"."""


COMMON_STATS = {
    "lp": Stat(float, "last"),
    "acceptance_rate": Stat(float, "mean"),
    "n_steps": Stat(int, "sum"),
    "met_nan": Stat(bool, "max"),
}


def static(**options: Any) -> Any:
    """A field of a pytree that is compiled in, where the others are arguments."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    return jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


class Move:
    """A kernel with its tuning, as a pytree: what a chain does in one iteration.

    Beside its point, a chain carries `memory`, a vector that is the move's own: a step size that
    is being tuned, the other walkers of an ensemble, or the replicas at other temperatures.
    """

    uses_gradient: ClassVar[bool] = False
    """If false, the move neither reads a point's gradient nor keeps it up to date."""
    kept: ClassVar[int] = 0
    """The numbers at the end of its record that are needed after warm-up too."""

    @property
    def stats(self) -> dict[str, Stat]:
        return COMMON_STATS

    def record_size(self, size: int) -> int:
        return 0

    def memory_size(self, size: int) -> int:
        return 0

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        """`clock` counts the iterations of this stage of the run."""
        raise NotImplementedError

    def row_size(self, size: int) -> int:
        return size + self.record_size(size) + len(self.stats)

    def point(self, density: Density, position: Array, level: Array | None = None) -> Point:
        """What this move needs to know at a position. `level` is the log density, if at hand."""
        if self.uses_gradient:
            return evaluate(density, position)
        return Point(position, density.level(position) if level is None else level, 0 * position)

    def stat_vector(self, point: Point, info: Info) -> Array:
        """`jnp.stack` as one operation: XLA compiles each part of a stack on its own."""
        named = dict(info.stats, lp=point.log_density, met_nan=~jnp.isnan(info.nan_at[0]))
        places, vector = np.arange(len(self.stats)), jnp.zeros(len(self.stats))
        for place, name in enumerate(self.stats):
            vector = jnp.where(places == place, named[name], vector)
        return vector

    def row(self, point: Point, info: Info) -> Array:
        return jnp.concatenate([point.position, info.record, self.stat_vector(point, info)])


class Method(NamedTuple):
    """A transition, and what it needs and reports."""

    transition: Transition
    stats: tuple[tuple[str, Stat], ...] = ()
    """Beyond the common ones."""
    uses_gradient: bool = False
    """If so, the gradient is its record."""
    record_size: int = 0


@pytree
class Single(Move):
    """One transition. With a rule, the memory is its step size."""

    method: Method = static()
    tuning: Any = None
    rule: StepRule | None = None

    @property
    def uses_gradient(self) -> bool:  # type: ignore[override]
        return self.method.uses_gradient

    @property
    def stats(self) -> dict[str, Stat]:
        step = {} if self.rule is None else {"step_size": Stat(float, "last")}
        return COMMON_STATS | step | dict(self.method.stats)

    def record_size(self, size: int) -> int:
        return size if self.uses_gradient else self.method.record_size

    def memory_size(self, size: int) -> int:
        return int(self.rule is not None)

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        tuning = self.tuning if self.rule is None else self.tuning._replace(step_size=memory[0])
        point, info = self.method.transition(key, point, tuning, density)
        if self.rule is not None:
            info = info._replace(stats=dict(info.stats, step_size=memory[0]))
            memory = self.rule.update(memory, info.stats["acceptance_rate"], clock)
        return point, memory, info._replace(record=point.gradient) if self.uses_gradient else info


def shared_stats(moves: Sequence[Move]) -> dict[str, Stat]:
    """The statistics of several moves as one. A step size or an energy is each move's own."""
    every = {name: stat for move in moves for name, stat in move.stats.items()}
    return {name: stat for name, stat in every.items() if name == "lp" or stat[1] != "last"}


def merged(infos: Sequence[Info], stats: Mapping[str, Stat] = COMMON_STATS) -> Info:
    """What transitions in a row report together."""
    named = {}
    for name, stat in stats.items():
        if values := [1.0 * info.stats[name] for info in infos if name in info.stats]:
            total = values[0]
            for value in values[1:]:
                total = jnp.maximum(total, value) if stat[1] == "max" else total + value
            named[name] = total / len(values) if stat[1] == "mean" else total
    nan_at = infos[0].nan_at
    for info in infos[1:]:
        nan_at = jnp.where(jnp.isnan(info.nan_at[0]), nan_at, info.nan_at)
    return Info(named, nan_at)


def stacked(moves: Sequence[T]) -> T:
    """Moves of one structure as one, with a leading axis over them."""

    def stack(*leaves: Any) -> np.ndarray:
        return np.stack(leaves) if np.ndim(leaves[0]) else np.array(leaves, float)

    return jax.tree.map(stack, *moves)


def choose(condition: Array, chosen: T, otherwise: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
