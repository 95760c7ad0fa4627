"""The warm-up of jumps between modes whose own kernels are already tuned."""

from collections.abc import Sequence

import numpy as np

from sojourn.kernels.base import Move
from sojourn.kernels.jumps import Modal, Tuning
from sojourn.warmup.base import Rows, Setting, Tuner
from sojourn.warmup.copies import staged
from sojourn.warmup.mixtures import Kinds
from sojourn.warmup.modes.mode import Mode, mixture_of, shares
from sojourn.warmup.pace import paced
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule

FIRST_JUMPS, MOST_JUMPS = 3, 30
WORKING = 0.1
"""Jumps must change the mode at least this often, relative to independent draws."""
TELLING = 30
"""A window shows nothing unless independent draws would change the mode this often in it."""


class JumpTuner(Tuner):
    def __init__(
        self, setting: Setting, kinds: Kinds, modes: Sequence[Mode], tuners: Sequence[Tuner]
    ) -> None:
        super().__init__(setting)
        self.kinds, self.modes, self.tuners = kinds, modes, tuners
        self.weights, self.jumps = shares(modes), FIRST_JUMPS
        self.works = True

    @property
    def first_steps(self) -> float:
        return self.tuners[0].first_steps + self.jumps

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        visited, before = rows.stats["mode"][:, rows.length // 4 :], self.jumps
        expected = (1 - self.weights @ self.weights) * visited[:, 1:].size
        renewed = (np.diff(visited) != 0).sum() / expected if expected > TELLING else 1
        self.jumps, self.works = paced(before, renewed, MOST_JUMPS), renewed > WORKING
        if self.works:
            seen = np.bincount(visited.ravel(), minlength=len(self.modes)) / visited.size
            self.weights = (self.weights + seen) / 2
        return schedule.windows > 1 and self.jumps < 2 * before

    def repair(self) -> None:
        for tuner in self.tuners:
            tuner.repair()

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        local, memories = staged(self.tuners, Schedule(0, 0, windows=2, closing=True), final=True)
        jumps = Tuning(mixture_of(self.modes, self.kinds, self.weights), self.jumps)
        # The memories are step sizes, and each repair halves them.
        return Modal(local, memories[0] / 2**schedule.caution, jumps), np.zeros((self.chains, 0))

    def describe(self) -> str:
        return f"{self.tuners[0].describe()}, and jumps between {len(self.modes)} modes"
