"""Choosing a plan: make candidates, try each on points of its own, and keep the best.

The points of a trial never enter the estimate, so the choice cannot bias it. Effort is counted in
evaluations, not seconds, so that a seed gives one answer.
"""

from collections.abc import Callable

import numpy as np

from sojourn.integration import learn
from sojourn.integration.integrand import Integrand, Target
from sojourn.integration.mixtures import refitted, with_skirts
from sojourn.integration.nets import Net
from sojourn.integration.peaks import MOST_COORDINATES
from sojourn.integration.plan import Plan
from sojourn.integration.run import PlannedRun, Run
from sojourn.integration.search import Search
from sojourn.integration.witnesses import Witnesses, effective_count

LEAST_TRIAL, MOST_TRIAL = 2**11, 2**16
# Making and judging one grid takes as long as this many points of a cheap integrand.
OVERHEAD = 40_000
# What the other steps cost, in those units; and the work at which even a long shot is worth trying.
PEAKS, REFIT, LONG_SHOT = 8, 12, 100
# A climb costs as much as a grid up to this many coordinates, and then grows as their square.
QUICK_CLIMB = 7
# A step is taken if the work that remains is this many times what learning will have cost.
PAYBACK = 1.5
# A sequence of steps goes on while each cuts the error to this share.
PROGRESS, MOST_STEPS = 0.85, 8
# A relative error above this says only that the integrand has not been resolved.
UNRESOLVED = 0.2
# Shares of the points that carry the mass. Below the first, more peaks may lie between the points.
# Above the second, no density can gain much unless it fits all but exactly.
CONCENTRATED, EVEN = 0.02, 0.5
# Shares of the variation due to interactions: a scanned grid fits all but exactly, or not at all.
NEARLY_A_PRODUCT, FAR_FROM_A_PRODUCT = 0.15, 0.5
# Effective points for each coordinate, from which a density can be learned.
LEARNING_POINTS = 15
FIRST_WITNESSES, WITNESSES = 256, 128


