"""The warm-up of kernels that need no gradient: a shape, a step size, and proposals for a draw."""

from typing import Any

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.kernels import ensemble, jumps, metropolis
from sojourn.kernels import slice as slices
from sojourn.kernels.base import Method, Move, Single
from sojourn.kernels.step_size import StepRule
from sojourn.warmup import shape as shapes
from sojourn.warmup.base import Rows, Setting, Tuner, shared, tuned_step_sizes
from sojourn.warmup.mixtures import Kinds, mixture
from sojourn.warmup.pace import paced, renewal
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.shape import EXPLAINED, MOST_DENSE, Shape
from sojourn.warmup.window import Pool, Window, drifting

CURVATURE_TRIES = 4
"""Two in a window, as the first shows where the peak is."""
# The log of a normal density has a variance of 1/2 for each coordinate. If a fitted t leaves about
# as much, the density may have a funnel, whose neck no proposal of one scale would enter. Each draw
# then takes this many sweeps of slices.
MISFIT, SWEEPS = 0.4, 3
# Unless the fit is all but exact, its tails are made heavy, or a chain would stick in the tails.
EXACT, CAUTIOUS_FREEDOM = 0.002, 3.0
STEADY = 1.6
"""The shape has settled once a window changes no sd by more than this factor."""


class WalkTuner(Tuner):
    """Random-walk Metropolis. The other kernels here change its method and its tuning."""

    name, method = "Metropolis", metropolis.METHOD
    largest, fewest_steps = 1e6, 1

    def __init__(self, setting: Setting, steps: int | None = None, alone: bool = True) -> None:
        """`alone` is false if other blocks move too, so that the density here keeps changing."""
        super().__init__(setting)
        self.shape = Shape(np.zeros(self.size), Metric.diagonal(setting.scale))
        self.rank = self.size if self.size <= MOST_DENSE else 0
        self.pool, self.tries = Pool(setting.scale), CURVATURE_TRIES * alone
        self.peak: Shape | None = None
        self.normal = False
        """Whether the shape is that of the peak, as it is for a density near a normal or a t."""
        self.freedom, self.widening, self.misfit = 4.0, 1.0, 0.0
        """Of a t of that shape, with the variance of the log density that it leaves."""
        self.paces, self.steps = steps is None, steps or self.usual_steps
        self.step_sizes = np.full(self.chains, self.usual_step_size / 2)

    @property
    def first_steps(self) -> float:
        return self.steps

    @property
    def usual_steps(self) -> int:
        return self.size + 1

    @property
    def most_steps(self) -> int:
        return 3 * self.size + 5

    @property
    def usual_step_size(self) -> float:
        return 2.38 / self.size**0.5

    @property
    def acceptance(self) -> float:
        """The best rate falls from 0.44 to 0.23 with the dimension (Gelman, Roberts and Gilks)."""
        return 0.234 + 0.2 / self.size

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        self.shape = self.shape._replace(centre=np.median(positions, axis=0))

    def observe(self, rows: Rows) -> None:
        self.step_sizes = tuned_step_sizes(rows)

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        moving, old, was_normal = drifting(rows.levels, self.size), self.shape, self.normal
        window = self.pool.add(Window(rows.positions, rows.record, rows.levels), moving, schedule)
        self._fit(window, moving, probe)
        if self.normal and not was_normal:
            self.step_sizes[:] = self.usual_step_size
        else:
            self.step_sizes *= np.exp((old.log_volume - self.shape.log_volume) / self.size)
        self.step_sizes = self.step_sizes if moving else shared(self.step_sizes)
        changes = np.log(self.shape.metric.variances() / old.metric.variances()) / 2
        steady, steps = bool(abs(changes).max() < np.log(STEADY)), self.steps
        if self.paces and was_normal >= self.normal:
            renewed = renewal(rows.positions, rows.levels)
            self.steps = max(paced(steps, renewed, self.most_steps), self.fewest_steps)
        mixed, self.runaway = self.pool.judge(window, window)
        return mixed and steady and not moving and self.steps < 2 * steps + 1

    def forget(self) -> None:
        self.pool.clear()

    def repair(self) -> None:
        self.forget()
        self.normal, self.peak = False, None

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        self.step_sizes = np.minimum(
            shared(self.step_sizes) if final else self.step_sizes, self.largest
        )
        gain = 0.0 if final else 1.0 if schedule.closing else 3.0
        rule = StepRule(gain, self.acceptance, 1e-9, self.largest)
        return Single(self.method, self._tuning(), rule), self.step_sizes[:, None].copy()

    def describe(self) -> str:
        steps = f", {self.steps} steps a draw" if self.steps > 1 else ""
        return f"{self.name} with a learned {'covariance' if self.size > 1 else 'scale'}{steps}"

    def _tuning(self) -> Any:
        return metropolis.Tuning(self.shape.metric.factor(self.rank), 0.0, self.steps)

    def _fit(self, window: Window, moving: bool, probe: Probe | None) -> None:
        """By the draws, unless the curvature gives a t that follows their log density better."""
        positions, _, levels = window
        if self.normal and self._adopt_peak(window, EXPLAINED * levels.var()):
            return
        self.shape = shapes.from_draws(positions, self.shape.metric, not moving)
        squares = self.shape.squares(positions)
        self.freedom, self.widening = shapes.student(squares, self.size)
        fitted = (
            -(self.freedom + self.size) / 2 * np.log1p(squares / self.widening**2 / self.freedom)
        )
        self.misfit = float((levels - fitted).var())
        while probe is not None and self.tries and probe.smooth.all():
            self.tries -= 1
            self.peak = shapes.from_curvature(self.peak or self.shape, probe)
            if self._adopt_peak(window, EXPLAINED * levels.var() / 10) or self.tries % 2 == 0:
                break
        self.normal = self._adopt_peak(
            window, min(self.misfit + 1e-9, 3 * EXPLAINED * levels.var())
        )

    def _adopt_peak(self, window: Window, most: float) -> bool:
        if self.peak is None:
            return False
        misfit, freedom, widening = self.peak.as_peak(window.positions, window.levels)
        if misfit < most:
            self.shape, self.widening = self.peak.widened(widening), 1.0
            self.misfit, self.freedom = misfit, freedom
        return bool(misfit < most)


