"""Asking the density about any positions, outside the chains."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.model.form import Form
from sojourn.model.rows import RowProgram
from sojourn.model.target import Target
from sojourn.warmup.climb import climb

Each = Callable[[Callable[[int], Any], Iterable[int]], list[Any]]
"""Maps a function over numbers, on the run's threads."""
CLIMBS_A_CALL = 64
SPRING = 100.0
SHARED_OPERATIONS = 2e6
"""Less work than this is not worth sharing among threads."""


class Summits(NamedTuple):
    """The best points of some climbs, a row for each."""

    positions: np.ndarray
    gradients: np.ndarray
    variances: np.ndarray
    """A diagonal estimate of the inverse curvature."""
    levels: np.ndarray
    evaluations: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Summits"]) -> "Summits":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Probe:
    """All of it runs on one compiled program where it can, as another would slow a first launch."""

    def __init__(self, target: Target, each: Each, threads: int) -> None:
        self.target, self.layout, self.each, self.threads = target, target.layout, each, threads
        self.smooth = self.layout.movable
        self.differenced = target.density.trace.obstacle is not None
        """Whether gradients are finite differences."""
        self.gradient_evaluations = 1 + 2 * int(self.smooth.sum()) * self.differenced
        self._spent = [0]
        self._within: tuple[np.ndarray, np.ndarray] | None = None

    def spent(self) -> int:
        """Evaluations since this was last asked."""
        total, self._spent[0] = self._spent[0], 0
        return total

    def given(self, position: np.ndarray, own: np.ndarray) -> "Probe":
        """A probe of the coordinates `own`, with the others held at `position`."""
        probe = copy.copy(self)
        probe._within = position, own
        return probe

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        if self._within is None:
            return self.climb(positions, self.smooth, 1).gradients
        position, own = self._within
        whole = np.tile(position, (len(positions), 1))
        whole[:, own] = positions
        return self.climb(whole, self.smooth, 1).gradients[:, own]

    def at(self, positions: np.ndarray) -> Summits:
        """The log density, and the gradient if there is a true one."""
        return self.climb(positions, self.smooth, int(not self.differenced))

    def levels(self, positions: np.ndarray) -> np.ndarray:
        return self.at(positions).levels

    def on_this_thread(self) -> "Probe":
        """For use by one of the run's threads, which must not wait for the others."""
        probe = copy.copy(self)
        probe.each, probe.threads = lambda function, items: list(map(function, items)), 1
        probe._spent = [0]
        return probe

    def climb(
        self,
        positions: np.ndarray,
        free: np.ndarray,
        budget: int,
        margin: float = 0,
        across: np.ndarray | None = None,
    ) -> Summits:
        """Climb in the `free` coordinates for at most `budget` gradients; with none, stay.

        A spring keeps a climb within about a tenth of a unit of its start, measured by `across`.
        """
        budget *= not self.layout.discrete.all()
        form, size = self.target.form, self.layout.size
        work = len(positions) * max(budget, 1) * (form.operations + 2000)
        parts = np.array_split(
            positions, min(self.threads if work > SHARED_OPERATIONS else 1, len(positions))
        )
        arrays = (
            [self.target.density.arrays],
            np.concatenate(
                [free & self.smooth, np.zeros(size) if across is None else across, [budget, margin]]
            ),
        )
        program = _climb_program(form) if budget else _level_program(form)
        rows = np.concatenate(
            self.each(lambda part: program(arrays, parts[part]), range(len(parts)))
        )
        if self.target.host is not None:
            self.target.host.check()
        if not budget:
            self._spent[0] += len(rows)
            ones = np.ones_like(positions)
            return Summits(positions, 0 * ones, ones, rows[:, 0], ones[:, 0])
        self._spent[0] += int(rows[:, -1].sum()) * self.gradient_evaluations
        positions, gradients, variances = np.split(rows[:, : 3 * size], 3, axis=1)
        return Summits(positions, gradients, variances, rows[:, -2], rows[:, -1])

    @contextmanager
    def tolerating(self, *errors: type[Exception]) -> Iterator[None]:
        """Take these errors of a black box as NaN, at points that no chain may ever go near."""
        if (host := self.target.host) is None:
            yield
            return
        before, host.tolerated = host.tolerated, errors
        try:
            yield
        finally:
            host.tolerated = before


@lru_cache(maxsize=32)
def _climb_program(form: Form) -> RowProgram:
    def one(arguments: Any, position: Array) -> Array:
        arrays, options = arguments
        density = form.density(arrays)
        slope = density if form.traces[0].obstacle is None else density.differenced
        free, across, (budget, margin) = jnp.split(options, [position.size, 2 * position.size])

        def held(point: Array) -> tuple[Array, Array]:
            level, gradient = slope(point)
            if form.layout.frames:
                rise, pull = jax.value_and_grad(form.layout.pull)(point)
                level, gradient = level + (budget > 1) * rise, gradient + (budget > 1) * pull
            stretch = across @ (point - position)
            return level - SPRING * stretch**2 / 2, gradient - SPRING * stretch * across

        (point, variance, _), evaluations = climb(held, position, free, budget, margin)
        scalars = jnp.where(np.array([True, False]), point.log_density, evaluations)
        return jnp.concatenate([point.position, point.gradient, variance, scalars])

    return RowProgram(one, 3 * form.layout.size + 2, form, CLIMBS_A_CALL, batched=False)


@lru_cache(maxsize=32)
def _level_program(form: Form) -> RowProgram:
    return RowProgram(lambda given, position: form.density(given[0]).level(position)[None], 1, form)
