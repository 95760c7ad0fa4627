"""Learning the geometry from a window of draws: a constant metric, and a hierarchy under it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sojourn.geometry.base import Geometry
from sojourn.geometry.euclidean import Euclidean
from sojourn.geometry.families import Family
from sojourn.geometry.hierarchical import Hierarchical
from sojourn.geometry.metric import Metric
from sojourn.geometry.tiles import Tiles
from sojourn.warmup import metric as metrics
from sojourn.warmup.hierarchy.candidates import Candidate, Kind
from sojourn.warmup.hierarchy.fit import Mapped, select
from sojourn.warmup.hierarchy.hubs import Gradients
from sojourn.warmup.hierarchy.structure import find_candidates
from sojourn.warmup.metric import Sample
from sojourn.warmup.options import fixed_metric, metric_capacity
from sojourn.warmup.window import Window

CHILD_OPERATIONS = 300
"""What each child of a hierarchy adds to a step."""
# A hierarchy is looked for only if some coordinate is correlated with the log density, as a scale
# is whose children's volume grows with it, and that correlation times its excess stiffness is high.
TIED, STIFF = 0.3, 1.1
# Among many coordinates that correlation drowns, so there a scalar that stands out is enough.
MANY, ENOUGH_DRAWS, STANDS_OUT = 50, 150, 1.4
# The most that a hierarchy may be expected to cost, against doing without. The draws so far miss
# the neck of a centred funnel, and so understate the gain; for a non-centred one they do not.
MOST_COST_IF_CENTRED, MOST_COST_OTHERWISE = 1.3, 0.3
FEWEST_IN_FUNNEL = 4
MOST_ATTEMPTS = 3


class Lesson(NamedTuple):
    """A metric, with the draws that it was learned from, in the coordinates that it acts on."""

    metric: Metric
    steps: float
    """Expected steps in a trajectory."""
    window: Window
    sample: Sample
    whitened: Sample

    def stiffness(self) -> np.ndarray:
        """Each whitened coordinate's var x var g: one if normal and independent, else more.

        A hub needs about this many transitions to cross its range, however long they are.
        """
        spread, steepness = self.whitened.variances()
        # Stein's identity makes this one. Where chance has made it more, both variances are too.
        inward = -np.einsum("ij,ij->j", *self.whitened) / len(self.whitened.positions)
        return np.fmax(spread * steepness / np.maximum(inward, 1) ** 2, 1)

    def tie(self) -> np.ndarray:
        """The size of each coordinate's correlation with the log density."""
        levels = self.window.levels.ravel()
        products = (levels - levels.mean()) @ self.sample.positions / len(levels)
        return np.nan_to_num(np.abs(products) / levels.std() / np.sqrt(self.sample.variances()[0]))


