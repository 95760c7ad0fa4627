"""The warm-up of a Gibbs sweep: each block's own tuner, on that block's rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.geometry.families import Family
from sojourn.kernels.base import Move
from sojourn.kernels.gibbs import Sweep
from sojourn.model.density import Spans, take
from sojourn.support.errors import GradientError
from sojourn.warmup.base import Rows, Setting, Tuner
from sojourn.warmup.pace import renewal
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule


class Part(NamedTuple):
    label: str
    spans: Spans
    tuner: Tuner


class SweepTuner(Tuner):
    def __init__(self, setting: Setting, parts: Sequence[Part], automatic: bool) -> None:
        super().__init__(setting)
        self.parts, self.automatic = parts, automatic
        self.tuners = [part.tuner for part in parts]
        self.indices = [take(np.arange(self.size), part.spans) for part in parts]
        self.repairable = any(tuner.repairable for tuner in self.tuners)
        self.moves: Sequence[Move] = ()

    @property
    def first_steps(self) -> float:
        return sum(tuner.first_steps for tuner in self.tuners)

    @property
    def families(self) -> Sequence[tuple[np.ndarray, Sequence[Family]]]:
        pairs = zip(self.indices, self.tuners, strict=True)
        return [(own, families) for own, tuner in pairs for _, families in tuner.families]

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        for own, tuner in zip(self.indices, self.tuners, strict=True):
            tuner.place(positions[:, own], None)

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        self.moves, memories = zip(
            *(tuner.stage(schedule, final) for tuner in self.tuners), strict=True
        )
        return Sweep(tuple(part.spans for part in self.parts), tuple(self.moves)), np.hstack(
            memories
        )

    def observe(self, rows: Rows) -> None:
        for part, move, own in zip(self.parts, self.moves, self._split(rows), strict=True):
            part.tuner.observe(own)
            if move.uses_gradient and np.isnan(own.record).any():
                raise GradientError(
                    f"The gradient with respect to {part.label} is NaN at some values of the other "
                    "parameters, as that of 0 * log(0) is. Give the block a kernel that needs none."
                )

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        settled, self.runaway = True, np.zeros(self.size, bool)
        for tuner, indices, own in zip(self.tuners, self.indices, self._split(rows), strict=True):
            settled &= tuner.learn(
                own, schedule, probe and probe.given(rows.positions[0, -1], indices)
            )
            self.runaway[indices] |= tuner.runaway
        return settled

    def correlation(self, rows: Rows) -> float | None:
        return min(1 - renewal(rows.positions, rows.levels), 0.9) if self.automatic else None

    def repair(self) -> None:
        for tuner in self.tuners:
            tuner.repair()

    def describe(self) -> str:
        blocks = "; ".join(f"{part.label}: {part.tuner.describe()}" for part in self.parts)
        return f"Gibbs ({blocks})"

    def _split(self, rows: Rows) -> Iterator[Rows]:
        record, memory = rows.record, rows.memory
        for move, tuner in zip(self.moves, self.tuners, strict=True):
            own, record = np.split(record, [move.row_size(tuner.size)], axis=-1)
            own_memory, memory = np.split(memory, [move.memory_size(tuner.size)], axis=-1)
            yield Rows.of(move, tuner.size, own, own_memory)
