"""The compiled code that runs a chunk of one chain. Data and tuning are its arguments."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.kernels.base import pytree, static
from sojourn.kernels.randomness import fork
from sojourn.model.compiling import native
from sojourn.model.form import Form
from sojourn.model.rows import RowProgram, rows_for

COPIED_NUMBERS = 4096


@pytree
class Packed:
    """A pytree with its scalars gathered into one array, as each array costs time to pass."""

    scalars: Any
    arrays: list[Any]
    tree: Any = static()
    is_scalar: tuple[bool, ...] = static()

    @classmethod
    def of(cls, tree: Any) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        is_scalar = tuple(not getattr(leaf, "ndim", 0) for leaf in leaves)
        scalars = np.array(list(compress(leaves, is_scalar)), dtype=float)
        # Arrays of NumPy's are copied at every call, which only the small ones can afford.
        arrays = [
            leaf if leaf.size < COPIED_NUMBERS else jax.device_put(leaf, jax.devices("cpu")[0])
            for leaf, scalar in zip(leaves, is_scalar, strict=True)
            if not scalar
        ]
        return cls(scalars, arrays, structure, is_scalar)

    def unpack(self) -> Any:
        """The pytree, with every scalar a float."""
        sources = iter(self.arrays), iter(jnp.unstack(self.scalars))
        return jax.tree.unflatten(self.tree, [next(sources[scalar]) for scalar in self.is_scalar])


class _Loop(NamedTuple):
    point: Point
    nan_at: Array
    memory: Array
    stats: Array
    rows: Array
    row: Any
    repeat: Any
    steps: Any


@lru_cache(maxsize=32)
def chunk_program(form: Form, structure: Hashable) -> Callable[..., tuple[Array, Array]]:
    """Advances a chain from iteration `first` until `stop`, a full buffer, or a budget of steps.

    An iteration is `repeats` transitions. Crossing into compiled code costs microseconds for each
    array, so the state and the results each travel as one. `run.state.Chain` lays out the state.
    A black box's program takes all chains in lockstep, so that their points make one batch.
    """
    size = form.layout.size

    def advance(
        arrays: Sequence[Any], settings: Packed, state: Array, chain: Array, counters: Array
    ) -> tuple[Array, Array]:
        move, repeats = settings.unpack()
        density, capacity = form.density(arrays), rows_for(move.row_size(size) // 2)
        origin, first, stop, budget = counters
        chain = lax.bitcast_convert_type(chain, np.uint64)
        rules = np.array([stat.over_repeats for stat in move.stats.values()])

        def unfinished(loop: _Loop) -> Array:
            room = loop.row < jnp.minimum(stop - first, capacity)
            return (loop.repeat > 0) | (room & (loop.steps < budget))

        def transit(loop: _Loop) -> _Loop:
            iteration = first + loop.row
            key = fork(fork(chain, iteration), loop.repeat)
            point, memory, info = move(key, loop.point, loop.memory, density, iteration - origin)
            new = move.stat_vector(point, info)
            old = jnp.where((loop.repeat > 0) & (rules != "last"), loop.stats, 0)
            added = old + new / jnp.where(rules == "mean", repeats, 1)
            stats = jnp.where(rules == "max", jnp.maximum(old, new), added)
            record = jnp.concatenate([point.position, info.record, stats])
            complete = loop.repeat + 1 == repeats
            return _Loop(
                point,
                jnp.where(jnp.isnan(info.nan_at[0]), loop.nan_at, info.nan_at),
                memory,
                stats,
                lax.dynamic_update_index_in_dim(loop.rows, record, loop.row, 0),
                loop.row + complete,
                jnp.where(complete, 0, loop.repeat + 1),
                loop.steps + (1.0 if form.on_host else info.stats["n_steps"]),
            )

        sizes = [size, size, size, move.memory_size(size), 2]
        position, gradient, nan_at, memory, (level, _) = lax.split(state, sizes)
        stats, rows = jnp.zeros(len(rules)), jnp.zeros((capacity, move.row_size(size)))
        loop = _Loop(Point(position, level, gradient), nan_at, memory, stats, rows, 0, 0, 0.0)
        loop = lax.while_loop(unfinished, transit, loop)
        scalars = jnp.where(np.array([True, False]), loop.point.log_density, first + loop.row)
        vectors = loop.point.position, loop.point.gradient, loop.nan_at, loop.memory
        return jnp.concatenate([*vectors, scalars]), loop.rows

    def one(arrays: Any, settings: Packed, state: Array, counters: Array) -> tuple[Array, Array]:
        return advance(arrays, settings, state, counters[4], counters[:4])

    def lockstep(arrays: Any, settings: Packed, state: Array, counters: Array) -> Any:
        each = jax.vmap(advance, (None, None, 0, 0, None))
        return each(arrays, settings, state, counters[4:], counters[:4])

    return native(lockstep if form.on_host else one, form.operations)


def stored_width(form: Form) -> int:
    leaves = [leaf for trace in form.traces for leaf in jax.tree.leaves(trace.results)]
    return form.layout.stored + sum(math.prod(leaf.shape) for leaf in leaves)


@lru_cache(maxsize=32)
def report_program(form: Form) -> RowProgram:
    """All that is stored of a draw: the parameters, then the results of the model's extras.

    With frames, a last number is what their coordinates add to the log density.
    """

    def report(arrays: Sequence[Sequence[Array]], position: Array) -> Array:
        values, *extras = form.quantities(arrays, position)
        leaves = [*values.values(), *jax.tree.leaves(extras)]
        leaves += [form.layout.surplus(position)] if form.layout.frames else []
        return jnp.concatenate([jnp.ravel(leaf) for leaf in leaves], dtype=float)

    return RowProgram(report, stored_width(form) + bool(form.layout.frames), form)
