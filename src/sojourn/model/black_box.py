"""Calling ordinary Python from compiled code, a batch of points at a time.

The compiled code knows a function only by a number, which it takes as an argument. So every
black box with the same parameters shares one compilation.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback

from sojourn.model.data import widen
from sojourn.model.layout import Layout
from sojourn.model.returns import outline
from sojourn.model.signatures import Leading, wanted_names
from sojourn.model.tracing import Bound
from sojourn.support.errors import ModelError
from sojourn.support.text import assignments

CALL_OPERATIONS = 2e5
"""What a call is taken to cost. No choice may rest on the clock, so it is not measured."""

_functions: WeakValueDictionary[int, "HostFunction"] = WeakValueDictionary()
_numbers = itertools.count()


class Host:
    """What the functions of one run share. Compiled code cannot pass an exception on, so the first
    one waits here, and until the chunk ends every call gives NaN."""

    def __init__(self, vectorized: bool, executor: Executor | None) -> None:
        self.vectorized, self.executor = vectorized, executor
        self.error: BaseException | None = None
        self.tolerated: tuple[type[Exception], ...] = ()
        self.overlooked: BaseException | None = None
        """The latest error that was tolerated."""
        self.halted = False
        self.evaluations = 0

    def check(self) -> None:
        if self.error is not None:
            raise self.error


class HostFunction:
    def __init__(
        self,
        function: Callable[..., Any],
        role: str,
        leading: Leading,
        layout: Layout,
        data: Mapping[str, Any],
        host: Host,
    ) -> None:
        self.role, self.leading, self.layout, self.host = role, leading, layout, host
        self.wanted = wanted_names(function, role, leading, [b.name for b in layout.blocks], data)
        self.data = {name: _plain(data[name]) for name in self.wanted if name in data}
        self.function = partial(function, **self.data)
        self.number = next(_numbers)
        _functions[self.number] = self

    def like(self, example: Any, check: Callable[[Any], None] = lambda _: None) -> Bound:
        """Bind the function to return what `example` does. `check` judges each call's outline."""
        self.outline, self.check = outline(example), check
        leaves, tree = jax.tree.flatten(self.outline)
        trace = HostTrace(self.role, self.outline, (self.role, tree, *leaves))
        return Bound(trace, [np.array(self.number)], self.data, self)

    def call(self, row: np.ndarray) -> Any:
        try:
            return next(self._results(row[None]))
        except Exception as error:
            self._annotate(error, row)
            raise

    def answer(self, rows: np.ndarray, answers: np.ndarray) -> None:
        """Fill in the answer for each row that is finite."""
        answers.fill(np.nan)
        host, places = self.host, np.isfinite(rows).all(axis=1).nonzero()[0]
        with np.errstate(all="ignore"):
            while len(places) and host.error is None and not host.halted:
                places = places[self._answer_some(rows[places], places, answers) :]

    def _answer_some(self, rows: np.ndarray, places: np.ndarray, answers: np.ndarray) -> int:
        """Returns how many rows are dealt with, which after an error is not all."""
        host, done, is_density = self.host, 0, self.role == "log_density"
        try:
            if is_density and host.vectorized:
                done = len(rows)
                answers[places, 0] = self._all_at_once(rows)
            else:
                for result in self._results(rows):
                    plain = is_density and isinstance(result, float)
                    answers[places[done]] = result if plain else self._flat(result)
                    done += 1
                    if host.halted:
                        break
        except BaseException as error:
            self._annotate(error, rows[done % len(rows)])
            done = min(done + 1, len(rows))
            if isinstance(error, host.tolerated) and not isinstance(error, ModelError):
                host.overlooked = error
            else:
                host.error = error
        host.evaluations += done * is_density
        return done

    def _results(self, rows: np.ndarray) -> Iterator[Any]:
        columns = self._arguments(rows)
        named = {name: values for name, values in columns.items() if name in self.wanted}
        calls = [{name: values[row] for name, values in named.items()} for row in range(len(rows))]
        extra = rows[:, self.layout.stored :]
        if self.leading is Leading.KEY:
            generators = map(np.random.default_rng, extra[:, :2].astype(np.uint32))
            return (self.function(g, **call) for g, call in zip(generators, calls, strict=True))
        if self.leading is Leading.PAIR:
            pair = self._arguments(extra), columns
            return (
                self.function(*({n: v[row] for n, v in one.items()} for one in pair), **call)
                for row, call in enumerate(calls)
            )
        if self.host.executor is not None and self.role == "log_density":
            return self.host.executor.map(partial(_call, self.function), calls)
        return (self.function(**call) for call in calls)

    def _arguments(self, rows: np.ndarray) -> dict[str, Any]:
        """A single integer is Python's, which cannot overflow."""
        columns = self.layout.split(rows).items()
        return {
            name: c.tolist() if c.ndim == 1 and c.dtype.kind == "i" else c for name, c in columns
        }

    def _annotate(self, error: BaseException, row: np.ndarray) -> None:
        values = self.layout.split(row)
        batch = self.host.vectorized and self.role == "log_density"
        place = "in a batch that begins with" if batch else "at"
        error.add_note(f"This came from {self.role}, {place} {assignments(values, exact=True)}.")

    def _all_at_once(self, rows: np.ndarray) -> np.ndarray:
        columns = self.layout.split(rows)
        levels = self.function(**{name: columns[name] for name in self.wanted if name in columns})
        if np.shape(levels) != (len(rows),):
            raise ModelError(
                f"A vectorized log_density must return a number for each point, but for "
                f"{len(rows)} it returns shape {np.shape(levels)}. Sum over the other axes alone."
            )
        return levels

    def _flat(self, result: Any) -> np.ndarray:
        self.check(given := outline(result))
        parts, expected = [result], [self.outline]
        if isinstance(self.outline, dict) and isinstance(given, dict):
            names = sorted(self.outline)
            parts, expected = ([one.get(n) for n in names] for one in (result, self.outline))
        if any(
            p is None or np.shape(p) != getattr(e, "shape", None)
            for p, e in zip(parts, expected, strict=True)
        ):
            raise ModelError(f"{self.role} must return the same names and shapes at every point.")
        return np.concatenate([np.zeros(0), *map(np.ravel, parts)], dtype=float)


