"""The tally of one piece on randomised nets, whose error comes from how the replicates differ."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from sojourn.integration.integrand import Integrand
from sojourn.integration.nets import Net
from sojourn.integration.plan import Plan
from sojourn.integration.tally import RUNNER_UP, Tally, spread

# No scrambled net's error falls faster, on average, than this power of its size (Owen 1997).
BEST_RATE = 1.5
# One scramble's error can fall faster for a while, but a fall past this power is taken for luck.
LUCKY_RATE = 2
# Errors are noted at each doubling, from this many points in a replicate.
FIRST_LEVEL = 16
# Numbers, of points and values, that a run keeps to learn from.
KEPT_NUMBERS = 2**21


class Batch(NamedTuple):
    points: np.ndarray
    values: np.ndarray
    weighted: np.ndarray


class Replicates(Tally):
    """One piece of a plan, on independent randomisations of a net."""

    def __init__(
        self, integrand: Integrand, plan: Plan, piece: int, net: Net, replicates: int
    ) -> None:
        super().__init__(integrand)
        self.plan, self.piece, self.replicates = plan, piece, replicates
        self.kept: list[Batch] = []
        self.keeping = True
        self.records: deque[Batch] = deque(maxlen=RUNNER_UP)
        self._net, self._masks = net, net.masks(replicates)
        self._sums = np.zeros((1, replicates))
        self._levels: dict[int, np.ndarray] = {}
        self._errors: dict[int, np.ndarray] = {}

    def _take(self, count: int) -> None:
        stop = (self.count + count) // self.replicates
        while (start := self.count // self.replicates) < stop:
            batch = self.integrand.batch
            for points in self._net.points(self._masks, start, stop, batch):
                self._add(points.reshape(len(points), -1))
                if self.integrand.batch != batch:
                    break

    def _add(self, points: np.ndarray) -> None:
        x, factor = self.plan.place(self.piece, points)
        if self.plan.learned and not self.count:
            self._poles = np.zeros(math.prod(self.integrand.shape or ()), bool)
        values = self.integrand(x, lambda: self.plan.place(self.piece, points)[0], self._poles)
        batch = Batch(points, values, values * factor)
        start = self.count // self.replicates
        record = self._note(batch.weighted)
        stop = self.count // self.replicates
        held = self.count * (len(x) + 2 * len(values)) * len(self.plan.grids)
        if not self.kept or (self.keeping and held <= KEPT_NUMBERS):
            self.kept.append(batch)
        elif record is not None:
            self.records.append(Batch(*(part[:, [record]] for part in batch)))
        rows = batch.weighted.reshape(len(values), self.replicates, -1)
        level = max(1 << start.bit_length(), FIRST_LEVEL)
        while level < stop:
            self._levels[level] = self._sums + rows[:, :, : level - start].sum(axis=2)
            level *= 2
        self._sums = self._sums + rows.sum(axis=2)
        if level == stop:
            self._levels[level] = self._sums

    def _sum_up(self) -> None:
        size = self.count // self.replicates
        levels, self._levels = self._levels | {size: self._sums}, {}
        means = np.array([sums / level for level, sums in levels.items()])
        centres = means.mean(axis=2, keepdims=True)
        # With R - 3 for R - 1 this is the sd of Student's t, which allows for R being small.
        errors = spread(means - centres) / math.sqrt(self.replicates * (self.replicates - 3))
        self._errors |= dict(zip(levels, errors, strict=True))
        self.value = centres[-1, :, 0]
        # Replicates can agree by luck, or because all miss the same sliver beside a jump. So the
        # error may not fall faster than is possible, nor vanish while the values differ.
        recent = [(level, error) for level, error in self._errors.items() if 8 * level >= size]
        self.error = np.max(
            [error * (level / size) ** LUCKY_RATE for level, error in recent], axis=0
        )
        agree = self.varies & (errors[-1] <= 8 * self.integrand.precision * self.mass)
        # A table has bins too rare to have been hit, and a point in one may weigh nothing.
        one_point = np.where(agree, self.greatest, 0 if self.plan.flat else self.mass)
        self.error = np.maximum(self.error, one_point / self.count)

    def rate(self) -> float:
        levels = list(self._errors)[-5:]
        first, last = ((self._errors[levels[end]] / (self.mass + 1e-320)).sum() for end in (0, -1))
        fall = np.log(first / last) / np.log(levels[-1] / levels[0])
        return min(max(float(fall), 0.5), BEST_RATE) if math.isfinite(fall) else 0.5

    def sample(self) -> Batch:
        """The points that were kept, which are a fair sample."""
        if len(self.kept) > 1:
            self.kept = [Batch(*map(np.hstack, zip(*self.kept, strict=True)))]
        return self.kept[0]
