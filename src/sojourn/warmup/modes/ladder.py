"""The warm-up of tempering: the reference, the number and spacing of rungs, and each one's kernel.

Rungs are spaced so that all swaps are refused equally often. The sum of those rates, the barrier,
belongs to the problem, and about twice as many rungs as that is best (Syed and others, 2022).
"""

import copy
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.kernels import jumps
from sojourn.kernels.base import Move
from sojourn.kernels.tempering import UNSEEN, FittedReference, GivenReference, Ladder
from sojourn.model.layout import Layout
from sojourn.warmup.base import Rows, Setting, Tuner
from sojourn.warmup.copies import staged
from sojourn.warmup.mixtures import Kinds, mixture
from sojourn.warmup.modes.mode import Mode, mixture_of, shares
from sojourn.warmup.probe import Probe
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.shape import Shape

RUNG_COUNTS = (4, 6, 8, 12, 16, 24, 32, 48, 64)
"""Each number is another compilation, so it changes only by a good step."""
# The reference's sd is this many times a mode's; or one unit, as far as the second multiple allows.
BROAD, BROADEST, REFERENCE_FREEDOM = 10.0, 1000.0, 5.0
LEAST_WIDENING, TETHER = 1.2, 3.0
CROWDED, EVEN = 0.7, 0.2
"""The mean rate of refusals past which rungs are added, and its greatest excess once settled."""
SHORTEST, JUMPS = 200, 4


def broad_shape(modes: Sequence[Mode], smooth: np.ndarray) -> Shape:
    centres = np.array([np.median(mode.positions[:, smooth], axis=0) for mode in modes])
    spread = np.max([mode.spread[smooth] for mode in modes], axis=0)
    own = np.clip(1, BROAD * spread, BROADEST * spread)
    middle = (centres.min(axis=0) + centres.max(axis=0)) / 2
    return Shape(middle, Metric.diagonal(np.hypot(own, np.ptp(centres, axis=0) / 2)))


def _tether(modes: Sequence[Mode], layout: Layout) -> np.ndarray | None:
    """A surface may have no end, so its reference falls off, well past the modes and the start."""
    if not layout.implicit:
        return None
    tether, rows = np.zeros((2, layout.size)), np.vstack([mode.positions for mode in modes])
    for block in layout.implicit:
        origin = block.space.origin  # type: ignore[attr-defined]
        reach = max(np.linalg.norm(origin), abs(block.part(rows) - origin).max())
        tether[0, block.span] = np.broadcast_to(origin, block.shape).ravel()
        tether[1, block.span] = (TETHER * reach) ** -2
    return tether


