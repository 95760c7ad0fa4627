"""Choosing a plan: make candidates, try each on points of its own, and keep the best.

The points of a trial never enter the estimate, so the choice cannot bias it. Effort is counted in
evaluations, not seconds, so that a seed gives one answer.
"""

from collections.abc import Callable

import numpy as np

from sojourn.integration import learn
from sojourn.integration.integrand import Integrand, Target
from sojourn.integration.nets import Net
from sojourn.integration.peaks import MOST_COORDINATES, find_peaks
from sojourn.integration.plan import Plan
from sojourn.integration.run import PlannedRun, Run, Witnesses, effective_count

LEAST_TRIAL, MOST_TRIAL = 2**11, 2**16
# Making a candidate takes as long as this many coordinates of a cheap integrand's points.
OVERHEAD = 150_000
# A step is taken if the work that remains is this many times what learning will have cost.
PAYBACK = 3
# A sequence of steps goes on while each cuts the error to this share.
PROGRESS, MOST_STEPS = 0.85, 8
# A relative error above this says only that the integrand has not been resolved.
UNRESOLVED = 0.2
# If a smaller share of the first points carries the mass, more peaks may lie between them.
CONCENTRATED = 0.02
# The search goes on to this many values that are not zero, so a like peak would have been hit too.
ENOUGH_HITS, MOST_SEARCHED = 32, 2**21
# The search also looks at scales down to 10 to this power, and up to its reciprocal if unbounded.
LEAST_SCALE = -24
FIRST_WITNESSES, WITNESSES, MOST_LEADS = 1024, 256, 8192


