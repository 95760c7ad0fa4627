"""Advancing the chains of a run to the end of its stage, chunk by chunk."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np

from sojourn.model.target import Target
from sojourn.run.mirrors import mirrored
from sojourn.run.programs import Packed, chunk_program, report_program, stored_width
from sojourn.run.state import Chain, Run
from sojourn.run.workers import Workers
from sojourn.warmup.probe import Probe
from sojourn.warmup.stages import Stage

# Chunks are sized by the clock, which is safe because no draw depends on where a chunk ends. They
# are short, so that no core waits long for the last one of a stage.
CHUNK_SECONDS = 0.015
OPERATIONS_PER_SECOND = 1e10
"""A first guess, until a chunk has been timed."""

_compiled: WeakSet[Any] = WeakSet()


class Engine:
    """The compiled code and the threads: all that a run needs and that is not part of its state."""

    def __init__(self, target: Target, workers: Workers) -> None:
        self.target, self.workers = target, workers
        self.size = target.layout.size
        self.probe = Probe(target, workers.each, workers.count)
        self.deadline = math.inf
        self._form = target.kernel_form
        self._arrays = [bound.arrays for bound in (target.density, *target.helpers)]
        self._lockstep = target.host is not None
        steps = CHUNK_SECONDS * OPERATIONS_PER_SECOND / (target.form.operations + 1e3)
        self._budget = 1 if self._lockstep else 1 + int(steps)
        """Evaluations in a chunk; in lockstep, transitions."""
        self._lock = threading.Lock()
        self.halted = False

    @property
    def width(self) -> int:
        """The numbers that are stored of each draw."""
        return stored_width(self.target.stored_form)

    def compile(self, stage: Stage) -> list[Future[Any]]:
        """Set a new program compiling, so that the search for a start goes on beside it.

        Tracing holds Python's lock and compiling does not, so the longest program is traced first.
        """
        chunk = self._prepare(stage)
        if chunk.func in _compiled or self._lockstep:
            return []
        blank = np.zeros(3 * self.size + stage.memory.shape[1] + 2), np.zeros(5, np.int64)
        self.workers.gather([self.workers.submit(chunk.func.lower, *chunk.args, *blank)])
        _compiled.add(chunk.func)
        return [self.workers.submit(chunk, *blank)]

    def halt(self) -> None:
        """From now on the run is not touched; chunks that are under way are dropped."""
        with self._lock:
            self.halted = True
        if self.target.host is not None:
            self.target.host.halted = True

    def advance(self, run: Run) -> None:
        """Bring every chain to the end of the stage, unless the deadline comes first."""
        chunk, every = self._prepare(run.stage), range(len(run.chains))
        teams = [tuple(every)] if self._lockstep else [(index,) for index in every]
        idle = {team for team in teams if run.chains[team[0]].iteration < run.stop}

        def work(_: int) -> None:
            while time.monotonic() < self.deadline:
                with self._lock:
                    if self.halted or not idle:
                        return
                    # The chain furthest behind goes next, so that all end, or are cut, together.
                    team = min(idle, key=lambda team: run.chains[team[0]].iteration)
                    idle.remove(team)
                if self._run_chunk(run, team, chunk) < run.stop:
                    with self._lock:
                        idle.add(team)

        self.workers.each(work, range(min(self.workers.count, len(idle))))

    def _prepare(self, stage: Stage) -> Any:
        settings = Packed.of((stage.move, stage.repeats))
        return partial(chunk_program(self._form, settings.tree), self._arrays, settings)

    def _run_chunk(self, run: Run, team: Sequence[int], chunk: Callable[..., Any]) -> int:
        began, first, move = time.monotonic(), run.chains[team[0]].iteration, run.stage.move
        keys, states = [run.keys[i] for i in team], [run.chains[i].vector for i in team]
        counters = np.array([run.first, first, run.stop, self._budget, *keys], np.int64)
        results = chunk(np.array(states) if self._lockstep else states[0], counters)
        vectors, rows = (np.asarray(a) if self._lockstep else np.asarray(a)[None] for a in results)
        last = int(vectors[0, -1])
        rows = rows[:, : last - first]
        values, stats = rows[..., : -len(move.stats)], rows[..., -run.stats.shape[2] :]
        steps = int(stats[..., move.kept + list(move.stats).index("n_steps")].sum())
        done = (last - first) * run.stage.repeats if self._lockstep else steps
        fitting = done * CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
        self._budget = 1 + int(max(fitting, self._budget / 2))
        if not run.warming:
            positions, lp = values[..., : self.size], move.kept + list(move.stats).index("lp")
            if symmetry := run.findings.symmetry:
                probe = self.probe.on_this_thread()
                positions = mirrored(symmetry, probe, keys, first, positions, stats[..., lp])
                steps += probe.spent()
            values = self._report(positions.reshape(-1, self.size)).reshape(
                len(team), last - first, -1
            )
            if self.target.layout.frames:
                stats = stats - values[..., -1:] * (np.arange(stats.shape[-1]) == lp)
                values = values[..., :-1]
        if self.target.host is not None:
            self.target.host.check()
        with self._lock:
            if not self.halted:
                span = slice(first - run.first, last - run.first)
                for member, index in enumerate(team):
                    run.values[index, span], run.stats[index, span] = values[member], stats[member]
                    run.chains[index] = Chain(vectors[member], self.size)
                run.evaluations += steps
        return last

    def report(self, positions: np.ndarray) -> np.ndarray:
        """A row of everything that is stored, for each position."""
        return self._report(positions)[:, : self.width]

    def _report(self, positions: np.ndarray) -> np.ndarray:
        arrays = [extra.arrays for extra in self.target.extras.values()]
        return report_program(self.target.stored_form)(arrays, positions)

    def parameters(self, positions: np.ndarray) -> np.ndarray:
        """The same for the parameters alone."""
        form = self.target.stored_form if self.target.host is None else self.target.bare_form
        arrays = [extra.arrays for extra in self.target.extras.values()][: len(form.traces)]
        return report_program(form)(arrays, positions)[:, : self.target.layout.stored]
