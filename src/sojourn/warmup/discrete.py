"""The warm-up of the default moves for integers and permutations."""

import numpy as np

from sojourn.kernels.base import Move, Single
from sojourn.kernels.integers import Integers, Tuning
from sojourn.kernels.permutations import Rearrange
from sojourn.kernels.step_size import StepRule
from sojourn.model.terms import FEWEST_TOGETHER
from sojourn.warmup.base import Rows, Setting, Tuner, shared, tuned_step_sizes
from sojourn.warmup.pace import paced, renewal
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.window import Pool, Window, drifting

ACCEPTANCE = 0.3
FIRST_ROUNDS, MOST_ROUNDS = 4, 24
"""Steps that each element takes in a sweep."""
OPEN_REACH = 100.0
"""In a range with an open end, the longest step over the usual one."""
# Joint proposals that are always accepted show that the elements are independent. If most are,
# a tenth of the elements get updates of their own in each sweep; if few are, they are dropped.
EXACT, NEARLY, USEFUL = 1 - 1e-6, 0.8, 0.2


class IntegerTuner(Tuner):
    def __init__(self, setting: Setting, kind: Integers, low: np.ndarray, high: np.ndarray) -> None:
        super().__init__(setting)
        self.kind, self.low, self.high = kind, low, high
        self.scale = np.maximum(np.where(np.isfinite(high - low), (high - low) / 20, 1), 1)
        self.step_sizes, self.pool = np.ones(self.chains), Pool(self.scale)
        self.rounds = 1 if kind.values else FIRST_ROUNDS
        self.joint = 1.0 if kind.shape else 0.0
        """The acceptance rate of proposals of all elements at once."""

    @property
    def first_steps(self) -> float:
        return self._sites * (self.kind.values or 1) + 5 * (self.joint > 0)

    @property
    def _sites(self) -> int:
        share = 0 if self.joint > EXACT else 0.1 if self.joint > NEARLY else 1
        return max(int(share * self.size), 1) * self.rounds

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        open_ended = np.isinf(self.high - self.low)
        self.scale = np.where(open_ended, np.sqrt(1 + abs(positions).max(axis=0)), self.scale)

    def observe(self, rows: Rows) -> None:
        self.step_sizes = tuned_step_sizes(rows)

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        before, moving = self._sites, drifting(rows.levels, self.size)
        if self.joint > USEFUL:
            rate = rows.record[:, rows.length // 2 :].mean()
            self.joint = rate if schedule.windows <= 2 else min(rate, self.joint)
        if self.kind.values:
            return not moving and self._sites <= before
        window = self.pool.add(Window(rows.positions, rows.record, rows.levels), moving, schedule)
        old = self.scale
        self.scale = np.maximum(np.median(window.positions.std(axis=1), axis=0), 0.5)
        self.step_sizes = shared(np.clip(self.step_sizes * np.median(old / self.scale), 0.1, 3))
        most = MOST_ROUNDS if self.size < 4 else 2 * FIRST_ROUNDS
        self.rounds = max(paced(self.rounds, renewal(rows.positions, rows.levels), most), 2)
        mixed, self.runaway = self.pool.judge(window, window)
        return not moving and (mixed or self.scale.max() < 1)

    def forget(self) -> None:
        self.pool.clear()

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        width = self.high - self.low + 1
        reach = np.where(np.isfinite(width), width, OPEN_REACH * self.scale)
        swaps = (
            0 if self.joint > EXACT else self._sites // (1 if self.size < FEWEST_TOGETHER else 2)
        )
        together = self.rounds * (self.joint > USEFUL)
        tuning = Tuning(self.low, self.high, self.scale, reach, 0.0, self._sites, swaps, together)
        rule = StepRule(0.0 if final or self.kind.values else 1.0, ACCEPTANCE, 1e-6, 1e3)
        step_sizes = shared(self.step_sizes) if final else self.step_sizes
        return Single(self.kind.method, tuning, rule), step_sizes[:, None].copy()

    def describe(self) -> str:
        how = "enumeration" if self.kind.values else "tuned steps"
        return f"{how} of all elements at once" if self.joint > NEARLY else how


class PermutationTuner(Tuner):
    def __init__(self, setting: Setting, length: int) -> None:
        super().__init__(setting)
        self.length, self.steps = length, 2 * self.size

    @property
    def first_steps(self) -> float:
        return self.steps

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        before, renewed = self.steps, renewal(rows.positions, rows.levels)
        self.steps = max(paced(before, renewed, MOST_ROUNDS * self.size), self.size)
        return not drifting(rows.levels, self.size) and self.steps < 2 * before

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        return Single(Rearrange(self.length).method, self.steps), np.zeros((self.chains, 0))

    def describe(self) -> str:
        return f"swaps, {self.steps} steps a draw"