class Adapter:
    """With `eager`, a grid is tried however little work remains.

    `unfinished` means that the budget ended before a sign of peaks had been followed up.
    """

    def __init__(self, integrand: Integrand, net: Net, base: Plan, eager: bool) -> None:
        self.integrand, self.net, self.base, self.eager = integrand, net, base, eager
        self.witnesses: list[Witnesses] = []
        self.unfinished = False
        self.search = Search(integrand, base, net.rng)

    def improve(self, run: PlannedRun, tolerance: Callable[[Run], np.ndarray]) -> None:
        """Leave in `best` the run whose plan should be used, even if the budget ends first."""
        self.best, self._first, self._tolerance = run, run, tolerance
        self._began, self._steps, self._rate = self.integrand.evaluations, 0, min(run.rate(), 1)
        self._size = min(max(1 << (run.count // 4).bit_length() - 1, LEAST_TRIAL), MOST_TRIAL)
        self._survey = run if run.plan is self.base else self._look(self._size)
        evenness = self._evenness(self._survey)
        alarmed = self._alarmed(run) or (run is self._survey and evenness < CONCENTRATED)
        if not (alarmed or self.eager or self._worth(1)):
            return
        uneven = alarmed or evenness < EVEN
        promising = uneven or self.eager or self._worth(LONG_SHOT)
        certain = alarmed or self.eager
        interaction = 0 if certain else learn.interaction(self._survey, self._target())
        scanning = interaction < (FAR_FROM_A_PRODUCT if promising else NEARLY_A_PRODUCT)
        if not (scanning or (promising and self._worth(3))):
            return
        self.unfinished = alarmed
        run.testify(FIRST_WITNESSES)
        self.search.for_values(self._survey, self._look)
        scanned = self._try_scan(run) if scanning and not run.plan.peaks else None
        if self.best.diverges(tolerance(self.best)).any():
            self.unfinished = False
            return  # any other plan would only hide it
        if promising:
            # A poor grid is still something to learn from, where the survey has hit nothing.
            self._try_the_rest(
                self.best if self.best.mass.any() else scanned or run, uneven, alarmed
            )

    def _run(self, plan: Plan, count: int) -> PlannedRun:
        return PlannedRun(self.integrand, plan, self.net, self.witnesses).start(count)

    def _look(self, count: int) -> PlannedRun:
        """A fresh survey of the whole region, which may expose the plan that is in use."""
        survey = self._run(self.base, count)
        survey.testify(FIRST_WITNESSES)
        survey.testify(WITNESSES, against=self.best.plan)
        self.best.sum_up()
        return survey

    def _evenness(self, survey: PlannedRun) -> float:
        weighted = survey.tallies[0].kept[-1].weighted
        return effective_count(survey.importance(weighted)) / weighted.shape[1]

    def _alarmed(self, run: PlannedRun) -> bool:
        doubtful = run.heavy | (run.mass == 0) | (run.missed > run.error / 2)
        return run.spiked or bool(doubtful.any())

    def _try_scan(self, run: PlannedRun) -> PlannedRun | None:
        lead = self.search.best_lead() if run is self._survey else None
        if (plan := learn.scanned(run, self._target(), lead)) is None:
            return None
        self._survey.testify(WITNESSES, against=plan)
        return self._compare(self._trial(plan))

    def _try_the_rest(self, start: PlannedRun, uneven: bool, alarmed: bool) -> None:
        found = None
        mixing = uneven and self.base.axes.size <= MOST_COORDINATES
        if mixing and (alarmed or self._worth(PEAKS)):
            found = self._try_peaks()
        self.unfinished = False
        if not (found and _relative_error(found) < _relative_error(start) / 10):
            self._follow(learn.reshaped, start)
        if mixing:
            close = found and _relative_error(found) < 2 * _relative_error(self.best)
            mixture = self._follow(refitted, found if found and close else self.best, REFIT, 1)
            if mixture.plan.peaks:
                self._follow(learn.reshaped, mixture)

    def _try_peaks(self) -> PlannedRun | None:
        found = self.search.for_peaks(self._survey, list(dict.fromkeys([self._first, self.best])))
        if found is None:
            return None
        plan, target, tops = found
        self._steps += len(plan.peaks) * (1 + (self.base.axes.size // QUICK_CLIMB) ** 2)
        overlooked = any(tops.missed_by(tally).any() for tally in self.best.tallies)
        if not (len(plan.peaks) > 1 or overlooked or self._alarmed(self.best) or self._worth(2)):
            return None
        trials = [self._compare(self._trial(plan))]
        for make in (
            lambda: with_skirts(target, plan, self.net.rng),
            lambda: learn.scanned(trials[0], self._target()),
        ):
            if (self._alarmed(self.best) or self._worth(len(plan.grids))) and (other := make()):
                trials.append(self._compare(self._trial(other)))
        return min(trials, key=self._score)

    def _follow(
        self,
        step: Callable[[PlannedRun], Plan | None],
        run: PlannedRun,
        cost: int = 1,
        grace: float = 0.5,
    ) -> PlannedRun:
        """Repeat a step until its failures pass `grace`, and return the best of the line.

        A failure counts half while the error is too great to be measured.
        """
        best = run
        for _ in range(MOST_STEPS):
            if grace < 0 or not self._worth(max(cost, 2 * len(run.tallies))):
                break
            run = self._with_enough_points(run)
            if (plan := step(run)) is None:
                break
            run = self._compare(self._trial(plan))
            stalled = self._score(run) > PROGRESS * self._score(best)
            grace -= stalled * (1 if _relative_error(best) < UNRESOLVED else 0.5)
            best = min(best, run, key=self._score)
        return best

    def _with_enough_points(self, run: PlannedRun) -> PlannedRun:
        """To learn from. A long run has kept only its first, and few may carry any weight."""
        weights = [run.importance(tally.sample().weighted) for tally in run.tallies]
        kept = sum(map(len, weights))
        effective = effective_count(np.concatenate([part / len(part) for part in weights]))
        wanted = kept * LEARNING_POINTS * (self.base.axes.size + 2) / max(effective, 1)
        while self._size < min(wanted, MOST_TRIAL, 8 * kept):
            self._size *= 2
        return self._trial(run.plan) if self._size >= 4 * kept else run

    def _trial(self, plan: Plan) -> PlannedRun:
        self._steps += len(plan.grids)
        trial = self._run(plan, max(self._size, LEAST_TRIAL // 2 * len(plan.grids)))
        self._steps += int(trial.count * (plan.cost - 1) / OVERHEAD)
        trial.testify(WITNESSES)
        return trial

    def _compare(self, trial: PlannedRun) -> PlannedRun:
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
        # The first run keeps its points, and has the benefit of the doubt in so noisy a comparison.
        done = run.count / max(run.needed(self._tolerance(run), self._rate), 2 * run.count)
        return work * (1 - done) * 0.7

    def _worth(self, steps: int) -> bool:
        """Whether the work that remains could repay this much more learning."""
        best, tolerance = self.best, self._tolerance(self.best)
        # The first points understate a net's rate, and there will be another review if it is slow.
        # These rates are typical of smooth integrands, of tables, and of poles.
        hope = 0.65 + 1.5 / self.base.axes.size if best.plan.flat else 0.75
        hope = 0.5 if best.plan is self.base and best.tallies[0].long.any() else hope
        needed = best.needed(tolerance, max(best.rate() if best.plan.flat else 0, min(hope, 1.4)))
        if (best.heavy | (best.error > UNRESOLVED * best.mass)).any():
            needed = max(needed, LONG_SHOT * OVERHEAD)
        needed = min(needed, self.integrand.most_evaluations)
        least = max(best.least_count(tolerance), best.count)
        spent = self.integrand.evaluations - self._began + self._steps * OVERHEAD
        return (needed - least) * best.plan.cost > PAYBACK * (spent + steps * OVERHEAD + self._size)

    def _target(self) -> Target:
        masses = self.best.mass
        return Target(self.integrand, np.where(masses > 0, masses, self.search.heights))


def _relative_error(run: Run) -> float:
    """Against the mass, as the value may cancel. Heavy tails hide some of the error."""
    masses = run.mass + run.missed
    errors = (run.error * (1 + run.heavy) / masses)[masses > 0]
    return float(np.sqrt(errors @ errors / errors.size)) if errors.size else 1.0
