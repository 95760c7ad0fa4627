"""Running sums of weighted values, in bounded memory, with their errors and their tails."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sojourn.integration.integrand import Integrand
from sojourn.support.pareto import K_LIMIT, tail_length, tail_shape

# The greatest values that are kept for each component; they give k to within about 0.1.
TAIL = 256
# Past this k the variance is infinite, and a standard error means nothing.
HEAVY_K = 0.5
# Among many components some k is high by chance, so the limit rises with the log of their number.
K_NOISE = 0.05
# Past this k a tail is treated as a power law.
LONG_K = 0.2
# The lead of the greatest value is measured over the value of this rank.
RUNNER_UP = 8
# A lead of this many times the spread of the rest of the tail is a graze of something unseen.
SPIKE = 10
# A tail is harmless if its lead moves the estimate by less than this share of the error.
HARMLESS = 0.2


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

    @property
    def routine(self) -> np.ndarray:
        """A contribution to the estimate that several single points have matched."""
        return (self.greatest - self._lead) / self.count

    def tails(self, error: np.ndarray, routine: Any) -> tuple[np.ndarray, np.ndarray]:
        """Which components are too heavy-tailed for this error to hold, and which have a spike.

        `routine` is that of the other pieces. A tail below it is the fringe of what they cover.
        """
        heavy = self._lead / self.count > np.maximum(HARMLESS * error, routine)
        limit = min(HEAVY_K + K_NOISE * math.log(len(error)), K_LIMIT)
        for component in (heavy & ~self._spike).nonzero()[0]:
            heavy[component] = self._shape(component) > limit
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
