"""A run from start to verdict: a state machine over `Run`, which can be left between any chunks."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.kernels.base import Kernel
from sojourn.model.target import Target
from sojourn.results.fit import Fit
from sojourn.results.verdict import Kind
from sojourn.run import repair
from sojourn.run.collect import Record, check_names, collect
from sojourn.run.engine import Engine
from sojourn.run.explore import Explorer
from sojourn.run.labels import LabelsInteract, interact, without_start
from sojourn.run.mirrors import fold
from sojourn.run.state import Run, chains_at
from sojourn.run.workers import Workers
from sojourn.support import limits
from sojourn.warmup.base import Rows
from sojourn.warmup.compose import Plan
from sojourn.warmup.modes.jumping import JumpTuner
from sojourn.warmup.modes.symmetry import Symmetry, find_symmetry
from sojourn.warmup.pace import USUAL_DRAWS
from sojourn.warmup.stages import Stage, Warmup
from sojourn.warmup.start import Starts, given_positions

STATS_WIDTH = 16
"""About how many numbers the statistics of a draw take."""


@dataclass(frozen=True)
class Settings:
    kernel: Kernel | None
    chains: int
    draws: int | None
    warmup: int | None
    target_ess: float
    max_seconds: float | None
    seed: int
    check: bool
    search: bool = True


class Driver:
    def __init__(self, target: Target, settings: Settings, workers: Workers) -> None:
        self.target, self.settings, self.workers = target, settings, workers
        self.plan = plan = Plan(settings.kernel, target, settings.chains)
        self.engine = Engine(target, workers)
        # With a kernel that the user chose, the search could only change the verdict.
        searches = settings.search and bool(plan.automatic or plan.tempered or settings.check)
        self.explorer = Explorer(self.engine, plan, settings.warmup, searches, settings.check)
        self.run: Run | None = None
        self.discarded: Fit | None = None
        """The draws from before the latest re-tuning, kept in case the new ones are cut short."""
        self.draws = settings.draws or USUAL_DRAWS
        self._check_storage()

    @property
    def draw_bytes(self) -> int:
        return 8 * self.settings.chains * (self.engine.width + STATS_WIDTH)

    def start(self, init: Any) -> None:
        target, settings, engine = self.target, self.settings, self.engine
        init = init if target.summed is None else without_start(init, target.summed.name)
        given = given_positions(target.layout, init, settings.chains)
        sequences = np.random.SeedSequence(settings.seed).generate_state(2 * len(given), np.uint64)
        keys, seeds = sequences[::2].view(np.int64).tolist(), sequences[1::2].tolist()
        compiling = engine.compile(Warmup(self.plan.tuner(np.ones(engine.size)), None).begin())
        starts = Starts(engine.probe, given, seeds, self.plan.steep)
        positions = starts.found.positions
        if compiling:
            self.workers.gather([*compiling, self.workers.submit(engine.report, positions[:1])])
        if target.host is not None:
            self.workers.each(
                lambda _: target.bind_extras(engine.parameters(positions[:1])[0]), [0]
            )
            self._check_storage()
        warmup = Warmup(self.plan.tuner(starts.scale), settings.warmup)
        found, symmetry = starts.found, Symmetry()
        if settings.search and warmup.tuner.repairable:
            symmetry = find_symmetry(engine.probe, positions)
        if symmetry:
            found = engine.probe.at(symmetry.folded(target.layout, positions, positions[0]))
        warmup.tuner.place(found.positions, engine.probe)
        run = Run(keys, chains_at(found), warmup, warmup.begin(), engine.probe.spent())
        run.findings.symmetry = symmetry
        # Even where there is no warm-up, the run begins with an empty window, which is reviewed.
        run.enter(run.stage._replace(length=0) if run.stage.length is None else run.stage)
        self.run = run

    def finish(self) -> Fit:
        """Take the run from whatever state it is in to its end."""
        run, began, allowed = self.run, time.monotonic(), self.settings.max_seconds or math.inf
        assert run is not None
        self.engine.deadline = began + allowed
        while True:
            self.engine.advance(run)
            if not run.finished:
                return self.result("max_seconds")
            if run.warming:
                run.warmup.schedule.hurried = time.monotonic() > began + allowed / 2
                rows = run.rows()
                probe, warmup = self.engine.probe, run.warmup
                self._go_on(
                    run, warmup.update(rows, probe) if rows.length else warmup.begin(), rows
                )
                continue
            fit = self.result(None)
            if not self.settings.check or not self._repair(run, fit):
                return fit

    def result(self, cut_by: str | None) -> Fit:
        """The draws that every chain has made. `cut_by` says what ended the run before its time."""
        if (
            self.run
            and not self.run.warming
            and interact(self.target, self.run.values[:, : self.run.complete])
        ):
            raise LabelsInteract
        record = Record(self.settings.seed, self.settings.target_ess, cut_by)
        fit = collect(self.engine, self.run, self.plan, record)
        if cut_by and self.discarded is not None and self.discarded.draws > fit.draws:
            return self.discarded.cut_short(cut_by, fit.evaluations)
        return fit

    def status(self) -> tuple[str, int, int | None]:
        """What is going on, the iterations done, and how many are planned if that is known."""
        run = self.run
        if run is None:
            return "compiling", 0, None
        if run.warming:
            done = run.warmup.schedule.used - (run.stop - run.first) + run.complete
            return "warming up", done, self.settings.warmup
        return "sampling", run.complete, run.stop - run.first

    def _go_on(self, run: Run, stage: Stage, rows: Rows | None) -> None:
        """Enter `stage`, unless what the last window showed calls for another kernel."""
        while self.explorer.review(run, rows, ending=stage.length is None):
            stage, rows = run.stage, None
        fold(run, self.engine.probe)
        run.evaluations += self.engine.probe.spent()
        run.enter(stage, self.draws, self.engine.width if stage.length is None else 0)

    def _repair(self, run: Run, fit: Fit) -> bool:
        settings = self.settings
        allowed = settings.draws or min(
            repair.most_draws(settings.target_ess), limits.most_stored_bytes() // self.draw_bytes
        )
        tunable = run.warmup.tuner.repairable and settings.warmup != 0
        retunings = len(run.repairs) if tunable else None
        cheap = allowed * run.warmup.each * run.warmup.repeats < repair.MOMENT_OPERATIONS
        match repair.next_action(
            fit.verdict, settings.chains, fit.draws, allowed, retunings, cheap
        ):
            case repair.Action.LENGTHEN:
                run.lengthen(2 * fit.draws)
            case repair.Action.RETUNE:
                self.discarded = fit
                run.repairs.append(fit.verdict.findings[0].label)
                if isinstance(run.warmup.tuner, JumpTuner) and fit.verdict.kinds == {Kind.MIXING}:
                    self.explorer.temper(run)
                else:
                    run.findings.compared = False
                    run.enter(run.warmup.repair())
            case repair.Action.STOP:
                return False
        return True

    def _check_storage(self) -> None:
        check_names(self.target)
        advice = "Ask for fewer draws or chains, or store less through derived and log_likelihood."
        limits.require_room(self.draws * self.draw_bytes, advice)
