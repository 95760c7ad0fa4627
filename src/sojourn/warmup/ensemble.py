"""The warm-up of an ensemble: spreading the walkers, and how many sweeps to make for each draw."""

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.kernels.base import Move
from sojourn.kernels.ensemble import Walkers
from sojourn.warmup import shape as shapes
from sojourn.warmup.base import Rows, Setting, Tuner
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.shape import Shape
from sojourn.warmup.window import Pool, Window, drifting

# In correlation times: between two draws of one walker, in an iteration of warm-up, and in all.
BETWEEN_TURNS, WARM_ITERATION, SETTLING = 1.5, 0.1, 5.0
MOST_SWEEPS = 50
STRAGGLING = 8.0
"""A walker this many sds below the others in log density is replaced in warm-up."""


class EnsembleTuner(Tuner):
    def __init__(self, setting: Setting, walkers: int, stretches: float) -> None:
        super().__init__(setting)
        self.walkers, self.stretches, self.scale = walkers, stretches, setting.scale
        self.pool = Pool(setting.scale)
        self.ensembles = np.zeros((self.chains, walkers, self.size + 1))
        self.time = 4.0 * self.size / (1 - 0.7 * stretches)
        """The sweeps for an independent draw of one walker."""
        self.sweeps, self.calm = 1, 0.0

    @property
    def first_steps(self) -> float:
        return self.walkers * self.sweeps

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        """Scatter walkers about each start, and pull in those where the density is not finite."""
        assert probe is not None
        shape = Shape(positions[0], Metric.diagonal(self.scale))
        shape = (probe.smooth.all() and shapes.from_curvature(shape, probe)) or shape
        noise = np.random.default_rng(0).normal(size=(self.chains, self.walkers, self.size))
        offsets = shape.metric.unwhiten(noise)
        centres = np.broadcast_to(positions[:, None], offsets.shape)
        floor = probe.levels(positions)[:, None] - 10 * (self.size + 5)
        levels = np.full(offsets.shape[:2], np.nan)
        for shrinking in (*4.0 ** -np.arange(30), 0):
            if not (bad := ~((levels > floor) & (levels < np.inf))).any():
                break
            self.ensembles[bad, :-1] = centres[bad] + shrinking * offsets[bad]
            with probe.tolerating(ArithmeticError, ValueError):
                levels[bad] = probe.levels(self.ensembles[bad, :-1])
            offsets[bad] *= -1  # a start may lie against a wall
        self.ensembles[..., -1] = levels

    def observe(self, rows: Rows) -> None:
        self.ensembles = rows.memory.reshape(self.ensembles.shape).copy()
        renewed = np.clip(np.nan_to_num(rows.record[..., :-1]).mean(axis=(0, 1)).min(), 1e-4, 0.9)
        self.time = float(-2 * self.sweeps / np.log1p(-renewed))

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        mean_levels = rows.record[..., -1]
        half = rows.length // 2
        fall = abs(mean_levels[:, :half].mean() - mean_levels[:, half:].mean())
        moving = drifting(rows.levels, self.size) or fall > 0.3 * np.sqrt(self.size + 1)
        moving |= self._gather()
        self.calm = 0.0 if moving else self.calm + rows.length * self.sweeps / self.time
        window = self.pool.add(Window(rows.positions, rows.record, rows.levels), moving, schedule)
        mixed, self.runaway = self.pool.judge(window, window)
        return mixed and self.calm > SETTLING

    def forget(self) -> None:
        self.pool.clear()
        self.calm = 0.0

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        share = BETWEEN_TURNS / self.walkers if final else WARM_ITERATION
        self.sweeps = int(np.clip(np.round(share * self.time), 1, MOST_SWEEPS))
        move = Walkers(self.walkers, self.stretches, self.sweeps)
        return move, self.ensembles.reshape(self.chains, -1).copy()

    def describe(self) -> str:
        sweeps = f", {self.sweeps} sweeps a draw" if self.sweeps > 1 else ""
        return f"Ensemble of {self.walkers} walkers{sweeps}"

    def _gather(self) -> bool:
        """Put stragglers on top of other walkers, which they leave at their first move."""
        found = False
        for ensemble in self.ensembles:
            levels = ensemble[:, -1]
            middle = np.median(levels)
            spread = max(1.5 * np.median(abs(levels - middle)), np.sqrt(self.size), 2)
            low = np.flatnonzero(levels < middle - STRAGGLING * spread)
            ensemble[low] = ensemble[np.flatnonzero(levels >= middle)[: len(low)]]
            found |= bool(len(low))
        return found
