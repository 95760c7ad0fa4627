"""A warm-up from its first window to the draws that are kept."""

from typing import NamedTuple

import numpy as np

from sojourn.kernels.base import Move
from sojourn.warmup.base import Rows, Tuner
from sojourn.warmup.pace import USUAL_DRAWS, best_repeats
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import SHORTEST, Schedule

# What Python costs, in operations: for a whole call, and between two windows.
CALL_OPERATIONS, WINDOW_OPERATIONS = 1.5e8, 3e7
POOL_NUMBERS = 2**22
"""The draws that are kept for learning hold about this many numbers, however long the warm-up."""


class Stage(NamedTuple):
    """What the chains do next. `length` is None for the draws that are kept."""

    length: int | None
    move: Move
    memory: np.ndarray
    repeats: int = 1
    """Transitions for each draw."""
    sources: tuple[int, ...] = ()
    """If not empty, the chain whose point each chain goes on from."""


class Warmup:
    def __init__(self, tuner: Tuner, length: int | None, width: int | None = None) -> None:
        """`width` is the numbers that one iteration leaves to learn from, if not one position."""
        self.tuner = tuner
        self.schedule = Schedule(length, POOL_NUMBERS // ((width or tuner.size) * tuner.chains))
        self.repeats = 1
        self.operations = CALL_OPERATIONS
        self.each = tuner.first_steps * tuner.chains * tuner.step_cost
        """Operations in one iteration of all the chains."""
        self.moved: set[int] = set()

    @property
    def planned_operations(self) -> float:
        """Of the whole run, if it takes the usual number of draws."""
        return self.operations + USUAL_DRAWS * self.repeats * self.each

    def begin(self) -> Stage:
        each = self.tuner.first_steps * self.tuner.chains * self.tuner.step_cost
        return self._stage(self.schedule.next(False, WINDOW_OPERATIONS / each))

    def repair(self) -> Stage:
        """Tune again, for longer and more cautiously, from what is known."""
        self.schedule.restart()
        self.tuner.repair()
        return self.begin()

    def update(self, rows: Rows, probe: Probe) -> Stage:
        """Learn from the window that has just ended."""
        tuner, schedule = self.tuner, self.schedule
        self.each = (rows.stats["n_steps"].sum() / rows.length + tuner.chains) * tuner.step_cost
        self.operations += WINDOW_OPERATIONS + rows.length * self.each
        with np.errstate(all="ignore"):
            tuner.observe(rows)
            if schedule.closing or rows.length < 4:
                if (correlation := tuner.correlation(rows)) is not None:
                    self.repeats = best_repeats(correlation, self.operations, self.each)
                return self._stage(schedule.next(settled=True, worthwhile=0))
            if schedule.used >= SHORTEST and (sources := tuner.rescue(rows)):
                self.moved.update(chain for chain, source in enumerate(sources) if chain != source)
                return self._stage(schedule.next(settled=False, worthwhile=0), sources)
            settled = tuner.learn(rows, schedule, probe)
            return self._stage(schedule.next(settled, WINDOW_OPERATIONS / self.each))

    def describe(self) -> str:
        repeats = f", {self.repeats} transitions a draw" if self.repeats > 1 else ""
        return self.tuner.describe() + repeats

    def _stage(self, length: int | None, sources: tuple[int, ...] = ()) -> Stage:
        move, memory = self.tuner.stage(self.schedule, final=length is None)
        return Stage(length, move, memory, self.repeats if length is None else 1, sources)