@dataclass(frozen=True)
class HostTrace:
    """Stands in for the trace of a function that cannot be traced."""

    role: str
    results: Any
    key: Hashable
    operations = CALL_OPERATIONS / 2
    obstacle = "the model is a black box"

    def __call__(self, arrays: Sequence[Any], values: Mapping[str, Any], *extra: Array) -> Any:
        """A row that is not finite is not worth a call, and gives NaN."""
        row = jnp.concatenate([jnp.ravel(part) for part in (*values.values(), *extra)], dtype=float)
        leaves, tree = jax.tree.flatten(self.results)
        sizes = [math.prod(leaf.shape) for leaf in leaves]
        shape = jax.ShapeDtypeStruct((sum(sizes),), float)
        flat = buffer_callback(_answer, shape, vmap_method="broadcast_all")(arrays[0], row)
        parts = zip(jax.lax.split(flat, sizes), leaves, strict=True)
        return jax.tree.unflatten(tree, [part.reshape(leaf.shape) for part, leaf in parts])


def _answer(_: Any, answers: Any, number: Any, rows: Any) -> None:
    answers, rows = np.asarray(answers), np.asarray(rows)
    if function := _functions.get(np.asarray(number).item(0)):
        function.answer(rows.reshape(-1, rows.shape[-1]), answers.reshape(-1, answers.shape[-1]))
    else:  # a chunk that outlived its run
        answers.fill(np.nan)


def _call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    return function(**arguments)


def _plain(value: Any) -> Any:
    """Numbers and lists or columns of them are widened. Any other object is passed as it is."""
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        return value
    wide = widen(value)
    return wide[()] if isinstance(wide, np.ndarray) and wide.dtype.kind in "bifc" else value
