"""Looking for other modes at the end of a warm-up, and changing the kernel if there are any.

Each test is dearer than the last and sees fewer places: climbs, the density on the way to their
summits, short runs of the kernel from those behind a valley, and a warm-up in each mode.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from sojourn.run.engine import Engine
from sojourn.run.excursions import Excursions, OutOfTime
from sojourn.run.state import Run, chains_at
from sojourn.spaces.discrete import Permutation
from sojourn.warmup.base import Rows, Setting, Tuner
from sojourn.warmup.compose import Plan
from sojourn.warmup.mixtures import Kinds
from sojourn.warmup.modes import search
from sojourn.warmup.modes.clouds import Cloud, grouped, negligible_below
from sojourn.warmup.modes.jumping import JumpTuner
from sojourn.warmup.modes.ladder import LadderTuner
from sojourn.warmup.modes.mode import Mode
from sojourn.warmup.stages import Warmup
from sojourn.warmup.window import Window

MOST_MODES = 24
"""As many as the orderings of four components. With more, the default tempers."""
MOST_ROUNDS = 4
# The first round of climbs may cost this share of the run. One that is part of the checks may also
# take about 30 ms, which a first launch does not notice.
SHARE, CHECKED_OPERATIONS = 0.04, 3e8
DISAGREEING = 1.0
"""The variance between chains over that within them, from which they may be in separate modes."""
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
            if rows is not None and self.searches and self._look(run, rows, ending):
                return True
        if ending and self.plan.tempered is not None:
            run.findings.modes = run.findings.modes or [self._only_mode(run, rows)]
            return self.temper(run)
        return False

    def temper(self, run: Run) -> bool:
        plan, modes = self.plan, run.findings.modes
        rungs = plan.tempered and plan.tempered.rungs
        build = partial(plan.tuner, copy=True)
        tuner = LadderTuner(
            self._setting(modes), Kinds.of(plan.layout), modes, build, plan.reference, rungs
        )
        return self._restart(run, Warmup(tuner, self.length, len(tuner.powers) * tuner.size), modes)

    def _look(self, run: Run, rows: Rows, ending: bool) -> bool:
        schedule = run.warmup.schedule
        early = not run.findings.compared and schedule.used - schedule.latest >= COMPARED_FROM
        if rows.length < 8 or not (ending or early) or run.warmup.tuner.runaway.any():
            return False
        whole = Cloud(rows.positions, rows.levels, self.probe)
        if not ending:
            disagreement = Window(rows.positions, rows.record, rows.levels).disagreement()
            if not np.any(disagreement > DISAGREEING) or len(whole.parts) == 1:
                return False
        run.findings.compared = True
        excursions = Excursions(self.engine, run)
        known, complete = self._search(run, excursions, whole)
        if len(known) == 1:
            return False
        modes, tuners, clouds = self._survey(excursions, known[:MOST_MODES])
        lost = sum(
            part.levels.shape[0]
            for part in whole.parts
            if not part.may_weigh_beside(clouds) and all(map(part.apart_from, clouds))
        )
        if len(modes) == 1 and complete and not whole.parts[0].apart_from(clouds[0]) and not lost:
            return False
        findings = run.findings
        findings.modes, findings.complete, findings.moved = modes, complete, findings.moved + lost
        return self._respond(run, tuners, bool(lost) or len(modes) == 1)

    def _search(self, run: Run, excursions: Excursions, whole: Cloud) -> tuple[list[Cloud], bool]:
        """A cloud in each place that may be a mode, and whether the last round found no more."""
        probe, known = self.probe, [whole]
        for turn in range(MOST_ROUNDS):
            wide = self.thorough or turn > 0
            allowed = SHARE * run.warmup.planned_operations * (1 + wide) + CHECKED_OPERATIONS * wide
            evaluations = allowed / run.warmup.tuner.step_cost
            with probe.tolerating(Exception):
                if probe.smooth.all():
                    found = search.summits(probe, known, evaluations, excursions.random)
                    points = search.suspects(found, known, probe, MOST_MODES + 1)
                else:  # only the kernel can tell where random discrete values lead
                    count = max(search.FEWEST_CLIMBS * (1 + wide), 4 * len(known))
                    points = search.climbs(probe, known, count, excursions.random).positions
                scouts = excursions.scout(points)
            if turn == 0 and scouts:
                known = list(whole.parts)
            before = len(known)
            for scout in sorted(scouts, key=lambda scout: -scout.levels.mean()):
                if scout.may_weigh_beside(known) and all(map(scout.apart_from, known)):
                    known.append(scout)
            if len(known) == before and (wide or before == 1):
                return known, True
            if len(known) > MOST_MODES:
                break
        return known, False

    def _survey(
        self, excursions: Excursions, seeds: Sequence[Cloud]
    ) -> tuple[list[Mode], list[Tuner], list[Cloud]]:
        """The modes of real mass, heaviest first, each with a kernel tuned to it and its draws."""
        chains, tuners = [], []
        for seed in seeds:
            tuner, cloud = excursions.survey(partial(self.plan.tuner, copy=True), seed)
            chains += cloud.chains()
            tuners += [tuner] * self.plan.chains
        found = []
        for group in grouped(chains):
            cloud, owners = Cloud.joined([chains[i] for i in group]), [tuners[i] for i in group]
            found.append((Mode.of(cloud), copy.deepcopy(max(owners, key=owners.count)), cloud))
        found.sort(key=lambda item: -item[0].log_mass)
        least = found[0][0].log_mass + negligible_below(self.probe)
        real = [item for item in found if not item[0].log_mass < least]
        return [r[0] for r in real], [r[1] for r in real], [r[2] for r in real]

    def _respond(self, run: Run, tuners: Sequence[Tuner], lost: bool) -> bool:
        plan, modes = self.plan, run.findings.modes
        several = len(modes) > 1 or not run.findings.complete
        orders = any(isinstance(block.space, Permutation) for block in plan.layout.blocks)
        if plan.tempered or (plan.automatic and several and (orders or not run.findings.complete)):
            return self.temper(run)
        if plan.automatic and several:
            tuner = JumpTuner(self._setting(modes), Kinds.of(plan.layout), modes, tuners)
            return self._restart(run, Warmup(tuner, self.length), modes)
        return lost and self._restart(run, Warmup(plan.tuner(modes[0].spread), self.length), modes)

    def _restart(self, run: Run, warmup: Warmup, modes: Sequence[Mode]) -> bool:
        """Chains begin in different modes, so that R-hat shows it if they then fail to cross."""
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

    def _only_mode(self, run: Run, rows: Rows | None) -> Mode:
        if rows is None or rows.length < 8:
            rows = Excursions(self.engine, run).sample()
        with np.errstate(all="ignore"):
            return Mode.of(Cloud(rows.positions, rows.levels, self.probe))