class Learner:
    def __init__(
        self,
        option: Any,
        scale: np.ndarray,
        flat_cost: float,
        blocks: Sequence[slice] | None,
        copy: bool,
    ) -> None:
        """`blocks` are the parameters' coordinates, or None if no hierarchy may be learned."""
        self.size, self.blocks = len(scale), blocks
        self.capacity = metric_capacity(option, self.size, copy)
        fixed = fixed_metric(option, self.size)
        self.kind = option if fixed is None else None
        self.metric = fixed or Metric.diagonal(scale)
        self.flat_cost = flat_cost
        self.candidates: list[Candidate] | None = None
        self.chosen: tuple[Candidate, ...] = ()
        self.stiffness = np.ones(self.size)
        """As it was without a hierarchy."""
        self.attempts = 0

    @property
    def families(self) -> list[Family]:
        return [candidate.family for candidate in self.chosen]

    @property
    def step_cost(self) -> float:
        return self._cost(self.chosen)

    def geometry(self, frequency: float) -> Geometry:
        flat = Euclidean(self.metric.factor(self.capacity), frequency)
        return Hierarchical(flat, Tiles.of(self.families, self.size)) if self.chosen else flat

    def reconsider(self) -> None:
        """Look for a hierarchy afresh, as after a run that went badly."""
        self.candidates, self.attempts = None, 0

    def learn(
        self, window: Window, pooled: bool, walls: bool, gradients: Gradients | None
    ) -> Lesson:
        """With `gradients`, the density may be probed for a hierarchy."""
        plain = None
        if not self.chosen or self.candidates is None:
            plain = self._lesson(window, pooled, walls, ())
            if gradients is None or not self._suspects(plain):
                return self._adopt(plain, ())
            self.attempts += 1
            self.stiffness = plain.stiffness()
            if self.candidates is None:
                self.candidates = self._probe(plain, gradients)
        positions, slopes = (np.ascontiguousarray(a.reshape(-1, self.size).T) for a in window[:2])
        mapped = select(self.candidates, Mapped(positions, slopes), self.stiffness)
        if not mapped.chosen:
            return self._adopt(plain or self._lesson(window, pooled, walls, ()), ())
        shape = window.positions.shape
        levels = window.levels + np.reshape(mapped.log_jacobian, shape[:2])
        view = Window(mapped.positions.T.reshape(shape), mapped.gradients.T.reshape(shape), levels)
        lesson = self._lesson(view, pooled, walls, mapped.chosen)
        if plain is not None:
            hubs = np.concatenate([candidate.family.hubs() for candidate in mapped.chosen])
            before, after = (one.steps * one.stiffness()[hubs].max() for one in (plain, lesson))
            centred = sum(len(f.children) for kind, f in mapped.chosen if kind is Kind.CENTRED)
            most = MOST_COST_IF_CENTRED if centred >= FEWEST_IN_FUNNEL else MOST_COST_OTHERWISE
            if not after * self._cost(mapped.chosen) < most * before * self.flat_cost:
                return self._adopt(plain, ())
        return self._adopt(lesson, mapped.chosen)

    def _adopt(self, lesson: Lesson, chosen: tuple[Candidate, ...]) -> Lesson:
        self.metric, self.chosen = lesson.metric, chosen
        return lesson

    def _cost(self, chosen: Sequence[Candidate]) -> float:
        return self.flat_cost + CHILD_OPERATIONS * sum(len(c.family.children) for c in chosen)

    def _lesson(
        self, window: Window, pooled: bool, walls: bool, chosen: Sequence[Candidate]
    ) -> Lesson:
        sample = metrics.centred(window.positions, window.gradients, pooled)
        metric, steps = self.metric, 1.0
        if self.kind is not None:
            scale = metrics.fit_scale(sample, metric.scale, walls)
            metric, steps = metrics.learn(
                sample, scale, self.kind, self.capacity, self._cost(chosen)
            )
        return Lesson(metric, steps, window, sample, sample.whitened(metric))

    def _suspects(self, plain: Lesson) -> bool:
        if self.blocks is None or self.size == 1 or self.attempts == MOST_ATTEMPTS:
            return False
        tie, stiffness = plain.tie(), plain.stiffness()
        if ((tie > TIED) & (tie * (stiffness - 1) > STIFF)).any():
            return True
        if self.size < MANY or plain.window.levels.size < ENOUGH_DRAWS:
            return False
        scalars = [b.start for b in self.blocks if b.stop - b.start == 1]
        return bool(stiffness[scalars].max(initial=1) > STANDS_OUT * np.median(stiffness))

    def _probe(self, plain: Lesson, gradients: Gradients) -> list[Candidate]:
        assert self.blocks is not None
        random = np.random.default_rng(0)  # any generic directions will do
        scale = plain.metric.scale
        base = plain.window.positions.mean(axis=(0, 1)) + scale * random.uniform(
            0.2, 0.5, self.size
        )
        return find_candidates(
            gradients, base, scale, self.blocks, self.stiffness, plain.tie(), random
        )

    def describe(self) -> str:
        rank = len(self.metric.stretch)
        if self.kind is None:
            return "the given metric"
        shape = {0: "a diagonal metric", self.size: "a dense metric"}
        hierarchy = "a learned hierarchy and " if self.chosen else ""
        return hierarchy + shape.get(rank, f"a metric of rank {rank}")
