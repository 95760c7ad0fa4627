"""Running sums of weighted values, in bounded memory, with their errors and their tails."""

import math
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from sojourn.integration.integrand import Integrand
from sojourn.integration.nets import Net
from sojourn.integration.plan import Plan
from sojourn.support.pareto import tail_length, tail_shape

# The greatest values that are kept for each component; they give k to within about 0.1.
TAIL = 256
# Past this k the variance is infinite, and a standard error means nothing.
HEAVY_K = 0.5
# Past this k a tail is treated as a power law.
LONG_K = 0.2
# The lead of the greatest value is measured over the value of this rank.
RUNNER_UP = 8
# A lead of this many times the spread of the rest of the tail is a graze of something unseen.
SPIKE = 10
# A tail is harmless if its lead moves the estimate by less than this share of the error.
HARMLESS = 0.2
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


class Tally:
    """Every array has an entry for each component. `mass` is the integral of the absolute value."""

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand
        self.count = 0
        self.value = self.error = self.mass = self.greatest = np.zeros(1)
        self.varies = self.long = np.zeros(1, bool)
        self._tail = self._first = np.zeros((1, 0))
        self._poles: np.ndarray | None = None

    def grow(self, count: int) -> None:
        """Add about this many points. Those taken before the budget ends still count."""
        try:
            self._take(count)
        finally:
            if self.count:
                self._sum_up()
                self._study_tail()

    def _take(self, count: int) -> None:
        raise NotImplementedError

    def _sum_up(self) -> None:
        raise NotImplementedError

    def rate(self) -> float:
        """The power of the number of points by which the error has been falling."""
        return 0.5

    def _note(self, weighted: np.ndarray) -> int | None:
        """Update all but the value and its error; return the column of a new record, if any."""
        sizes, count = np.abs(weighted), weighted.shape[1]
        if not self.count:
            self._tail, self._first = np.zeros((len(sizes), TAIL + 1)), weighted[:, :1]
        if not self.varies.all():
            self.varies = self.varies | (weighted != self._first).any(axis=1)
        self.count += count
        self.mass = self.mass + (sizes.sum(axis=1) - count * self.mass) / self.count
        entering = (sizes > self._tail[:, :1]).any(axis=0).nonzero()[0]
        if not entering.size:
            return None
        sizes = sizes.take(entering, axis=1)
        joined = np.concatenate([self._tail, sizes], axis=1)
        joined.partition(entering.size, axis=1)
        self._tail = joined[:, entering.size :].copy()
        before, self.greatest = self.greatest, self._tail.max(axis=1)
        if not (self.greatest > before).any():
            return None
        gains = np.where(self.greatest > before, self.greatest / before, 0)
        return int(entering[sizes[gains.argmax()].argmax()])

    def _study_tail(self) -> None:
        length = min(tail_length(self.count), TAIL)
        if length < 2 * RUNNER_UP:
            self._lead, self._spike = np.zeros(len(self.mass)), np.zeros(len(self.mass), bool)
            return
        tail = np.sort(self._tail, axis=1)[:, -length - 1 :]
        self._lead = tail[:, -1] - tail[:, -RUNNER_UP]
        rounding = 1e3 * self.integrand.precision * tail[:, -1]
        self._spike = self._lead > SPIKE * (tail[:, -RUNNER_UP] - tail[:, 0]) + rounding
        self._shape = cache(lambda component: tail_shape(tail[component]))
        # Under a power law the few greatest values make the error, and a run that lacks them looks
        # precise. The values just below say how great they would have been.
        high, middle = tail[:, -(length // 16 + 1)], tail[:, -(length // 4 + 1)]
        self.long = high - middle > 4**LONG_K * (middle - tail[:, 0]) + rounding
        lacking = self.long * (high - middle) * math.sqrt(length) / 2
        self.error = np.maximum(self.error, lacking / self.count)

    def tails(self, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which components are too heavy-tailed for this error to hold, and which have a spike."""
        heavy = self._lead / self.count > HARMLESS * error
        for component in (heavy & ~self._spike).nonzero()[0]:
            heavy[component] = self._shape(component) > HEAVY_K
        return heavy if self._poles is None else heavy | self._poles, self._spike


def spread(values: np.ndarray) -> np.ndarray:
    """The root of the sum of squares along the last axis, for values of any size."""
    unit = np.abs(values).max(axis=-1, keepdims=True) + 1e-320
    return np.sqrt(np.square(values / unit).sum(axis=-1)) * unit[..., 0]


class Draws(Tally):
    """Independent points. `draw(n)` gives their weighted values."""

    def __init__(self, integrand: Integrand, draw: Callable[[int], np.ndarray]) -> None:
        super().__init__(integrand)
        self._draw, self._spread = draw, np.zeros(1)

    def _take(self, count: int) -> None:
        stop = self.count + count
        while (size := min(stop - self.count, self.integrand.batch)) > 0:
            weighted, before = self._draw(size), self.count
            self._note(weighted)
            mean = weighted.mean(axis=1)
            between = (mean - self.value) * math.sqrt(before * size / self.count)
            within = spread(weighted - mean[:, None])
            self._spread = np.hypot(self._spread, np.hypot(between, within))
            self.value = self.value + (mean - self.value) * (size / self.count)

    def _sum_up(self) -> None:
        self.error = self._spread / math.sqrt(self.count * (self.count - 1))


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
        one_point = np.where(
            agree,
            self.greatest,
            0 if self.plan.flat else self.mass,
        )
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
