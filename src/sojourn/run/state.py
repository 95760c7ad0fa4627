"""The whole state of a run: arrays and plain values, complete between any two chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sojourn.warmup.base import Rows, named_stats
from sojourn.warmup.modes.mode import Mode
from sojourn.warmup.modes.symmetry import Symmetry
from sojourn.warmup.probe import Summits
from sojourn.warmup.stages import Stage, Warmup


class Chain(NamedTuple):
    """One chain's state as one vector, which is how compiled code takes and returns it.

    In order: the position, the gradient, the last position that gave NaN, the move's memory, the
    log density, and the number of the next iteration.
    """

    vector: np.ndarray
    size: int

    @classmethod
    def at(
        cls, position: np.ndarray, gradient: np.ndarray, level: float, iteration: int
    ) -> "Chain":
        nowhere = np.full_like(position, np.nan)
        return cls(np.concatenate([position, gradient, nowhere, [level, iteration]]), len(position))

    def with_memory(self, memory: np.ndarray) -> "Chain":
        parts = self.vector[: 2 * self.size], np.full(self.size, np.nan), memory, self.vector[-2:]
        return Chain(np.concatenate(parts), self.size)

    @property
    def position(self) -> np.ndarray:
        return self.vector[: self.size]

    @property
    def nan_at(self) -> np.ndarray:
        return self.vector[2 * self.size : 3 * self.size]

    @property
    def memory(self) -> np.ndarray:
        return self.vector[3 * self.size : -2]

    @property
    def level(self) -> float:
        return self.vector[-2]

    @property
    def iteration(self) -> int:
        return int(self.vector[-1])


def chains_at(points: Summits, iteration: int = 0) -> list[Chain]:
    rows = zip(points.positions, points.gradients, points.levels, strict=True)
    return [Chain.at(*row, iteration) for row in rows]


@dataclass
class Findings:
    """What the search for other modes has come to."""

    modes: Sequence[Mode] = ()
    """Those of real mass, once the search has had cause to weigh any."""
    complete: bool = True
    """False if the search was still finding new modes when it ended."""
    compared: bool = False
    """Whether chains that seemed apart have been looked into during this warm-up."""
    moved: int = 0
    """Chains that were taken from a mode of negligible mass."""
    symmetry: Symmetry = field(default_factory=Symmetry)


@dataclass
class Run:
    keys: list[int]
    """Each chain's key. With an iteration's number it gives all of that iteration's randomness."""
    chains: list[Chain]
    warmup: Warmup
    stage: Stage
    evaluations: int = 0
    first: int = 0
    """The iteration at which the stage began."""
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))
    """For each chain and iteration of the stage: the position and the move's record in warm-up,
    and after it all that is stored. Rows past a chain's iteration are unfilled."""
    stats: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0)))
    """The part of the move's record that is always kept, and then its statistics."""
    repairs: list[str] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)

    @property
    def warming(self) -> bool:
        return self.stage.length is not None

    @property
    def stop(self) -> int:
        return self.first + self.values.shape[1]

    @property
    def complete(self) -> int:
        """Iterations of the stage that every chain has finished."""
        return min(chain.iteration for chain in self.chains) - self.first

    @property
    def finished(self) -> bool:
        return self.first + self.complete == self.stop

    def named_stats(self) -> dict[str, np.ndarray]:
        move = self.stage.move
        return named_stats(move, self.stats[:, : self.complete, move.kept :])

    def rows(self) -> Rows:
        """Of a window of warm-up that has ended."""
        positions, record = np.split(self.values, [self.chains[0].size], axis=-1)
        return Rows(
            positions, record, self.named_stats(), np.array([c.memory for c in self.chains])
        )

    def enter(
        self, stage: Stage, draws: int = 0, stored: int = 0, chains: list[Chain] | None = None
    ) -> None:
        """Begin a stage, with the given chains if any. All must be at the same iteration.

        `draws` and `stored` are the length and the width of the stage that is kept.
        """
        move, chains = stage.move, chains or self.chains
        sources, size = stage.sources or range(len(chains)), chains[0].size
        chains = [chains[s].with_memory(m) for s, m in zip(sources, stage.memory, strict=True)]
        shape = len(chains), draws if stage.length is None else stage.length
        width = stored if stage.length is None else size + move.record_size(size)
        buffers = np.empty((*shape, width)), np.empty((*shape, move.kept + len(move.stats)))
        # In one statement, so that Ctrl-C cannot leave the run between two stages.
        state = stage, chains[0].iteration, chains, *buffers
        self.stage, self.first, self.chains, self.values, self.stats = state

    def lengthen(self, length: int) -> None:
        def longer(array: np.ndarray) -> np.ndarray:
            grown = np.empty((len(array), length, array.shape[2]))
            grown[:, : array.shape[1]] = array
            return grown

        self.values, self.stats = longer(self.values), longer(self.stats)
