"""A run of one plan: the sum of its pieces, and the reasons to doubt it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sojourn.integration.integrand import Integrand
from sojourn.integration.nets import Net
from sojourn.integration.plan import Plan
from sojourn.integration.replicates import Replicates
from sojourn.integration.tally import Tally
from sojourn.integration.witnesses import Witnesses, summon, thin

REPLICATES = 16
# Points in each replicate of a piece, at the least.
LEAST_LENGTH = 32
# No piece falls below this share of the largest, so that each goes on looking for what it missed.
LEAST_SHARE = 1 / 32
# Sums of floats are good to about this many roundings.
ROUNDINGS = 4
DIAGONAL_POINTS = 128
# A value there of this many times any that the run has met is a sign of a peak.
TOWERING = 100


@dataclass(frozen=True)
class Tolerance:
    relative: float
    absolute: float

    def __call__(self, run: "Run") -> np.ndarray:
        return np.maximum(self.absolute, self.relative * np.abs(run.value))


class Run:
    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.tallies = tallies
        self.integrand = tallies[0].integrand
        self._jumps = self._tops = np.zeros(1)

    @property
    def count(self) -> int:
        return sum(tally.count for tally in self.tallies)

    def sum_up(self) -> None:
        self.value = reduce(np.add, [tally.value for tally in self.tallies])
        self.mass = reduce(np.add, [tally.mass for tally in self.tallies])
        self.missed = self._missed()
        rounding = ROUNDINGS * self.integrand.precision * self.mass
        floors = [rounding, self.missed, self._jumps / self.count]
        self.error = reduce(np.hypot, floors + [tally.error for tally in self.tallies])
        routine = np.array([tally.routine for tally in self.tallies])
        self._tails = [
            tally.tails(self.error, np.delete(routine, piece, axis=0).max(axis=0, initial=0))
            for piece, tally in enumerate(self.tallies)
        ]
        self.heavy = reduce(np.logical_or, [heavy for heavy, _ in self._tails])
        self.spiked = any(spike.any() for _, spike in self._tails)
        self.spiked |= bool((self._tops > TOWERING * self.tallies[0].greatest).any())

    def _missed(self) -> np.ndarray:
        return np.zeros(len(self.mass))

    def stranded(self) -> np.ndarray:
        """The share of the mass that is at each end of each axis, at the limit of floats."""
        return np.zeros((1, 2))

    def diverges(self, tolerance: np.ndarray) -> np.ndarray:
        """Where more than the tolerance lies as close to an end as floats can get."""
        found = self.stranded().sum() * self.mass > np.maximum(tolerance, self.error / 4)
        return found & self._at_the_ends() if len(found) > 1 and found.any() else found

    def _at_the_ends(self) -> np.ndarray:
        return np.ones(len(self.mass), bool)

    def shortfall(self, tolerance: np.ndarray) -> float:
        """The greatest ratio of an error to its tolerance."""
        return float(np.where(self.error > 0, self.error / tolerance, 0).max())

    def rate(self) -> float:
        return max(self.tallies, key=lambda tally: tally.count).rate()

    def least_count(self, tolerance: np.ndarray) -> float:
        """The points that any table needs, as none claims less error than one point's weight."""
        return float((self.mass / tolerance).max(initial=0, where=tolerance > 0))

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

    tallies: list[Replicates]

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
        self.plan, self.rng, self._witnesses = plan, net.rng, witnesses
        self._heard = [(0, 0)] * len(pieces)
        self._missed_by = [np.zeros(1)] * len(pieces)

    def start(self, count: int) -> "PlannedRun":
        """Take about this many points, half of them where they do the most good."""
        replicates, pieces = self.tallies[0].replicates, len(self.tallies)
        length = count // replicates if pieces == 1 else count // (2 * pieces * replicates)
        for tally in self.tallies:
            tally.grow(replicates << max(length, 1).bit_length() - 1)
        self.sum_up()
        while self.count < count and self.grow(self.mass, count - self.count):
            pass
        for tally in self.tallies:
            tally.keeping = False
        return self

    def look_along_diagonal(self) -> tuple[np.ndarray, np.ndarray]:
        """Of a box. It meets the middle, two corners, and every jump that is square to an axis.

        All replicates can miss the same sliver beside such a jump, so the error allows for a point
        on the wrong side. Returns the points and their values.
        """
        axes, shares = self.plan.axes, np.arange(DIAGONAL_POINTS) + self.rng.random()
        x = axes.low + axes.width * (shares / DIAGONAL_POINTS)
        values = self.integrand.probe(x)
        weighted = values * axes.width.prod()
        steps = np.abs(np.diff(weighted))
        self._jumps = (steps[:, 1:-1] - steps[:, :-2] - steps[:, 2:]).max(axis=1, initial=0)
        self._tops = np.abs(weighted).max(axis=1)
        self.sum_up()
        return x, values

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
        """Mass that other runs saw in places to which this one has not been."""
        for piece, tally in enumerate(self.tallies):
            count, heard = self._heard[piece]
            # More points can only clear a piece, so one that is clear need not be checked again.
            if count != tally.count and self._missed_by[piece].any():
                self._missed_by[piece], heard = np.zeros(1), 0
            found = [group.missed_by(tally) for group in self._witnesses[heard:]]
            self._missed_by[piece] = reduce(np.maximum, found, self._missed_by[piece])
            self._heard[piece] = tally.count, len(self._witnesses)
        return reduce(np.add, self._missed_by, super()._missed())

    def stranded(self) -> np.ndarray:
        if self.plan.flat:
            return super().stranded()
        share = (self.tallies[0].mass / self.mass).max(initial=0, where=self.mass > 0)
        return share * self.plan.stranded

    def _at_the_ends(self) -> np.ndarray:
        """The components that the stranded mass belongs to, or all if no kept point can tell."""
        points, _, weighted = self.tallies[0].sample()
        x, stretches = self.plan.place(0, points)[0], self.plan.axes.last_stretches
        far = ((x < stretches[:, :1]) | (x > stretches[:, 1:])).any(axis=0)
        shares = np.abs(weighted[:, far]).sum(axis=1) / (self.mass + 1e-320)
        return shares >= 1e-3 * shares.max()

    def importance(self, weighted: np.ndarray) -> np.ndarray:
        """One size for each point, in which every component's mass counts alike."""
        return (np.abs(weighted) / np.where(self.mass > 0, self.mass, 1)[:, None]).sum(axis=0)

    def testify(self, count: int, against: Plan | None = None) -> None:
        """Add about `count` points to the witnesses: any, or where a grid is all but empty."""
        if against and (against.peaks or against.flat):
            return
        picks = []
        for tally in self.tallies:
            points, _, weighted = tally.sample()
            # The root favours the outskirts, which are what another plan would miss.
            weights = self.importance(weighted)
            weights += np.sqrt(weights)
            if against:
                if not (gaps := against.grids[0].gaps()):
                    return
                x, empty = self.plan.place(tally.piece, points)[0], np.zeros(len(weights), bool)
                for axis, low, high in gaps:
                    empty |= (x[axis] >= low) & (x[axis] <= high)
                weights *= empty
            picks.append(thin(weights, count / len(self.tallies), self.rng))
        if any(chosen.size for chosen, _ in picks):
            self._witnesses.append(summon(self.tallies, picks))