class LadderTuner(Tuner):
    def __init__(
        self,
        setting: Setting,
        layout: Layout,
        modes: Sequence[Mode],
        build: Callable[[np.ndarray], Tuner],
        reference: GivenReference | None,
        rungs: int | None,
    ) -> None:
        """`build` makes a tuner of the kernel from a guess of the scale."""
        super().__init__(setting)
        kinds, frames = Kinds.of(layout), layout.mask(block for block, _ in layout.frames)
        flat = kinds._replace(smooth=kinds.smooth[~frames[kinds.smooth]])
        broad = broad_shape(modes, flat.smooth)
        self.reference = reference or FittedReference(
            mixture(flat, [broad], REFERENCE_FREEDOM), True, _tether(modes, layout)
        )
        self.first = int(self.reference.drawn)
        """The lowest rung whose kernel runs."""
        self.jumps = None
        if len(modes) > 1 and len(kinds.smooth) + len(kinds.tabled):
            self.jumps = jumps.Tuning(mixture_of(modes, kinds, shares(modes)), JUMPS)
        # The first ladder is the best one for a normal target and reference.
        narrow, wide = setting.scale, 3 * setting.scale
        wide[flat.smooth] = broad.metric.scale
        for block, space in layout.frames:
            uniform = space.sides(block.free_shape)[0] ** -0.5
            wide[block.span] = np.maximum(uniform, LEAST_WIDENING * narrow[block.span])
        logs = 2 * np.log(wide / narrow)
        self.fixed, self.barrier = rungs is not None, 0.4 * float(np.linalg.norm(logs))
        rungs = rungs or _count_for(self.barrier)
        self.powers = np.expm1(np.linspace(0, logs.mean(), rungs)) / np.expm1(logs.mean())
        self.tuners = [build(((1 - b) / wide**2 + b / narrow**2) ** -0.5) for b in self.powers]
        self.generalise()
        self.repairable = self.tuners[-1].repairable
        self.replicas = np.zeros((self.chains, rungs - 1, self.size))
        self.ways = np.full((self.chains, rungs), UNSEEN)
        self.local: Move | None = None

    @property
    def first_steps(self) -> float:
        return sum(tuner.first_steps for tuner in self.tuners)

    def place(self, positions: np.ndarray, probe: Probe | None) -> None:
        self.replicas[:] = positions[:, None]
        for tuner in self.tuners:
            tuner.place(positions, None)

    def stage(self, schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
        self.local, memories = staged(self.tuners, schedule, final)
        parts = [part.reshape(self.chains, -1) for part in (self.replicas, memories, self.ways)]
        return Ladder(self.powers, self.local, self.reference, self.jumps), np.hstack(parts)

    def observe(self, rows: Rows) -> None:
        self.replicas = rows.memory[:, : self.replicas[0].size].reshape(self.replicas.shape).copy()
        self.ways = rows.memory[:, -len(self.powers) :]
        for tuner, own in self._split(rows):
            tuner.observe(own)

    def learn(self, rows: Rows, schedule: Schedule, probe: Probe | None) -> bool:
        settled = [tuner.learn(own, schedule, None) for tuner, own in self._split(rows)]
        self.runaway = self.tuners[-1].runaway
        refusals = self._refusals(rows.record[:, rows.length // 3 :, -len(self.powers) :])
        # A rate near one understates the barrier that lies behind it.
        barriers = np.arctanh(np.clip(refusals, 0.01, 0.995))
        self.barrier, rungs = float(refusals.sum()), len(self.powers)
        if not self.fixed and schedule.windows > 2 and refusals.mean() > CROWDED:
            rungs = max(_count_for(barriers.sum()), rungs)
        even = rungs == len(self.powers) and refusals.max() < refusals.mean() + EVEN
        self._respace(barriers, rungs, even)
        return bool(even and np.mean(settled) > 0.7 and schedule.used >= SHORTEST)

    def describe(self) -> str:
        return f"{self.tuners[-1].describe()}, tempered over {len(self.powers)} rungs"

    def _split(self, rows: Rows) -> Iterator[tuple[Tuner, Rows]]:
        assert self.local is not None
        rungs = len(self.powers)
        each = rows.record[..., :-rungs].reshape(self.chains, rows.length, rungs, -1)
        memories = rows.memory[:, self.replicas[0].size : -rungs].reshape(self.chains, rungs, -1)
        for rung in range(self.first, rungs):
            yield (
                self.tuners[rung],
                Rows.of(self.local, self.size, each[:, :, rung], memories[:, rung]),
            )

    def _refusals(self, ratios: np.ndarray) -> np.ndarray:
        """Draws of the reference where the target is zero are left out: no spacing helps."""
        log_chances = -np.diff(self.powers) * np.diff(ratios)
        possible = np.isfinite(log_chances)
        refused = np.where(possible, -np.expm1(np.minimum(log_chances, 0)), 0)
        return refused.sum(axis=(0, 1)) / np.maximum(possible.sum(axis=(0, 1)), 1)

    def _respace(self, barriers: np.ndarray, rungs: int, even: bool) -> None:
        # Powers tend to rise geometrically, the more so from zero the harder the first swap is.
        offset = self.powers[1] / np.expm1(2 * barriers[0])
        climbed = np.append(0, np.cumsum(barriers))
        places = np.interp(np.linspace(0, climbed[-1], rungs), climbed, np.arange(len(climbed)))
        logs = np.interp(places, np.arange(len(climbed)), np.log1p(self.powers / offset))
        self.powers = np.append(offset * np.expm1(logs[:-1]), 1)
        # Each new rung goes on from the nearest old one whose replica has a positive density.
        sources = np.append(0, np.maximum(np.round(places[1:]).astype(int), 1))
        self.replicas = self.replicas[:, np.minimum(sources[:-1], self.replicas.shape[1] - 1)]
        self.ways = self.ways[:, sources]
        fresh = np.append(True, np.diff(sources) > 0)
        pairs = zip(sources, fresh, strict=True)
        self.tuners = [self.tuners[s] if own else copy.deepcopy(self.tuners[s]) for s, own in pairs]
        if not even:
            self.forget()


def _count_for(barrier: float) -> int:
    return next((count for count in RUNG_COUNTS if count >= 1.7 * barrier + 1), RUNG_COUNTS[-1])
