"""Changing the kernel after a warm-up, if there are other modes or tempering is asked for."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from sojourn.run.engine import Engine
from sojourn.run.excursions import Excursions, OutOfTime
from sojourn.run.search import Search
from sojourn.run.state import Run, chains_at
from sojourn.spaces.discrete import Permutation
from sojourn.warmup.base import Rows, Setting
from sojourn.warmup.compose import Plan
from sojourn.warmup.mixtures import Kinds
from sojourn.warmup.modes.clouds import Cloud
from sojourn.warmup.modes.jumping import JumpTuner
from sojourn.warmup.modes.ladder import LadderTuner
from sojourn.warmup.modes.mode import Mode, shares
from sojourn.warmup.stages import Warmup
from sojourn.warmup.window import Window

DISAGREEING = 1.0
"""The variance between chains over that within them, from which they may be in separate modes."""
FEWEST_ROWS = 8
STARTED = 0.005
"""The least share of the mass for which a chain is started in a mode."""
COMPARED_FROM = 120
"""Iterations of warm-up after which chains that disagree are looked into before its end."""


class Explorer:
    def __init__(
        self, engine: Engine, plan: Plan, length: int | None, searches: bool, thorough: bool
    ) -> None:
        """`length` is the warm-up's, if the user gave it."""
        self.engine, self.probe, self.plan = engine, engine.probe, plan
        self.length, self.searches, self.thorough = length, searches, thorough

    def review(self, run: Run, rows: Rows | None, ending: bool) -> bool:
        """After a window of warm-up. Returns whether the run has begun a new warm-up."""
        tuner = run.warmup.tuner
        if isinstance(tuner, JumpTuner) and ending and not tuner.works:
            return self.temper(run)
        if isinstance(tuner, JumpTuner | LadderTuner):
            return False
        with np.errstate(all="ignore"), suppress(OutOfTime):
            short = rows is None or rows.length < FEWEST_ROWS
            if (
                short
                and ending
                and (
                    self.plan.tempered or (self.plan.automatic and self.thorough and self.searches)
                )
            ):
                rows = Excursions(self.engine, run).sample()
            if rows is not None and self.searches and self._look(run, rows, ending):
                return True
            if ending and rows is not None and self.plan.tempered is not None:
                whole = Cloud(rows.positions, rows.levels, self.probe)
                run.findings.modes = run.findings.modes or [Mode.of(whole)]
                return self.temper(run)
        return False

    def temper(self, run: Run) -> bool:
        plan, modes = self.plan, run.findings.modes
        rungs = plan.tempered.rungs if plan.tempered else None
        build = partial(plan.tuner, copy=True)
        tuner = LadderTuner(self._setting(modes), plan.layout, modes, build, plan.reference, rungs)
        return self._restart(run, Warmup(tuner, self.length, len(tuner.powers) * tuner.size), modes)

    def _look(self, run: Run, rows: Rows, ending: bool) -> bool:
        schedule = run.warmup.schedule
        early = not run.findings.compared and schedule.used - schedule.latest >= COMPARED_FROM
        if rows.length < FEWEST_ROWS or not (ending or early) or run.warmup.tuner.runaway.any():
            return False
        whole = Cloud(rows.positions, rows.levels, self.probe)
        if not ending:
            disagreement = Window(rows.positions, rows.record, rows.levels).disagreement()
            if not np.any(disagreement > DISAGREEING) or len(whole.parts) == 1:
                return False
        run.findings.compared = True
        search = Search(Excursions(self.engine, run), self.plan.tuner, whole, self.thorough)
        whole = search.whole
        if not (real := search.real):
            return False
        clouds = [place.cloud for place in real]
        strays = [part for part in whole.parts if all(map(part.apart_from, clouds))]
        lost = sum(len(part.levels) for part in strays if not part.may_weigh_beside(clouds))
        if len(real) == 1 and not lost and len(strays) < len(whole.parts):
            return False
        findings = run.findings
        findings.modes, findings.complete = [place.mode for place in real], search.complete
        findings.moved += lost
        return self._respond(run, clouds, bool(lost) or len(real) == 1)

    def _respond(self, run: Run, clouds: Sequence[Cloud], lost: bool) -> bool:
        plan, modes = self.plan, run.findings.modes
        several = len(modes) > 1
        orders = any(isinstance(block.space, Permutation) for block in plan.layout.blocks)
        # A jump knows neither the way between orders or along a surface, nor a mode's copies.
        beyond_jumps = orders or plan.layout.implicit or run.findings.symmetry
        if plan.tempered or (
            plan.automatic and several and (beyond_jumps or not run.findings.complete)
        ):
            return self.temper(run)
        if plan.automatic and several:
            # The search's own tuners may have learned hierarchies, which cannot be stacked.
            excursions, build = Excursions(self.engine, run), partial(plan.tuner, copy=True)
            tuners = [excursions.survey(build, cloud)[0] for cloud in clouds]
            tuner = JumpTuner(self._setting(modes), Kinds.of(plan.layout), modes, tuners)
            return self._restart(run, Warmup(tuner, self.length), modes)
        return lost and self._restart(run, Warmup(plan.tuner(modes[0].spread), self.length), modes)

    def _restart(self, run: Run, warmup: Warmup, modes: Sequence[Mode]) -> bool:
        """Chains begin in different modes, so that R-hat shows it if they then fail to cross."""
        modes = [mode for mode, share in zip(modes, shares(modes), strict=True) if share > STARTED]
        starts = [modes[c % len(modes)].positions for c in range(self.plan.chains)]
        share = (np.arange(len(starts)) + 0.5) / len(starts)
        positions = np.array(
            [rows[int(s * len(rows))] for rows, s in zip(starts, share, strict=True)]
        )
        warmup.tuner.place(positions, self.probe)
        chains = chains_at(self.probe.at(positions), run.chains[0].iteration)
        run.findings.moved += len(run.warmup.moved)
        run.warmup = warmup
        run.enter(warmup.begin(), chains=chains)
        return True

    def _setting(self, modes: Sequence[Mode]) -> Setting:
        return Setting(modes[0].spread, self.plan.chains, self.probe.target.form.operations)