class Adapter:
    def __init__(self, integrand: Integrand, net: Net, base: Plan, eager: bool) -> None:
        self.integrand, self.net, self.base, self.eager = integrand, net, base, eager
        self.witnesses: list[Witnesses] = []
        self.scarce = False
        self._searched = False
        self._leads: list[tuple[np.ndarray, np.ndarray]] = []

    def run(self, plan: Plan, count: int) -> PlannedRun:
        return PlannedRun(self.integrand, plan, self.net, self.witnesses).start(count)

    def improve(self, run: PlannedRun, tolerance: Callable[[Run], np.ndarray]) -> None:
        """Leave in `best` the run whose plan should be used, even if the budget ends first."""
        self.best, self._first, self._tolerance = run, run, tolerance
        self._began, self._rate = self.integrand.evaluations, min(run.rate(), 1)
        self._size = min(max(1 << (run.count // 4).bit_length() - 1, LEAST_TRIAL), MOST_TRIAL)
        alarmed = run.spiked or run.heavy.any() or not run.mass.all() or self._concentrated(run)
        if not (alarmed or self.eager or self._worth(1)):
            return
        run.testify(FIRST_WITNESSES, self.net.rng)
        survey = run if run.plan is self.base else self._survey(self._size)
        start = self._search(survey)
        if not run.plan.peaks:
            self._try(learn.scanned(run, self._target(), start))
        if self.base.axes.size <= MOST_COORDINATES:
            self._try_mixtures(survey, alarmed)
        self._follow(learn.reshaped, self.best)

    def _concentrated(self, run: PlannedRun) -> bool:
        if run.plan is not self.base:
            return bool((run.missed > run.error / 2).any())
        weights = run.importance(run.tallies[0].sample().weighted)
        return effective_count(weights) < CONCENTRATED * len(weights)

    def _try_mixtures(self, survey: PlannedRun, alarmed: bool) -> None:
        mixture = self.best
        if alarmed or self._worth(6):
            plan = self._around_peaks(survey)
            doubtful = self.best.heavy.any() or self.best.spiked
            if plan and (len(plan.peaks) > 1 or doubtful or self._worth(1)):
                mixture = self._try(plan) or mixture
                if self._worth(1 + len(plan.peaks)):
                    self._try(learn.scanned(mixture, self._target()))
        if self._worth(16):
            rng = self.net.rng
            mixture = self._follow(lambda run: learn.refitted(run, rng), mixture, cost=8, grace=1)
            if mixture.plan.peaks and mixture is not self.best:
                self._follow(learn.reshaped, mixture)

    def _follow(
        self,
        step: Callable[[PlannedRun], Plan | None],
        run: PlannedRun,
        cost: int = 1,
        grace: int = 0,
    ) -> PlannedRun:
        """Repeat a step while it helps, or fails to `grace` times. Return the best of the line."""
        best = run
        for _ in range(MOST_STEPS):
            if not self._worth(cost) or (trial := self._try(step(run))) is None:
                break
            stalled = self._score(trial) > PROGRESS * self._score(best)
            grace -= stalled and _relative_error(best) < UNRESOLVED
            run, best = trial, min(best, trial, key=self._score)
            if grace < 0:
                break
        return best

    def _try(self, plan: Plan | None) -> PlannedRun | None:
        if plan is None:
            return None
        trial = self.run(plan, max(self._size, LEAST_TRIAL // 2 * len(plan.grids)))
        trial.testify(WITNESSES, self.net.rng)
        self.best.sum_up()
        if _relative_error(trial) < UNRESOLVED and self._left(trial) < self._left(self.best):
            self.best = trial
        return trial

    def _score(self, run: PlannedRun) -> float:
        """The relative error for a fixed amount of work."""
        return _relative_error(run) * (run.count * run.plan.cost) ** self._rate

    def _left(self, run: PlannedRun) -> float:
        """The work to finish with a plan, on a scale that is only good for comparing."""
        work = self._score(run) ** (1 / self._rate)
        if run is not self._first:
            return work
        # The first run keeps its points, and the doubt about so noisy a comparison.
        done = run.count / max(run.needed(self._tolerance(run), self._rate), 2 * run.count)
        return work * (1 - done) * (2 if self.eager and run.plan is self.base else 0.7)

    def _worth(self, steps: int) -> bool:
        best, tolerance = self.best, self._tolerance(self.best)
        rate = best.rate() if best is self._first else max(self._rate, 0.75)
        needed = best.needed(tolerance, rate)
        if best.heavy.any() or (best.error > UNRESOLVED * best.mass).any():
            needed = max(needed, 2**22)
        # No table claims an error of less than one point's weight, however good it is.
        least = np.nan_to_num(best.mass / tolerance, posinf=0).max()
        spent = self.integrand.evaluations - self._began
        cost = spent + steps * (self._size + OVERHEAD / (self.base.axes.size + 3))
        return (needed - max(least, best.count)) * best.plan.cost > PAYBACK * cost

    def _target(self) -> Target:
        masses = self.best.mass
        return Target(self.integrand, np.where(masses > 0, masses, self._heights()))

    def _heights(self) -> np.ndarray:
        found = [np.abs(values).max(axis=1, initial=0) for _, values in self._leads]
        return np.max([np.zeros(len(self.best.mass)), *found], axis=0)

    def _survey(self, count: int) -> PlannedRun:
        """A fresh look at the whole region."""
        survey = self.run(self.base, count)
        survey.testify(FIRST_WITNESSES, self.net.rng)
        return survey

    def _search(self, survey: PlannedRun) -> np.ndarray | None:
        """Look further for an integrand that is nearly always zero. Return the highest point."""
        hits = np.count_nonzero(survey.tallies[0].sample().values, axis=1)
        if self._searched or hits.min() >= ENOUGH_HITS:
            return None
        self._searched = True
        room = self.integrand.most_evaluations - self.integrand.evaluations
        stop, count = self.integrand.evaluations + min(MOST_SEARCHED, room / 2), self._size
        while hits.min() < ENOUGH_HITS and self.integrand.evaluations + 2 * count < stop:
            self._note_leads(survey, hits < ENOUGH_HITS)
            survey = self._survey(count)
            hits += np.count_nonzero(survey.tallies[0].sample().values, axis=1)
            if not self._heights().all():
                x = self._at_other_scales(survey)
                self._leads.append(_hits(x, self.integrand.probe(x), self._heights() == 0))
            count = min(2 * count, max(survey.tallies[0].sample().points.shape[1], LEAST_TRIAL))
            count = 2 * count if count == survey.count else count
        self._note_leads(survey, hits >= 0)
        self.scarce = bool(((hits < ENOUGH_HITS / 4) & (self._heights() > 0)).any())
        x, values = map(np.hstack, zip(*self._leads, strict=True))
        return x[:, [self._target().of(values).argmax()]] if x.size else None

    def _note_leads(self, survey: PlannedRun, components: np.ndarray) -> None:
        points, values, _ = survey.tallies[0].sample()
        points, values = _hits(points, values, components)
        self._leads.append((self.base.place(0, points)[0], values))

    def _at_other_scales(self, survey: PlannedRun) -> np.ndarray:
        """Points drawn towards the origin or a corner, or pushed out along unbounded axes."""
        axes, rng = self.base.axes, self.net.rng
        x = self.base.place(0, survey.tallies[0].sample().points[:, :MOST_LEADS])[0]
        corner = np.where(rng.random(x.shape) < rng.random(x.shape[1]), axes.low, axes.high)
        focus = np.where(axes.closed & (rng.random(x.shape[1]) < 0.5), corner, axes.origin)
        powers = LEAST_SCALE * rng.uniform(-1, 1, x.shape[1]) ** 3
        powers = np.where(axes.closed, -np.abs(powers), powers)
        return axes.clip(focus + (x - focus) * 10.0**powers)

    def _around_peaks(self, survey: PlannedRun) -> Plan | None:
        points, values, weighted = survey.tallies[0].sample()
        seen = (self.base.place(0, points[:, :MOST_LEADS])[0], values[:, :MOST_LEADS])
        heaviest = [self._heaviest(run) for run in dict.fromkeys([self._first, self.best])]
        x, values = map(np.hstack, zip(seen, *self._leads, *heaviest, strict=True))
        if not values.any():
            return None
        target = Target(self.integrand, np.abs(values).max(axis=1))
        logs = target.of(values)
        alarms = [at for at, value in heaviest if value.any()]
        starts = np.hstack([x[:, [logs.argmax()]], *(alarms if self.best.spiked else [])])
        peaks = find_peaks(target, starts[:, ::-1], x, logs, self.net.rng)
        if not peaks:
            return None
        total = np.logaddexp.reduce([peak.log_mass for peak in peaks])
        peaks = [peak for peak in peaks if peak.log_mass > total - 25 or len(values) > 1]
        background = max(np.median(target.of(weighted)), total + np.log(learn.LEAST_BACKGROUND))
        return Plan.around(self.base.axes, peaks, background)

    def _heaviest(self, run: PlannedRun) -> tuple[np.ndarray, np.ndarray]:
        """The point that moves the estimate most, and its values."""
        batches = [(tally, b) for tally in run.tallies for b in (tally.sample(), *tally.records)]
        pulls = [run.importance(batch.weighted) / tally.count for tally, batch in batches]
        index = int(np.argmax([pull.max() for pull in pulls]))
        (tally, batch), column = batches[index], [pulls[index].argmax()]
        return run.plan.place(tally.piece, batch.points[:, column])[0], batch.values[:, column]


def _hits(x: np.ndarray, values: np.ndarray, components: np.ndarray) -> tuple[np.ndarray, ...]:
    columns = values[components].any(axis=0).nonzero()[0][:MOST_LEADS]
    return x.take(columns, axis=1), values[:, columns]


def _relative_error(run: Run) -> float:
    """Against the mass, as the value may cancel. Heavy tails hide some of the error."""
    errors = run.error * (1 + run.heavy) / (run.mass + run.missed)
    return float(np.sqrt(np.nanmean(np.square(errors)))) if (errors >= 0).any() else 1.0
