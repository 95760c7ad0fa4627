"""The warm-up of a Hamiltonian kernel: its metric, step size and duration, and HMC or NUTS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.geometry.curved import Patch
from sojourn.geometry.families import Family
from sojourn.kernels import hmc, nuts
from sojourn.kernels.base import Method, Move, Single, Stat
from sojourn.kernels.hamiltonian import FAILURES, Hamiltonian
from sojourn.kernels.hmc import HMC, Pace
from sojourn.kernels.nuts import MAX_DEPTH, NUTS
from sojourn.kernels.step_size import StepRule
from sojourn.spaces.implicit import Implicit
from sojourn.warmup.base import Rows, Setting, Tuner, shared, tuned_step_sizes
from sojourn.warmup.curved.learner import CurvedLearner
from sojourn.warmup.learner import Learner, Lesson
from sojourn.warmup.metric import Sample, frequency
from sojourn.warmup.pace import FAR, IRREGULAR, choose_style
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.window import Pool, Window, drifting, heavy_tailed

CAUTIOUS_ACCEPTANCE = (0.0, 0.95, 0.99)
"""The least that the step is tuned to, after no repairs, one and two."""
NUTS_ACCEPTANCE = 0.85
# No step is small enough to get through a wall or a jump, so there is a floor, in units of a
# learned metric. It is higher where the step can still be halved locally.
SMALLEST_STEP = {False: 1e-3, True: 0.1}
SMALLEST_PROJECTED_STEP = 1e-6
MAX_HALVINGS = 6
WALLED = 0.02
"""The share of trajectories that end at a wall, from which the density is treated as having one."""
FIRST_STEPS = 20
"""Steps to expect in a trajectory before anything has been learned."""
# The widest angle that a step may turn through on a normal density.
NUTS_ANGLE, HMC_ANGLE = 1.3, 2.0
RUNAWAY_DEPTH = 7
"""Trajectories of chains that are leaving for infinity are cut short, to end in bounded time."""


class HamiltonianTuner(Tuner):
    first_steps = FIRST_STEPS

    def __init__(
        self,
        setting: Setting,
        kernel: Hamiltonian | None,
        blocks: Sequence[slice],
        patches: Sequence[Patch] = (),
    ) -> None:
        """With no kernel it is HMC, unless the density turns out to need NUTS."""
        super().__init__(setting)
        self.projects = any(isinstance(patch.space, Implicit) for patch in patches)
        """Whether steps are projected onto a surface, whose shape no metric can vouch for."""
        self.automatic, self.kernel = kernel is None, kernel or (NUTS if self.projects else HMC)()
        option, scale = self.kernel.metric, setting.scale
        self.repairable = self.tunes_step = self.kernel.step_size is None
        self.adapts_locally = isinstance(option, str) and option == "auto" and self.tunes_step
        hubs_in = blocks if self.adapts_locally and not setting.copy else None
        self.learner = (
            CurvedLearner(option, scale, super().step_cost, patches, setting.copy)
            if patches
            else Learner(option, scale, super().step_cost, hubs_in, setting.copy)
        )
        narrowest = (scale / np.sqrt(self.learner.metric.variances())).min()
        first = self.kernel.step_size or narrowest / self.size**0.25
        self.step_sizes = np.full(self.chains, float(first))
        self.frequency, self.style, self.expected_steps = 0.0, FAR, np.inf
        self.pool = Pool(scale)
        self.whitened: Sample | None = None
        """The draws of the latest lesson, until the next stage has been chosen."""

    @property
    def step_cost(self) -> float:
        return self.learner.step_cost

    @property
    def families(self) -> Sequence[tuple[np.ndarray, Sequence[Family]]]:
        return [(np.arange(self.size), self.learner.families)]

    def observe(self, rows: Rows) -> None:
        if self.tunes_step:
            self.step_sizes = tuned_step_sizes(rows)

    def rescue(self, rows: Rows) -> tuple[int, ...]:
        stranded, best = _window(rows).latest(rows.length // 2 + 1).stranded()
        if not stranded:
            return ()
        sources = [best if chain in stranded else chain for chain in range(self.chains)]
        self.step_sizes = self.step_sizes[sources]
        self.forget()
        return tuple(sources)

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        walls = bool((rows.stats["wall"] | rows.stats["nan"]).mean() > WALLED)
        moving, learner = drifting(rows.stats["energy"], self.size), self.learner
        window = self.pool.add(_window(rows), moving, schedule)
        old, was_mapped = learner.metric, bool(learner.chosen)
        # The first draws still show the way from the start, which is no funnel.
        gradients = probe.gradients if probe and schedule.windows > 1 + moving else None
        lesson = learner.learn(window, not moving, walls, gradients)
        remapped = was_mapped != bool(learner.chosen)
        improved = remapped or (lesson.steps < 0.7 * self.expected_steps and lesson.steps > 2)
        self.expected_steps, self.whitened = lesson.steps, lesson.whitened
        if self.tunes_step:
            self._rescale_steps(frequency(lesson.sample.whitened(old)), lesson, remapped)
            self.step_sizes = self.step_sizes if moving else shared(self.step_sizes)
        self.style = choose_style(lesson, bool(learner.chosen))
        if walls and schedule.windows > 1 and not moving:
            self.generalise()
        mixed, self.runaway = self.pool.judge(window, lesson.window)
        return mixed and not (moving or improved)

    def correlation(self, rows: Rows) -> float | None:
        if not self.automatic:
            return None
        regular = isinstance(self.kernel, HMC) or self.projects
        return self.style.correlation if regular else IRREGULAR

    def forget(self) -> None:
        self.pool.clear()

    def generalise(self) -> None:
        """Where no one duration suits the whole density, each trajectory must choose its own."""
        if self.automatic:
            self.kernel = NUTS()

    def repair(self) -> None:
        super().repair()
        self.learner.reconsider()

    def describe(self) -> str:
        return f"{type(self.kernel).__name__} with {self.learner.describe()}"

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        if schedule.closing and self.whitened is not None and heavy_tailed(*self.whitened):
            self.generalise()
        rule, self.whitened = StepRule(), None
        if self.tunes_step and final:
            self.step_sizes = shared(self.step_sizes)
        elif self.tunes_step:
            rule = self._rule(schedule)
            self.step_sizes = np.clip(self.step_sizes, rule.smallest, rule.largest)
        method, tuning = self._tuned(schedule)
        if self.projects:
            method = method._replace(stats=(*method.stats, (FAILURES, Stat(int, "sum"))))
        return Single(method, tuning, rule), self.step_sizes[:, None].copy()

    def _rescale_steps(self, before: float, lesson: Lesson, remapped: bool) -> None:
        """`before` is the frequency of the lesson's draws under the metric that it replaces."""
        self.frequency = frequency(lesson.whitened)
        if remapped:
            self.step_sizes[:] = min(2 / lesson.steps, 1)
        elif before and self.frequency:
            self.step_sizes *= before / self.frequency

    def _rule(self, schedule: Schedule) -> StepRule:
        is_hmc = isinstance(self.kernel, HMC)
        wanted = self.kernel.target_accept or (self.style.acceptance if is_hmc else NUTS_ACCEPTANCE)
        rule = StepRule(
            1.0 if schedule.closing else 2.0, max(wanted, CAUTIOUS_ACCEPTANCE[schedule.caution])
        )
        learned = self.learner.kind is not None and schedule.windows > 1
        if not (pace := self.frequency or learned):
            return rule._replace(largest=1e6 * self.step_sizes.max())
        smallest = (
            SMALLEST_STEP[self.adapts_locally] / self.learner.size**0.25 / 2**schedule.caution
        )
        smallest = SMALLEST_PROJECTED_STEP if self.projects else smallest
        angle = HMC_ANGLE if is_hmc else NUTS_ANGLE
        return rule._replace(smallest=learned * smallest / pace, largest=angle / pace)

    def _tuned(self, schedule: Schedule) -> tuple[Method, Any]:
        kernel = self.kernel
        # Early trajectories are cut short: they need only show the gradients, not cross the target.
        early = not (schedule.closing or schedule.caution)
        depth = RUNAWAY_DEPTH if self.runaway.any() else MAX_DEPTH
        depth = min(depth, 4 + schedule.windows) if early else depth
        refines = self.adapts_locally and (schedule.windows > 1 or not early)
        common = self.learner.geometry(self.frequency), 0.0, MAX_HALVINGS * refines
        if not isinstance(kernel, HMC):
            return nuts.METHOD, nuts.Tuning(*common, depth)
        pace = Pace(
            self.style.duration,
            self.style.spread,
            most_steps=2**depth - 1,
            rigid=not self.tunes_step,
        )
        if steps := kernel.steps:
            pace = Pace(fewest_steps=steps, most_steps=steps, shrink=0.4 * self.tunes_step)
        return hmc.METHOD, hmc.Tuning(*common, pace)


def _window(rows: Rows) -> Window:
    return Window(rows.positions, rows.record, rows.levels)
