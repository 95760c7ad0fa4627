"""Looking over the whole region: for any value that is not zero, and for peaks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sojourn.integration.integrand import Integrand, Target
from sojourn.integration.peaks import find_peaks
from sojourn.integration.plan import LEAST_BACKGROUND, Peak, Plan
from sojourn.integration.run import PlannedRun
from sojourn.integration.witnesses import Witnesses

# The search goes on to this many values that are not zero, so a like peak would have been hit too.
ENOUGH_HITS, MOST_SEARCHED = 32, 2**21
# It also looks at scales down to 10 to this power, and up to its reciprocal if unbounded.
LEAST_SCALE = -24
MOST_LEADS, MOST_RESCALINGS = 8192, 3
# A peak this many e-folds lighter than the rest is left to the background.
NEGLIGIBLE = 25
# One that spans this share of the region's width is the background.
BROAD = 0.7


class Search:
    """`leads` are points, with their values, that a survey may lack: rare hits, and probes."""

    def __init__(self, integrand: Integrand, base: Plan, rng: np.random.Generator) -> None:
        self.integrand, self.base, self.rng = integrand, base, rng
        self.leads: list[tuple[np.ndarray, np.ndarray]] = []
        self.heights = np.zeros(1)
        self.scarce = self._done = False

    def for_values(self, survey: PlannedRun, another: Callable[[int], PlannedRun]) -> None:
        """Once only, and only if some component is nearly always zero."""
        hits = np.count_nonzero(survey.tallies[0].sample().values, axis=1)
        if self._done or hits.min() >= ENOUGH_HITS:
            return
        self._done = True
        for _, values in self.leads:
            self.heights = np.maximum(self.heights, np.abs(values).max(axis=1))
        room = self.integrand.most_evaluations - self.integrand.evaluations
        stop, sought = self.integrand.evaluations + min(MOST_SEARCHED, room / 2), hits >= 0
        while True:
            points, values, _ = survey.tallies[0].sample()
            self._note(points, values, sought, lambda at: self.base.place(0, at)[0])
            if not self.heights.all():
                x = self._at_other_scales(self.base.place(0, points[:, :MOST_LEADS])[0])
                self._note(x, self.integrand.probe(x), self.heights == 0, lambda at: at)
            sought, count = hits < ENOUGH_HITS, 2 * points.shape[1]
            if not sought.any() or self.integrand.evaluations + count + MOST_LEADS > stop:
                break
            survey = another(count)
            hits += np.count_nonzero(survey.tallies[0].sample().values, axis=1)
        self.scarce = bool(((hits < ENOUGH_HITS / 4) & (self.heights > 0)).any())

    def _note(
        self,
        points: np.ndarray,
        values: np.ndarray,
        sought: np.ndarray,
        place: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.heights = np.maximum(self.heights, np.abs(values).max(axis=1))
        columns = values[sought].any(axis=0).nonzero()[0][:MOST_LEADS]
        self.leads.append((place(points.take(columns, axis=1)), values[:, columns]))

    def _at_other_scales(self, x: np.ndarray) -> np.ndarray:
        """Points drawn towards the origin or a corner, or pushed out along unbounded axes."""
        axes, rng = self.base.axes, self.rng
        corner = np.where(rng.random(x.shape) < rng.random(x.shape[1]), axes.low, axes.high)
        focus = np.where(axes.closed & (rng.random(x.shape[1]) < 0.5), corner, axes.origin)
        spread = rng.uniform(-1, 1, x.shape[1]) ** 3
        powers = LEAST_SCALE * np.where(axes.closed, np.abs(spread), spread)
        return axes.clip(focus + (x - focus) * 10.0**powers)

    def best_lead(self) -> np.ndarray | None:
        if not self.heights.any():
            return None
        x, values = map(np.hstack, zip(*self.leads, strict=True))
        return x[:, [Target(self.integrand, self.heights).of(values).argmax()]]

    def for_peaks(
        self, survey: PlannedRun, runs: list[PlannedRun]
    ) -> tuple[Plan, Target, Witnesses] | None:
        """A mixture, the target that it fits, and its tops as witnesses.

        The point that weighs most in each of `runs` may be a graze of a peak.
        """
        points, values, weighted = survey.tallies[0].sample()
        seen = (self.base.place(0, points[:, :MOST_LEADS])[0], values[:, :MOST_LEADS])
        heaviest = [_heaviest(run) for run in runs]
        x, values = map(np.hstack, zip(seen, *self.leads, *heaviest, strict=True))
        grazes = [at for (at, _), run in zip(heaviest, runs, strict=True) if run.spiked]
        floors = np.median(np.abs(weighted), axis=1, keepdims=True)
        scales = np.where(survey.mass > 0, survey.mass, self.heights)
        for _ in range(MOST_RESCALINGS):
            target = Target(self.integrand, scales)
            logs = target.of(values)
            starts = [*grazes, x[:, [logs.argmax()]]]
            if not values.any() or not (peaks := find_peaks(target, starts, x, logs, self.rng)):
                return None
            peaks = [peak for peak in peaks if not self._broad(peak)] or peaks
            tops = np.hstack([peak.centre for peak in peaks])
            sizes = np.abs(self.integrand.probe(tops))
            masses = np.exp(np.log(sizes) - target.of(sizes) + [peak.log_mass for peak in peaks])
            before, scales = scales, masses.sum(axis=1) + floors[:, 0]
            # A component whose mass was underrated may have drowned the peaks of the others.
            if len(scales) == 1 or (scales <= 1e3 * before).all():
                break
        target = Target(self.integrand, scales)
        weighed = zip(peaks, target.of(masses), strict=True)
        peaks = [replace(peak, log_mass=log) for peak, log in weighed if log > -NEGLIGIBLE]
        background = max(target.of(floors)[0], np.log(LEAST_BACKGROUND))
        plan = Plan.around(self.base.axes, peaks, background)
        return (plan, target, Witnesses(tops, sizes, masses)) if peaks else None

    def _broad(self, peak: Peak) -> bool:
        """Whether it is the top of the background, which has its piece already."""
        return peak.log_mass - peak.log_top > np.log(BROAD * self.base.axes.width).sum()


def _heaviest(run: PlannedRun) -> tuple[np.ndarray, np.ndarray]:
    batches = [
        (tally, batch) for tally in run.tallies for batch in (tally.sample(), *tally.records)
    ]
    pulls = [run.importance(batch.weighted) / tally.count for tally, batch in batches]
    index = int(np.argmax([pull.max() for pull in pulls]))
    (tally, batch), column = batches[index], [pulls[index].argmax()]
    return run.plan.place(tally.piece, batch.points[:, column])[0], batch.values[:, column]
