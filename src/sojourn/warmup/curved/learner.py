"""Learning a geometry with curved parts: a metric on the flat coordinates, and each part's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.geometry.curved import Curved, Patch
from sojourn.geometry.euclidean import Euclidean
from sojourn.geometry.metric import Metric
from sojourn.model.density import spans_of
from sojourn.spaces.implicit import Implicit
from sojourn.support.errors import OptionError
from sojourn.warmup import metric as metrics
from sojourn.warmup.curved.frames import FrameTuning
from sojourn.warmup.curved.surfaces import SurfaceTuning
from sojourn.warmup.learner import Learner, Lesson
from sojourn.warmup.metric import Sample
from sojourn.warmup.options import fixed_metric, metric_capacity
from sojourn.warmup.window import Window


class CurvedLearner(Learner):
    """Its metric covers all coordinates, in the form in which each part leaves its draws."""

    def __init__(
        self, option: Any, scale: np.ndarray, cost: float, patches: Sequence[Patch], copy: bool
    ) -> None:
        learned = isinstance(option, str) and option != "identity"
        super().__init__("diagonal" if learned else option, scale, cost, None, copy)
        self.kind, first = option if learned else None, self.metric
        self.flat = np.ones(self.size, bool)
        self.parts: list[FrameTuning | SurfaceTuning] = []
        for patch in patches:
            self.flat[patch.span] = False
            if isinstance(patch.space, Implicit):
                self.parts.append(SurfaceTuning(patch, first, self.kind))
            else:
                may_leave = patch.optional and self.kind in ("auto", "dense") and not copy
                self.parts.append(FrameTuning(patch, first.scale, may_leave))
            self.flat_cost += self.parts[-1].operations * len(self.parts[-1].units)
        if not isinstance(option, str):
            option = self._flat_mass(np.asarray(option, float))
        count = int(self.flat.sum())
        self.capacity = metric_capacity(option, count, copy) if count else 0
        fixed = fixed_metric(option, count) if count else None
        self.flat_metric = fixed or Metric.diagonal(first.scale[self.flat])
        self.metric = self._whole()

    def geometry(self, frequency: float) -> Curved:
        projects = any(isinstance(part, SurfaceTuning) for part in self.parts)
        flat = Euclidean(self.flat_metric.factor(self.capacity), 0.0 if projects else frequency)
        flows = tuple(part.flow() for part in self.parts)
        return Curved(flat, flows, spans_of(self.flat), projects)

    def describe(self) -> str:
        names, rank = [part.name for part in self.parts], len(self.flat_metric.stretch)
        if self.kind is None:
            names.append("the given metric")
        elif self.flat.any():
            names.append(f"a flat metric of rank {rank}" if rank else "a diagonal flat metric")
        return " and ".join(dict.fromkeys(names))

    def _lesson(self, window: Window, pooled: bool, walls: bool, chosen: Any) -> Lesson:
        window = Window(window.positions.copy(), window.gradients.copy(), window.levels)
        for part in self.parts:
            part.digest(window, pooled, self.kind is not None)
        sample, steps = metrics.centred(window.positions, window.gradients, pooled), 1.0
        if self.kind is not None and self.flat.any():
            flat = Sample(*(rows[:, self.flat] for rows in sample))
            scale = metrics.fit_scale(flat, self.flat_metric.scale, walls)
            self.flat_metric, steps = metrics.learn(
                flat, scale, self.kind, self.capacity, self.flat_cost
            )
        metric = self._whole()
        return Lesson(metric, steps, window, sample, sample.whitened(metric))

    def _whole(self) -> Metric:
        flat, scale = self.flat_metric, np.empty(self.size)
        directions = np.zeros((len(flat.stretch), self.size))
        directions[:, self.flat], scale[self.flat] = flat.directions, flat.scale
        for part in self.parts:
            scale[part.patch.span] = part.units
        return Metric(scale, directions, flat.stretch)

    def _flat_mass(self, mass: np.ndarray) -> np.ndarray:
        """The flat coordinates' part of a given mass, which must leave the others apart."""
        diagonal, places = mass if mass.ndim == 1 else np.diag(mass), np.arange(self.size)
        owners, even = np.full(self.size, -1), True
        for part in self.parts:
            own = part.members(places)
            if isinstance(part, FrameTuning):
                even &= not np.ptp(diagonal[own], axis=1).any()
            owners[own] = own if isinstance(part, FrameTuning) else own[:, :1]
        if not even or (mass.ndim == 2 and mass[owners != owners[:, None]].any()):
            raise OptionError(
                "The geodesic flow needs one mass for all coordinates of a unit vector or frame, "
                "and no mass matrix may tie a curved parameter to another. Change the matrix, or, "
                "for spheres and frames, pass geodesic=False."
            )
        return mass[self.flat] if mass.ndim == 1 else mass[np.ix_(self.flat, self.flat)]
