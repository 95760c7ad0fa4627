"""What every tuner provides. Each choice rests on draws and counted operations, never the clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.geometry.families import Family
from sojourn.kernels.base import Move
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule

# What a transition costs for each evaluation beyond the density, in operations: in all, and for
# each coordinate.
STEP_OPERATIONS, COORDINATE_OPERATIONS = 4000, 50


class Rows(NamedTuple):
    """What a move did in one window. The arrays lead with (chain, draw), but for `memory`."""

    positions: np.ndarray
    record: np.ndarray
    stats: dict[str, np.ndarray]
    memory: np.ndarray
    """Each chain's, at the end."""

    @classmethod
    def of(cls, move: Move, size: int, rows: np.ndarray, memory: np.ndarray) -> "Rows":
        positions, record, stats = np.split(rows, [size, size + move.record_size(size)], axis=-1)
        return cls(positions, record, named_stats(move, stats), memory)

    @property
    def levels(self) -> np.ndarray:
        return self.stats["lp"]

    @property
    def length(self) -> int:
        return self.positions.shape[1]


def named_stats(move: Move, columns: np.ndarray) -> dict[str, np.ndarray]:
    pairs = zip(move.stats.items(), np.moveaxis(columns, -1, 0), strict=True)
    return {name: column.astype(stat.type) for (name, stat), column in pairs}


class Setting(NamedTuple):
    """What a tuner starts from."""

    scale: np.ndarray
    """A first guess of each coordinate's sd."""
    chains: int
    density_cost: float
    copy: bool = False
    """Whether it is one of several whose moves get stacked, and so must keep one structure."""


class Tuner:
    """Learns a move's tuning between windows.

    It holds only arrays and plain values, so a run can be stored in the middle of its warm-up.
    """

    repairable = True
    """Whether tuning again could change anything."""
    walkers = 1
    """Draws this far apart come from the same walker."""
    tuners: Sequence["Tuner"] = ()
    """Those of the kernels that this one is built from."""

    def __init__(self, setting: Setting) -> None:
        self.size, self.chains = len(setting.scale), setting.chains
        self.density_cost = setting.density_cost
        self.runaway = np.zeros(self.size, bool)
        """The coordinates that seem to be leaving for infinity."""

    @property
    def step_cost(self) -> float:
        """Operations for each evaluation of the density."""
        return self.density_cost + STEP_OPERATIONS + COORDINATE_OPERATIONS * self.size

    @property
    def first_steps(self) -> float:
        """Evaluations to expect in an iteration before anything has been learned."""
        return 1

    @property
    def families(self) -> Sequence[tuple[np.ndarray, Sequence[Family]]]:
        """Learned hierarchies, each with the coordinates that its indices refer to."""
        return ()

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        """Take note of where the chains begin. There is no probe inside a `Gibbs` block."""

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        """The move for the next window, or for the kept draws; and each chain's memory."""
        raise NotImplementedError

    def observe(self, rows: Rows) -> None:
        """Take what the chains tuned by themselves. This follows every window, the last too."""

    def rescue(self, rows: Rows) -> tuple[int, ...]:
        """If some chains must move, the chain that each goes on from."""
        return ()

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        """Learn from a window that is not the last, and say whether the tuning has settled."""
        raise NotImplementedError

    def correlation(self, rows: Rows) -> float | None:
        """What to expect between transitions, if a draw may take several."""
        return None

    def forget(self) -> None:
        """Drop the draws that are kept for learning, as the density or the start has changed."""
        for tuner in self.tuners:
            tuner.forget()

    def generalise(self) -> None:
        """Go over to the most robust kernel that the user's choice allows."""
        for tuner in self.tuners:
            tuner.generalise()

    def repair(self) -> None:
        """Get ready to tune again, after draws that went badly."""
        self.forget()
        self.generalise()

    def describe(self) -> str:
        raise NotImplementedError


def tuned_step_sizes(rows: Rows) -> np.ndarray:
    """Each chain's, averaged over the part of the window in which it had settled."""
    return np.exp(np.log(rows.stats["step_size"][:, rows.length // 3 :]).mean(axis=1))


def shared(step_sizes: np.ndarray) -> np.ndarray:
    return np.full_like(step_sizes, np.exp(np.log(step_sizes).mean()))
