"""Short side runs of the kernel, from points that the search for other modes has turned up."""

import copy
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from sojourn.run.engine import Engine
from sojourn.run.mirrors import fold
from sojourn.run.state import Run, chains_at
from sojourn.warmup.base import Rows, Tuner
from sojourn.warmup.modes.clouds import Cloud
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.stages import Stage, Warmup

SCOUTING, FOLLOWING, LATE = 28, 48, 16
"""A scout's iterations at first and if it stays apart, and how many of the last count."""
LONGEST_SURVEY, SURVEY_DRAWS = 500, 150


class OutOfTime(Exception):
    pass


class Excursions:
    """Their randomness comes from the run's keys and iteration, so they can be done again."""

    def __init__(self, engine: Engine, run: Run) -> None:
        self.engine, self.probe, self.main = engine, engine.probe, run
        self.count = len(run.chains)
        self.random = np.random.default_rng([run.keys[0] % 2**64, run.stop])

    def scout(self, points: np.ndarray, spreads: np.ndarray) -> list[Cloud]:
        """Where the main run's kernel goes from each point. `spreads` are guesses of the sds."""
        return _widened(self._each_from(points, SCOUTING, tuned=False), spreads)

    def follow(self, scouts: Sequence[Cloud]) -> list[Cloud]:
        """Where the main run's kernel, as it is tuned, takes scouts from their last points."""
        ends = self._each_from(np.array([s.rows[-1] for s in scouts]), FOLLOWING, tuned=True)
        return _widened(ends, [scout.spread for scout in scouts])

    def sample(self) -> Rows:
        """Draws from where the main run's chains are, when its own warm-up gave too few."""
        rows = self._copy_from(
            np.array([chain.position for chain in self.main.chains]), SURVEY_DRAWS
        )
        late = slice(SURVEY_DRAWS // 2, None)
        stats = {name: values[:, late] for name, values in rows.stats.items()}
        return Rows(rows.positions[:, late], rows.record[:, late], stats, rows.memory)

    def survey(self, build: Callable[[np.ndarray], Tuner], seed: Cloud) -> tuple[Tuner, Cloud]:
        """A new tuner, warmed up where `seed` is, and draws that it makes."""
        positions = seed.rows[
            np.linspace(len(seed.rows) // 2, len(seed.rows) - 1, self.count).astype(int)
        ]
        guess = np.sqrt(self.probe.climb(seed.anchor[0][None], self.probe.smooth, 20).variances[0])
        # A scout whose step was far too long has no spread to go by.
        known = ~self.probe.smooth | (seed.spread > 1e-3 * guess) | ~(guess < np.inf)
        warmup = Warmup(build(np.where(known, seed.spread, guess)), None)
        warmup.tuner.place(positions, self.probe)
        run = self._begin(positions, warmup, warmup.begin())
        while (stage := warmup.update(self._finish(run), self.probe)).length is not None:
            warmup.schedule.hurried = warmup.schedule.used > LONGEST_SURVEY
            fold(run, self.probe)
            run.enter(stage)
        run.enter(stage._replace(length=SURVEY_DRAWS))
        rows = self._finish(run)
        return warmup.tuner, Cloud(rows.positions, rows.levels, self.probe)

    def _each_from(self, points: np.ndarray, length: int, tuned: bool) -> list[Cloud]:
        clouds: list[Cloud] = []
        for start in range(0, len(points), self.count):
            batch = points[start : start + self.count]
            rows = self._copy_from(batch, length, tuned)
            late = Cloud(rows.positions[:, -LATE:], rows.levels[:, -LATE:], self.probe)
            clouds += late.chains()[: len(batch)]
        return clouds

    def _copy_from(self, points: np.ndarray, length: int, tuned: bool = False) -> Rows:
        positions = np.resize(points, (self.count, points.shape[1]))
        warmup = copy.deepcopy(self.main.warmup)
        warmup.tuner.place(positions, self.probe)
        # Otherwise, as in an early window, paths are short and the step follows its surroundings.
        schedule = Schedule(None, length, windows=1 + tuned, closing=tuned)
        stage = Stage(length, *warmup.tuner.stage(schedule, final=tuned))
        if self.engine.target.host is None:  # only a black box's chains must all move together
            positions, stage = points, stage._replace(memory=stage.memory[: len(points)])
        return self._finish(self._begin(positions, warmup, stage))

    def _begin(self, positions: np.ndarray, warmup: Warmup, stage: Stage) -> Run:
        keys = self.random.integers(-(2**63), 2**63, len(positions)).tolist()
        run = Run(keys, chains_at(self.probe.at(positions)), warmup, stage)
        run.findings.symmetry = self.main.findings.symmetry
        run.enter(stage)
        return run

    def _finish(self, run: Run) -> Rows:
        self.engine.advance(run)
        self.main.evaluations, run.evaluations = self.main.evaluations + run.evaluations, 0
        if not run.finished:
            raise OutOfTime
        return run.rows()


def _widened(clouds: list[Cloud], spreads: Iterable[np.ndarray]) -> list[Cloud]:
    """A kernel that is tuned to a narrow mode does not spread over a wide one in a short run."""
    for cloud, spread in zip(clouds, spreads, strict=True):
        cloud.spread = np.maximum(cloud.spread, spread)
    return clouds