class SliceTuner(WalkTuner):
    name, method = "Slice", slices.METHOD
    usual_steps, most_steps, usual_step_size, acceptance = 1, 1, 4.0, 0.5

    @property
    def first_steps(self) -> float:
        return 5 * self.size


class GuidedTuner(WalkTuner):
    """Proposals from a fitted t, which near a normal density need a few steps in any dimension."""

    name, method = "Guided Metropolis", jumps.GUIDED
    usual_step_size, largest, acceptance = 1.0, 1.0, 0.3
    fewest_steps = 3
    sweeps = repairs = 0

    def _fit(self, window: Window, moving: bool, probe: Probe | None) -> None:
        was_normal = self.normal
        super()._fit(window, moving, probe)
        if self.normal and not was_normal:
            self.steps = self.fewest_steps
        if self.misfit > EXACT * self.size:
            self.freedom = min(self.freedom, CAUTIOUS_FREEDOM + self.size / 2)
        irregular = not moving and self.misfit > max(MISFIT * self.size, 2)
        self.sweeps = SWEEPS * (irregular + self.repairs)

    @property
    def most_steps(self) -> int:
        return self.size + 2 if self.sweeps else super().most_steps

    def repair(self) -> None:
        super().repair()
        self.repairs += 1

    def describe(self) -> str:
        return super().describe() + ", and slices" * bool(self.sweeps)

    def _tuning(self) -> Any:
        axes = Metric.diagonal(np.sqrt(self.shape.metric.variances())).factor(0)
        shape, kinds = self.shape.widened(self.widening), Kinds(np.arange(self.size))
        fitted = mixture(kinds, [shape], self.freedom, rank=self.rank)
        return jumps.GuidedTuning(
            fitted, 0.0, self.steps, metropolis.Tuning(axes, 2.0, self.sweeps)
        )


class PartnerTuner(WalkTuner):
    """An ensemble's moves for one walker, whose partners are draws from warm-up."""

    name, method = "Ensemble moves", ensemble.METHOD

    def __init__(self, setting: Setting, partners: int, stretches: float) -> None:
        super().__init__(setting, alone=False)
        self.stretches = stretches
        self.noise = np.random.default_rng(0).normal(size=(partners, self.size))
        self.draws: np.ndarray | None = None

    def observe(self, rows: Rows) -> None:
        """There is no step size."""

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        # Draws may repeat, or lie in a plane, and a little noise lets the partners span the space.
        noise = self.shape.metric.unwhiten(self.noise)
        partners = self.shape.centre + noise / 4 if self.draws is None else self.draws + noise / 10
        tuning = ensemble.Tuning(partners, self.stretches, self.steps)
        return Single(self.method, tuning), np.zeros((self.chains, 0))

    def _fit(self, window: Window, moving: bool, probe: Probe | None) -> None:
        super()._fit(window, moving, probe)
        draws = window.positions.reshape(-1, self.size)
        self.draws = draws[np.linspace(0, len(draws) - 1, len(self.noise)).astype(int)]


class FixedTuner(Tuner):
    """A kernel that the user has tuned. Warm-up only waits for the chains to settle."""

    repairable = False

    def __init__(self, setting: Setting, name: str, method: Method, tuning: Any = None) -> None:
        super().__init__(setting)
        self.name, self.move, self.pool = name, Single(method, tuning), Pool(setting.scale)

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        moving = drifting(rows.levels, self.size)
        window = self.pool.add(Window(rows.positions, rows.record, rows.levels), moving, schedule)
        mixed, self.runaway = self.pool.judge(window, window)
        return mixed and not moving

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        return self.move, np.zeros((self.chains, 0))

    def describe(self) -> str:
        return self.name
