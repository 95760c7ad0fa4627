"""A stretch of warm-up draws, and what it says about whether the chains have settled."""

from typing import NamedTuple

import numpy as np

from sojourn.warmup.schedule import Schedule

# A chain whose surroundings hold at most exp(-this) of another's mass has nothing to contribute.
NEGLIGIBLE_LOG_MASS = 15.0
ENTROPY_ERROR = 0.25
"""Allowed for each coordinate, as the log of a spread from few draws is biased."""
# The pull on far draws over the mean pull is 2 for a normal density and 1 for exponential tails.
# The smallest of many ratios is allowed less.
FADED_PULL = 0.8
# Chains that spread this much further than the start's curvature suggests, and still disagree, are
# taken to be leaving for infinity.
RUNAWAY = 1e4


class Window(NamedTuple):
    """Arrays of shape (chain, draw, ...), in unconstrained coordinates."""

    positions: np.ndarray
    gradients: np.ndarray
    levels: np.ndarray
    """The log density."""

    def latest(self, draws: int) -> "Window":
        return Window(*(array[:, -draws:] for array in self))

    def then(self, later: "Window") -> "Window":
        return Window(*(np.concatenate(pair, axis=1) for pair in zip(self, later, strict=True)))

    def disagreement(self) -> np.ndarray:
        """For each coordinate, the variance between halves of chains over that within them."""
        chains, draws, size = self.positions.shape
        halves = self.positions[:, draws % 2 :].reshape(2 * chains, draws // 2, size)
        return halves.mean(axis=1).var(axis=0, ddof=1) / halves.var(axis=1).mean(axis=0)

    def stranded(self) -> tuple[list[int], int]:
        """Chains caught at a minor mode of negligible mass, and the chain at the highest density.

        The log of a mode's mass is its mean log density plus its entropy. The spread of the draws
        bounds the entropy from above, and the spread of the gradients from below, so a low but
        wide mode is never taken for a negligible one.
        """
        levels = self.levels.mean(axis=1)
        best = int(levels.argmax())
        size = self.positions.shape[-1]
        noise = max(self.levels[best].std(), np.sqrt(size / 2))
        low = levels < levels[best] - NEGLIGIBLE_LOG_MASS - 4 * noise
        if low.any():
            # A chain that has not yet spread over its mode has seen little change in the gradient.
            # One that cannot move at all is somewhere narrower than the others are.
            spread = self.positions.std(axis=1)
            spread = np.where(
                np.ptp(self.positions, axis=1) > 0,
                np.maximum(spread, 1 / self.gradients.std(axis=1)),
                0,
            )
            at_most = levels + np.log(spread).sum(axis=1)
            at_least = levels[best] - np.log(self.gradients[best].std(axis=0)).sum()
            low &= (at_most < at_least - NEGLIGIBLE_LOG_MASS - ENTROPY_ERROR * size) & np.isfinite(
                at_least
            )
        return np.flatnonzero(low).tolist(), best


class Pool:
    """The draws since the chains stopped drifting, as far as memory allows."""

    def __init__(self, start_scale: np.ndarray) -> None:
        self.far = RUNAWAY * np.maximum(start_scale, 1)
        self.window: Window | None = None

    def clear(self) -> None:
        self.window = None

    def add(self, window: Window, moving: bool, schedule: Schedule) -> Window:
        """The draws to learn from."""
        if self.window is not None and not moving:
            window = self.window.then(window).latest(min(schedule.longest, 9 * schedule.used // 10))
        self.window = None if moving else window
        return window

    def judge(self, window: Window, mapped: Window) -> tuple[bool, np.ndarray]:
        """Whether the chains have mixed, in the `mapped` coordinates; and which run away."""
        disagreement = mapped.disagreement()
        runaway = ~(window.positions.std(axis=1).mean(axis=0) < self.far) & ~(disagreement < 0.1)
        mixed = disagreement.max() < 1 + np.log(len(runaway)) / 4
        return bool(mixed and not runaway.any()), runaway


def drifting(energy: np.ndarray, size: int) -> bool:
    """Whether the energy is still falling, or differs between chains, beyond its noise."""
    half = energy.shape[1] // 2
    early, late = energy[:, :half], energy[:, half:]
    noise = max(np.median(late.std(axis=1)), np.sqrt(size))
    steady = abs(late.mean() - early.mean()) < 1.5 * noise
    return not (steady and np.ptp(late.mean(axis=1)) < 4 * noise)


def heavy_tailed(positions: np.ndarray, gradients: np.ndarray) -> bool:
    """Whether, for some coordinate, the pull towards the centre fades with the distance from it."""
    squares, pulls = positions * positions, np.abs(gradients)
    far = np.einsum("ij,ij->j", squares, pulls) / squares.sum(axis=0)
    return bool((far < (FADED_PULL - np.log(len(far)) / 20) * pulls.mean(axis=0)).any())
