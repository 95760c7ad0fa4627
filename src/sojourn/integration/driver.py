"""`integrate`: add points until the tolerance is met, and change the plan when that pays."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from sojourn.integration import verdict
from sojourn.integration.adapt import Adapter
from sojourn.integration.axes import read_bounds
from sojourn.integration.integrand import Integrand, Spent
from sojourn.integration.nets import Net, Sobol
from sojourn.integration.options import Options, generator
from sojourn.integration.plan import Plan
from sojourn.integration.replicates import BEST_RATE
from sojourn.integration.run import REPLICATES, PlannedRun, Run, Tolerance
from sojourn.integration.tally import Draws
from sojourn.support.estimate import Estimate
from sojourn.support.progress import Progress

# A run takes this many points whatever the tolerance, so as to look over the region.
LEAST_POINTS = 2**13
# With no sign of variation, or none of a value, the search goes on to this many.
CONSTANT_POINTS, ZERO_POINTS = 2**16, 2**20
# A run that has no prospect of a good verdict ends after this many.
HOPELESS_POINTS = 2**22
# The plan is reviewed each time that the evaluations have grown so many times over.
REVIEW_GROWTH, ALARM_GROWTH = 4, 2
# The share of `samples` that may go into choosing a plan.
LEARNING_SHARE = 0.7
# NumPy copies broadcast operands whose rows are shorter than its buffer, at twice the cost.
BUFFER = 256


def integrate(
    f: Callable[[np.ndarray], Any],
    bounds: Any,
    *,
    rtol: float = 1e-3,
    atol: float = 0,
    method: str = "auto",
    samples: int | None = None,
    max_seconds: float | None = None,
    seed: Any = None,
    max_samples: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The integral of `f`, which maps points (n, d) to values (n,) or (n, m), over `bounds`.

    `bounds` is a list of (low, high), which may be infinite. The run ends when the standard error
    of each component is within `atol` or `rtol` of its value, or at `max_samples` or `max_seconds`.
    `samples` spends that many evaluations instead, whatever the error. `method` is "plain", "qmc",
    "adaptive", or "auto", which is Sobol points with adaptation wherever that pays.
    """
    options = Options(rtol, atol, method, samples, max_samples, max_seconds, seed, progress)
    integrand = Integrand(f, read_bounds(bounds))
    if not integrand.axes.width.all():
        return verdict.of_empty_region(integrand)
    return solve(integrand, options)


def solve(
    integrand: Integrand,
    options: Options,
    draw: Callable[[int, np.random.Generator], np.ndarray] | None = None,
) -> Estimate:
    """`draw(n, rng)`, if given, makes the points of the plain method, as columns."""
    rng = generator(options.seed)
    # Tails overflow and underflow as a matter of course. A NaN is reported with its point.
    with np.errstate(all="ignore"), Progress(options.progress) as progress:
        np.setbufsize(BUFFER)  # until errstate ends
        integrand.limit(options.budget, options.max_seconds, progress)
        job = _Job(integrand, options, rng, draw)
        with suppress(Spent):
            job.spend() if options.samples else job.converge()
        run = job.salvage()
        return verdict.judge(run, options.tolerance, job.adapter, options.samples is not None)


