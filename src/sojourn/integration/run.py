"""A run of one plan: the sum of its pieces, and the reasons to doubt it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from sojourn.integration.integrand import Integrand
from sojourn.integration.nets import Net
from sojourn.integration.plan import Plan
from sojourn.integration.tally import Replicates, Tally

REPLICATES = 16
# Points in each replicate of a piece, at the least.
LEAST_LENGTH = 32
# No piece falls below this share of the largest, so that each goes on looking for what it missed.
LEAST_SHARE = 1 / 32
# A run has not been where its weights would be this many times the greatest that it has met.
BEYOND = 2
# Sums of floats are good to about this many roundings.
ROUNDINGS = 4


@dataclass(frozen=True)
class Tolerance:
    relative: float
    absolute: float

    def __call__(self, run: "Run") -> np.ndarray:
        return np.maximum(self.absolute, self.relative * np.abs(run.value))


class Witnesses(NamedTuple):
    """Points from an earlier run, the sizes of their values, and the mass that each stands for."""

    x: np.ndarray
    sizes: np.ndarray
    masses: np.ndarray


class Run:
    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.tallies = tallies
        self.integrand = tallies[0].integrand

    @property
    def count(self) -> int:
        return sum(tally.count for tally in self.tallies)

    def sum_up(self) -> None:
        self.value = reduce(np.add, [tally.value for tally in self.tallies])
        self.mass = reduce(np.add, [tally.mass for tally in self.tallies])
        self.missed = self._missed()
        rounding = ROUNDINGS * self.integrand.precision * self.mass
        parts = [rounding, self.missed, *(tally.error for tally in self.tallies)]
        self.error = reduce(np.hypot, parts)
        self._tails = [tally.tails(self.error) for tally in self.tallies]
        self.heavy = reduce(np.logical_or, [heavy for heavy, _ in self._tails])
        self.spiked = any(spike.any() for _, spike in self._tails)

    def _missed(self) -> np.ndarray:
        return np.zeros(len(self.mass))

    def stranded(self) -> np.ndarray:
        """The share of the mass that is at each end of each axis, at the limit of floats."""
        return np.zeros((1, 2))

    def shortfall(self, tolerance: np.ndarray) -> float:
        """The greatest ratio of an error to its tolerance."""
        return float(np.where(self.error > 0, self.error / tolerance, 0).max())

    def rate(self) -> float:
        return max(self.tallies, key=lambda tally: np.nansum(tally.error / self.error)).rate()

    def needed(self, tolerance: np.ndarray, rate: float) -> float:
        """The points in all at which the tolerance would be met."""
        return self.count * min(self.shortfall(tolerance), 1e30) ** (1 / rate)

    def grow(self, tolerance: np.ndarray, room: float) -> bool:
        """Aim a little past the tolerance. False if there is no room for more points."""
        wanted = 1.1 * self.needed(tolerance, self.rate()) - self.count
        count = int(min(self.count, max(wanted, self.count / 4), room))
        if count:
            self.tallies[0].grow(count)
            self.sum_up()
        return count > 0


class PlannedRun(Run):
    """`witnesses` is shared between the runs of one integral, and grows."""

    tallies: Sequence[Replicates]

    def __init__(
        self,
        integrand: Integrand,
        plan: Plan,
        net: Net,
        witnesses: list[Witnesses],
        replicates: int = REPLICATES,
    ) -> None:
        pieces = range(len(plan.grids))
        super().__init__([Replicates(integrand, plan, piece, net, replicates) for piece in pieces])
        self.plan, self._witnesses = plan, witnesses
        self._factors: list[tuple[np.ndarray, np.ndarray]] = []

    def start(self, count: int) -> "PlannedRun":
        """Take about this many points, half of them where they do the most good."""
        replicates, pieces = self.tallies[0].replicates, len(self.tallies)
        length = count // replicates if pieces == 1 else count // (2 * pieces * replicates)
        for tally in self.tallies:
            tally.grow(replicates << max(length, 1).bit_length() - 1)
        self.sum_up()
        while self.count < count and self.grow(self.mass, count - self.count):
            pass
        return self

    def grow(self, tolerance: np.ndarray, room: float) -> bool:
        """Double the piece that has the most variance for each of its points."""
        fitting = [piece for piece, tally in enumerate(self.tallies) if tally.count <= room]
        if not fitting:
            return False
        piece = max(fitting, key=lambda piece: self._need(piece, tolerance))
        self.tallies[piece].grow(self.tallies[piece].count)
        self.sum_up()
        return True

    def _need(self, piece: int, tolerance: np.ndarray) -> float:
        if len(self.tallies) == 1:
            return 0
        tally = self.tallies[piece]
        least = LEAST_SHARE * max(other.count for other in self.tallies)
        if tally.count < max(least, LEAST_LENGTH * tally.replicates):
            return np.inf
        error = np.hypot(tally.error, self._missed_by[piece])
        error = np.where(self._tails[piece][0], self.error, error)
        return np.nansum((error / tolerance) ** 2) / tally.count

    def _missed(self) -> np.ndarray:
        """Mass that other runs saw in places to which this one has not been.

        A plan that overlooks a peak looks precise by its own points. Only others' can expose it.
        """
        self._missed_by = np.zeros((len(self.tallies), len(self.mass)))
        fresh = self._witnesses[len(self._factors) :]
        self._factors += [self.plan.factors_at(group.x) for group in fresh]
        for group, (shares, factors) in zip(self._witnesses, self._factors, strict=True):
            for tally, missed in zip(self.tallies, self._missed_by, strict=True):
                weights = group.sizes * factors[tally.piece]
                if (beyond := weights > BEYOND * tally.greatest[:, None]).any():
                    # More mass than weight / count would have been hit by now.
                    masses = np.minimum(group.masses * shares[tally.piece], weights / tally.count)
                    np.maximum(missed, masses.sum(axis=1, where=beyond), out=missed)
        return self._missed_by.sum(axis=0)

    def stranded(self) -> np.ndarray:
        if self.plan.flat:
            return super().stranded()
        share = np.nan_to_num(self.tallies[0].mass / self.mass).max()
        return share * self.plan.grids[0].stranded(self.plan.axes)

    def importance(self, weighted: np.ndarray) -> np.ndarray:
        """One size for each point, in which every component's mass counts alike."""
        return (np.abs(weighted) / np.where(self.mass > 0, self.mass, 1)[:, None]).sum(axis=0)

    def testify(self, count: int, rng: np.random.Generator) -> None:
        """Add about `count` of this run's points to the witnesses."""
        parts = []
        for tally in self.tallies:
            points, values, weighted = tally.sample()
            # The root favours the outskirts, which are what another plan would miss.
            chosen, chances = thin(
                np.sqrt(self.importance(weighted)), count / len(self.tallies), rng
            )
            masses = weighted[:, chosen] / (chances * points.shape[1])
            groups = [(points.take(chosen, axis=1), values[:, chosen], masses)]
            groups += [(at, value, weight / tally.count) for at, value, weight in tally.records]
            parts += [(self.plan.place(tally.piece, at)[0], *rest) for at, *rest in groups]
        x, values, masses = map(np.hstack, zip(*parts, strict=True))
        if x.size:
            self._witnesses.append(Witnesses(x, np.abs(values), np.abs(masses)))


def thin(
    weights: np.ndarray, count: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to about `count` indices, each chosen with a chance in proportion to its weight."""
    chances = np.minimum(weights * (count / weights.sum()), 1)
    chosen = (rng.random(len(weights)) < chances).nonzero()[0]
    return chosen, chances[chosen]


def effective_count(weights: np.ndarray) -> float:
    """How many equal weights would give as precise a mean (Kish)."""
    scaled = weights / (weights.max() + 1e-320)
    return float(scaled.sum() ** 2 / max(scaled @ scaled, 1))
