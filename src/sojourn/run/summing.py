"""Summing a long array of labels out of a model, where its elements are independent given the rest.

The chains then move on a smooth density, and the labels are drawn for each stored point from their
exact conditional laws. Independence is tested at every such draw, against the model's own density.
"""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.kernels.randomness import fork, pick
from sojourn.model.form import Form, known
from sojourn.model.layout import Block, Layout
from sojourn.model.target import Target
from sojourn.model.terms import FEWEST_TOGETHER, element_terms
from sojourn.model.tracing import Bound, Trace
from sojourn.spaces.discrete import FEW_VALUES

TOLERANCE = 1e-9
"""The share of the log density by which the terms may miss it, through rounding."""
Values = Mapping[str, Array]


@dataclass(frozen=True)
class Summed:
    """Stands in for the trace of the density, with the labels summed out."""

    trace: Trace
    full: Layout
    block: Block

    @cached_property
    def key(self) -> Hashable:
        return "summed", self.trace.key, self.full.key, self.block.name

    @cached_property
    def ends(self) -> np.ndarray:
        return self.full.integer_ends[:, self.block.span]

    @property
    def ranks(self) -> np.ndarray:
        return np.arange(np.ptp(self.ends, axis=0).max() + 1)[:, None]

    @property
    def operations(self) -> float:
        return (len(self.ranks) + 1) * (self.trace.operations + 20 * self.block.size)

    @property
    def results(self) -> Any:
        return self.trace.results

    @property
    def obstacle(self) -> str | None:
        return self.trace.obstacle

    def __call__(self, arrays: Sequence[Any], values: Values) -> Array:
        rest, rows = self._table(arrays, values)
        # Row by row, as XLA does not vectorise the exponential of a stack.
        highest = lax.stop_gradient(reduce(jnp.maximum, rows))
        total = sum(jnp.exp(row - highest) for row in rows)
        return rest + (jnp.log(total) + highest).sum()

    def draw(self, arrays: Sequence[Any], values: Values) -> tuple[Array, Array]:
        """Labels for a point, and whether the terms gave their density rightly.

        The point's own digits are the key, so they need no other state.
        """
        digits = [
            lax.bitcast_convert_type(1.0 * value, np.uint64).ravel() for value in values.values()
        ]
        flat = jnp.concatenate(digits)
        rest, rows = self._table(arrays, values)
        table = jnp.stack(rows)
        ranks = pick(fork(flat, np.arange(len(flat))).sum(), table)
        labels = self.ends[0] + ranks
        total = rest + jnp.where(self.ranks == ranks, table, 0).sum()
        level = self._level(arrays, values, labels)
        # An impossible value would make the gradient of the sum NaN.
        finite = (jnp.isfinite(table) | (self.ends[0] + self.ranks > self.ends[1])).all()
        return labels, finite & (abs(total - level) < TOLERANCE * (1 + abs(rest) + abs(level)))

    def whole(self, values: Values, labels: Array) -> dict[str, Array]:
        every = {**values, self.block.name: labels.astype(int).reshape(self.block.shape)}
        return {block.name: every[block.name] for block in self.full.blocks}

    def _level(self, arrays: Sequence[Any], values: Values, labels: Any) -> Array:
        return jnp.asarray(self.trace(arrays, self.whole(values, labels)), float)

    def _table(self, arrays: Sequence[Any], values: Values) -> tuple[Array, list[Array]]:
        """The log density without the labels' terms, and each one's term at each value."""
        terms = element_terms(lambda labels: self._level(arrays, values, labels), self.block.shape)
        low, high = self.ends
        each = np.minimum(low + self.ranks, high)
        rests, rows = zip(*(terms(row if np.ptp(row) else row[0]) for row in each), strict=True)
        outside = np.where(low + self.ranks <= high, 0, -np.inf)
        return rests[0], [row + o if o.any() else row for row, o in zip(rows, outside, strict=True)]


@dataclass(frozen=True)
class Relabelled:
    """Stands in for the trace of what is stored: the labels, or else an extra that may use them.

    The labels are NaN at a point where they prove not to be independent.
    """

    summed: Summed
    count: int
    """Of its arrays, those that are the density's. They come first."""
    trace: Trace | None

    @property
    def key(self) -> Hashable:
        return self.summed.key, self.trace and self.trace.key

    @property
    def operations(self) -> float:
        return self.trace.operations if self.trace else self.summed.operations

    @property
    def results(self) -> Any:
        return (
            self.trace.results
            if self.trace
            else jax.ShapeDtypeStruct(self.summed.block.shape, float)
        )

    def __call__(self, arrays: Sequence[Any], values: Values) -> Any:
        labels, right = self.summed.draw(arrays[: self.count], values)
        if self.trace is None:
            return jnp.where(right, labels, jnp.nan)
        return self.trace(arrays[self.count :], self.summed.whole(values, labels))


def summable(target: Target) -> Block | None:
    """The longest array of integers with few values, if a smooth density would be left."""
    layout = target.layout
    if target.density.trace.obstacle or layout.discrete.all():
        return None
    low, high = layout.integer_ends
    few = [
        b
        for b in layout.blocks
        if b.size >= FEWEST_TOGETHER and (high - low)[b.span].max() < FEW_VALUES
    ]
    return max(few, key=lambda block: block.size, default=None)


def summed_out(target: Target, block: Block) -> Target:
    model, reduced = copy.copy(target.model), copy.copy(target)
    model.params = {name: space for name, space in model.params.items() if name != block.name}
    summed, arrays = Summed(target.density.trace, target.layout, block), target.density.arrays

    def stored(extra: Bound | None) -> Bound:
        trace = Relabelled(summed, len(arrays), extra.trace if extra else None)
        return Bound(trace, [*arrays, *(extra.arrays if extra else ())], {})

    reduced.layout, reduced.summed = Layout(model, target.data), block
    reduced.density = replace(target.density, trace=summed)
    reduced.extras = {"labels": stored(None)} | {
        role: stored(e) for role, e in target.extras.items()
    }
    reduced.form, reduced.bare_form = (
        known(Form(reduced.layout, summed)),
        known(Form(reduced.layout)),
    )
    reduced.stored_form = known(Form(reduced.layout, *(e.trace for e in reduced.extras.values())))
    return reduced