class _Job:
    def __init__(
        self,
        integrand: Integrand,
        options: Options,
        rng: np.random.Generator,
        draw: Callable[[int, np.random.Generator], np.ndarray] | None,
    ) -> None:
        self.integrand, self.options, self.rng, self._draw = integrand, options, rng, draw
        self.base = Plan.around(integrand.axes, [])
        self.adapter: Adapter | None = None
        self.runs: list[Run] = []
        if options.method != "plain":
            self.net = (Net if options.method == "adaptive" else Sobol)(integrand.axes.size, rng)
        if options.method in ("auto", "adaptive"):
            self.adapter = Adapter(integrand, self.net, self.base, options.method == "adaptive")

    @property
    def room(self) -> float:
        return self.integrand.most_evaluations - self.integrand.evaluations

    def _plain(self, count: int) -> np.ndarray:
        if self._draw:
            x, factor = self._draw(count, self.rng), 1
        else:
            x, factor = self.base.place(0, self.rng.random((self.base.axes.size, count)) - 0.5)
        return self.integrand(x.copy(), lambda: x) * factor

    def _start(self, plan: Plan, count: int) -> Any:
        """A new run of up to `count` points. More replicates fill what a power of two leaves."""
        if self.options.method == "plain":
            self.runs = [Run([Draws(self.integrand, self._plain)])]
            self.runs[0].tallies[0].grow(count)
            self.runs[0].sum_up()
            return self.runs[0]
        replicates = max(count >> max(count // REPLICATES, 1).bit_length() - 1, REPLICATES)
        witnesses = self.adapter.witnesses if self.adapter else []
        run = PlannedRun(self.integrand, plan, self.net, witnesses, replicates)
        self.runs = [*self.runs[-1:], run]
        return run.start(count)

    def _look_along_diagonal(self, run: Run) -> None:
        if isinstance(run, PlannedRun) and run.plan.flat and self.room > LEAST_POINTS / 2:
            diagonal = run.look_along_diagonal()
            if self.adapter:
                self.adapter.search.leads.append(diagonal)

    def spend(self) -> None:
        """Learn from a part of the evaluations, then give the rest to one run."""
        plan, total = self.base, self.options.budget
        if self.adapter and total > LEAST_POINTS:
            self.integrand.most_evaluations = learning = int(LEARNING_SHARE * total)

            def reachable(run: Run) -> np.ndarray:
                return run.error * (run.count / total) ** run.rate()

            run = self._start(plan, min(1 << (total // 6).bit_length() - 1, 4 * LEAST_POINTS))
            self._look_along_diagonal(run)
            with suppress(Spent):
                self.adapter.improve(run, reachable)
            plan = self.adapter.best.plan
            self.integrand.most_evaluations += total - learning
        self._start(plan, int(self.room))

    def converge(self) -> None:
        run = self._start(self.base, int(min(LEAST_POINTS, self.room)))
        self._look_along_diagonal(run)
        tolerance, reviewed = self.options.tolerance, 0
        while True:
            good = self._good(run)
            growth = ALARM_GROWTH if run.heavy.any() or (run.spiked and good) else REVIEW_GROWTH
            due = self.integrand.evaluations >= growth * reviewed
            due &= not run.diverges(tolerance(run)).any()
            if self.adapter and due and (not good or run.spiked or not run.mass.all()):
                self.adapter.improve(run, tolerance)
                if self.adapter.best is not run:
                    run = self._start(self.adapter.best.plan, self._first_count(tolerance))
                run.sum_up()
                reviewed = self.integrand.evaluations
            elif good or self._hopeless(run) or not run.grow(tolerance(run), self.room):
                return

    def _first_count(self, tolerance: Tolerance) -> int:
        assert self.adapter
        trial = self.adapter.best
        if self.room < max(LEAST_POINTS, trial.count):
            raise Spent
        least = 1.1 * trial.least_count(tolerance(trial))
        return int(min(max(LEAST_POINTS, trial.count, min(least, 2 * LEAST_POINTS)), self.room))

    def _good(self, run: Run) -> bool:
        """Whether more points have nothing to add."""
        if not run.mass.all() and self.integrand.evaluations < ZERO_POINTS:
            return False
        if run.count < CONSTANT_POINTS and not any(tally.varies.any() for tally in run.tallies):
            return self.integrand.evaluations >= CONSTANT_POINTS
        return run.shortfall(self.options.tolerance(run)) <= 1 and not run.heavy.any()

    def _hopeless(self, run: Run) -> bool:
        tolerance = self.options.tolerance(run)
        if not np.isfinite(run.error).all() or run.diverges(tolerance).any():
            return True
        if self.options.max_seconds or self.options.max_samples or run.count < HOPELESS_POINTS:
            return False
        if run.shortfall(tolerance) <= 1:
            return run.count >= 4 * HOPELESS_POINTS
        hope = 0.55 if self.options.method == "plain" else min(run.rate() + 0.25, BEST_RATE)
        return run.needed(tolerance, hope) > self.options.budget

    def salvage(self) -> Run:
        """The last run, or the one before if the budget ended before it had got anywhere."""
        whole = [run for run in self.runs if all(tally.count for tally in run.tallies)]
        run = whole[-1] if whole[-1].count >= min(whole[0].count, LEAST_POINTS) else whole[0]
        run.sum_up()
        return run
