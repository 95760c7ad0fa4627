"""Calls the user's function: in bounded batches, within a budget, with its answers checked."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.checks import checked, describe, require_function
from sojourn.support.errors import ModelError
from sojourn.support.progress import Progress
from sojourn.support.text import element

# Numbers in a batch of points or of values: few enough to stay in the processor's cache.
BATCH_NUMBERS = 2**16
LEAST_BATCH, MOST_BATCH = 256, 2**14
# The first batch is small, as nothing is known yet of the size or the cost of a value.
FIRST_BATCH, FIRST_TIMED_BATCH = 512, 16
# Under a time limit, one batch takes at most this share of it.
BATCH_SHARE_OF_TIME = 0.05
# Steps towards the origin from a NaN. They must not jump the gap between underflow and overflow.
RETREAT, MOST_RETREATS = 0.8, 200


class Spent(Exception):
    """The time or the evaluations have run out."""


class Integrand:
    """Maps points (axis, n) to values (component, n). The function may overwrite the points.

    `prepare` turns rows of coordinates into the function's argument.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        axes: Axes,
        name: str = "The integrand",
        prepare: Callable[[np.ndarray], np.ndarray] = lambda rows: rows,
    ) -> None:
        require_function(function, name)
        self.function, self.axes, self.name, self.prepare = function, axes, name, prepare
        self.shape: tuple[int, ...] | None = None
        self.precision = float(np.finfo(float).eps)
        self.evaluations = 0
        self.overflowed = False
        self.batch = FIRST_BATCH
        self._fixed_shapes = False
        self.limit(math.inf, None, Progress(False))

    def limit(self, evaluations: float, seconds: float | None, progress: Progress) -> None:
        self.most_evaluations, self._seconds, self._progress = evaluations, seconds, progress
        self.deadline = time.monotonic() + seconds if seconds else math.inf
        if seconds and self.shape is None:
            self.batch = FIRST_TIMED_BATCH

    def component(self, index: int) -> str:
        """How messages refer to one component of the result."""
        return element("value", np.unravel_index(index, self.shape or ()))

    def __call__(
        self, x: np.ndarray, again: Callable[[], np.ndarray], poles: np.ndarray | None = None
    ) -> np.ndarray:
        """Finite values, or an error. `again` remakes the points, should they be needed.

        Points that were aimed at a pole may hit it. `poles`, if given, flags such components.
        """
        values = self.unchecked(x)
        if math.isfinite(values.sum()):
            return values
        if poles is not None:
            poles |= np.isinf(values).any(axis=1)
            values[np.isinf(values)] = 0
        if (bad := ~np.isfinite(values).all(axis=0)).any():
            values[:, bad] = self._overflow_as_zero(again()[:, bad], values[:, bad])
        return values

    def probe(self, x: np.ndarray) -> np.ndarray:
        """Values that only guide the search. It aims at poles and bounds, so NaN is no fault."""
        starts = range(0, x.shape[1], self.batch)
        values = np.hstack([self.unchecked(x[:, at : at + self.batch].copy()) for at in starts])
        values[~np.isfinite(values)] = 0
        return values

    def unchecked(self, x: np.ndarray, timed: bool = True) -> np.ndarray:
        count, began = x.shape[-1], time.monotonic()
        if self.evaluations and (
            (timed and began > self.deadline) or self.evaluations + count > self.most_evaluations
        ):
            raise Spent
        # JAX compiles for each shape, which takes longer than most integrals.
        padded = (FIRST_BATCH if count <= FIRST_BATCH else self.batch) * self._fixed_shapes
        padded = max(padded, 2)  # SciPy's densities turn a single row into a scalar
        if padded > count:
            x = np.concatenate([x, np.repeat(x[..., :1], padded - count, axis=-1)], axis=-1)
        result = self.function(self.prepare(x.T))
        values = checked(result, x.shape[-1], self.name)
        if self.shape is None:
            self._learn(result, values)
        elif values.shape[1:] != self.shape:
            raise ModelError(
                f"{self.name} returned shape {self.shape} for each point, and later "
                f"{values.shape[1:]}. Mixing shapes (n, 1) and (n,) does this: write x[:, 0]."
            )
        self.evaluations += count
        if self._seconds and not self._fixed_shapes:
            pace = count / max(time.monotonic() - began, 1e-9)
            affordable = int(BATCH_SHARE_OF_TIME * self._seconds * pace)
            self.batch = min(self._full_batch, max(affordable, FIRST_TIMED_BATCH))
        self._progress.show(lambda: ("integrating", self.evaluations, None))
        # A copy, as the function may use its buffer again.
        return np.array(values.reshape(len(values), -1)[:count].T, float, order="C")

    def _learn(self, result: Any, values: np.ndarray) -> None:
        self.shape = values.shape[1:]
        if values.dtype.kind == "f":
            self.precision = max(self.precision, float(np.finfo(values.dtype).eps))
        jax = sys.modules.get("jax")
        self._fixed_shapes = jax is not None and isinstance(result, jax.Array)
        widest = max(self.axes.size, math.prod(self.shape))
        batch = 1 << (BATCH_NUMBERS // widest).bit_length()
        self.batch = self._full_batch = min(max(batch, LEAST_BATCH), MOST_BATCH)

    def _overflow_as_zero(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Far out on an unbounded axis, exp(x) * exp(-x**2) is infinity times zero.

        Such a NaN stands for zero if the last finite value on the way out was exactly zero.
        """
        axes, inner, open_question = self.axes, x, np.isnan(values)
        faults = np.isinf(values) | (open_question & axes.bounded)
        for _ in range(MOST_RETREATS):
            if faults.any() or not (columns := open_question.any(axis=0)).any():
                break
            inner = np.where(axes.closed, x, axes.origin + RETREAT * (inner - axes.origin))
            found = np.full(values.shape, np.nan)
            self.most_evaluations += int(columns.sum())
            found[:, columns] = self.unchecked(inner[:, columns], timed=False)
            faults = open_question & (np.abs(found) > 0)
            open_question &= np.isnan(found)
        if (faults := faults if faults.any() else open_question).any():
            column, component = np.argwhere(faults.T)[0]
            point = self.prepare(x.T[column : column + 1])[0]
            where = f" for {self.component(component)}" if len(values) > 1 else ""
            raise ModelError(
                f"{self.name} returned {values[component, column]}{where} at "
                f"x = {describe(point)}. Return 0 for points that should not count."
            )
        self.overflowed = True
        return np.nan_to_num(values)


class Target:
    """What adaptation follows: the log of the summed sizes of the components, each on its scale."""

    def __init__(self, integrand: Integrand, scales: np.ndarray) -> None:
        self.integrand, self.axes = integrand, integrand.axes
        self._log_scales = np.log(np.where(scales > 0, scales, 1))[:, None]

    def of(self, values: np.ndarray) -> np.ndarray:
        logs = np.log(np.abs(values)) - self._log_scales
        if len(logs) == 1:
            return logs[0]
        greatest = np.nan_to_num(logs.max(axis=0), neginf=0)
        return greatest + np.log(np.exp(logs - greatest).sum(axis=0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """At points that are known to be within the bounds."""
        step = self.integrand.batch
        starts = range(0, x.shape[1], step)
        return np.concatenate(
            [self.of(self.integrand.probe(x[:, at : at + step])) for at in starts]
        )
