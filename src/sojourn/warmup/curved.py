"""Learning a geometry with curved parts: a metric on the flat ones, and a scale for each frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.geometry.curved import Curved, Flow, Patch
from sojourn.geometry.euclidean import Euclidean
from sojourn.geometry.geodesic import Geodesic
from sojourn.geometry.metric import Metric
from sojourn.geometry.rattle import Rattle
from sojourn.model.density import spans_of
from sojourn.spaces import orthonormal
from sojourn.spaces.implicit import Implicit
from sojourn.support.errors import OptionError
from sojourn.warmup import metric as metrics
from sojourn.warmup.learner import Learner, Lesson
from sojourn.warmup.metric import BLIND_GROWTH, Sample
from sojourn.warmup.options import fixed_metric, metric_capacity
from sojourn.warmup.window import Window

MOST_DENSE = 50
"""A surface with more coordinates than this gets a diagonal metric."""
SURFACE_NUMBERS = 2**21
"""The most that the normals of a surface's draws may take up in one lesson."""
DRAWS_A_COORDINATE = 4
"""With this many draws, a surface's metric goes halfway from its old shape to theirs."""
FRAME_OPERATIONS, SURFACE_OPERATIONS = 100, 2000
"""What the flow adds to a step, for each coordinate."""


class CurvedLearner(Learner):
    """Its metric covers all coordinates. On a surface's it is one, as they come whitened."""

    def __init__(
        self, option: Any, scale: np.ndarray, cost: float, patches: Sequence[Patch], copy: bool
    ) -> None:
        self.frames = [patch for patch in patches if not isinstance(patch.space, Implicit)]
        self.surfaces = [patch for patch in patches if isinstance(patch.space, Implicit)]
        self.flat = np.ones(len(scale), bool)
        for patch in patches:
            self.flat[patch.span] = False
            each = SURFACE_OPERATIONS if patch in self.surfaces else FRAME_OPERATIONS
            cost += each * len(scale[patch.span])
        named = isinstance(option, str)
        super().__init__("diagonal" if named and option != "identity" else option, scale, cost, None, copy)
        self.kind = self.kind and option
        mass = None if named else np.asarray(option, float)
        if mass is not None:
            _require_separable(mass, self.frames, self.surfaces)
            option = mass[self.flat] if mass.ndim == 1 else mass[np.ix_(self.flat, self.flat)]
        count, scale = int(self.flat.sum()), self.metric.scale.copy()
        self.capacity = metric_capacity(option, count, copy) if count else 0
        fixed = fixed_metric(option, count) if count else None
        self.flat_metric = fixed or Metric.diagonal(scale[self.flat])
        self.roots = [self._first_root(patch, scale, mass) for patch in self.surfaces]
        for patch in self.frames:
            own = _members(patch, scale)
            own[...] = np.exp(np.log(own).mean(axis=(-2, -1), keepdims=True))
        self.metric = self._whole(self.flat_metric, scale)

    def geometry(self, frequency: float) -> Curved:
        flows: list[Flow] = [
            Geodesic(_members(patch, self.metric.scale)[:, :1, :1].copy(), patch)
            for patch in self.frames
        ]
        flows += map(Rattle, self.roots, self.surfaces)
        flat = Euclidean(self.flat_metric.factor(self.capacity), frequency * (not self.surfaces))
        return Curved(flat, tuple(flows), spans_of(self.flat), bool(self.surfaces))

    def describe(self) -> str:
        flows = ["the geodesic flow"] * bool(self.frames) + ["RATTLE"] * bool(self.surfaces)
        rank = len(self.flat_metric.stretch)
        flat = f"a flat metric of rank {rank}" if rank else "a diagonal flat metric"
        metric = "the given metric" if self.kind is None else self.flat.any() and flat
        return " and ".join(flows + [metric] * bool(metric))

    def _lesson(self, window: Window, pooled: bool, walls: bool, chosen: Any) -> Lesson:
        window = Window(window.positions.copy(), window.gradients.copy(), window.levels)
        for patch in self.frames:
            _onto_frames(patch, window)
        for number, patch in enumerate(self.surfaces):
            if self.kind is not None:
                self.roots[number] = _fit_root(patch, self.roots[number], window, pooled)
            _whiten_surface(patch, self.roots[number], window)
        sample, steps = metrics.centred(window.positions, window.gradients, pooled), 1.0
        scale = self.metric.scale.copy()
        if self.kind is not None and self.flat.any():
            flat = Sample(*(rows[:, self.flat] for rows in sample))
            guess = metrics.fit_scale(flat, self.flat_metric.scale, walls)
            self.flat_metric, steps = metrics.learn(
                flat, guess, self.kind, self.capacity, self.flat_cost
            )
        variances = np.array(sample.variances())
        for patch in self.frames if self.kind is not None else ():
            spread, steepness = _members(patch, variances).sum(axis=(-2, -1), keepdims=True)
            own, fitted = _members(patch, scale), (spread / steepness) ** 0.25
            own[...] = np.where(np.isfinite(fitted) & (fitted > 0), fitted, own)
        metric = self._whole(self.flat_metric, scale)
        return Lesson(metric, steps, window, sample, sample.whitened(metric))

    def _whole(self, flat: Metric, scale: np.ndarray) -> Metric:
        directions = np.zeros((len(flat.stretch), self.size))
        directions[:, self.flat], scale[self.flat] = flat.directions, flat.scale
        for patch in self.surfaces:
            scale[patch.span] = 1
        return Metric(scale, directions, flat.stretch)

    def _first_root(self, patch: Patch, scale: np.ndarray, mass: np.ndarray | None) -> np.ndarray:
        own = _members(patch, scale).copy()
        if mass is not None and mass.ndim == 2:
            places, factor = _members(patch, np.arange(self.size)), self.metric.unwhiten(np.eye(self.size)).T
            return factor[places[..., None], places[:, None]]
        dense = self.kind in ("auto", "dense", "low_rank") and own.shape[1] <= MOST_DENSE
        return own[..., None] * np.eye(own.shape[1]) if dense else own


def _members(patch: Patch, rows: np.ndarray) -> np.ndarray:
    """A view of the patch's part of the last axis, with an axis over its members."""
    surface = isinstance(patch.space, Implicit)
    member = (patch.space.origin.size,) if surface else patch.space.sides(patch.free_shape)
    return rows[..., patch.span].reshape(*rows.shape[:-1], -1, *member)


def _onto_frames(patch: Patch, window: Window) -> None:
    """Frames in place of coordinates, and gradients that average to zero, as flat ones do.

    By Stein's identity on the manifold that takes the mean curvature, a pull towards the origin.
    It also gives a uniform law the scale at which a quarter turn takes a quarter period.
    """
    positions, gradients = _members(patch, window.positions), _members(patch, window.gradients)
    n, p = positions.shape[-2:]
    positions[...], triangle = orthonormal.factorise(positions)
    along = orthonormal.tangent(positions, orthonormal.times(gradients, triangle.mT))
    gradients[...] = along - max(n - (p + 1) / 2, 0.5) * positions


def _fit_root(patch: Patch, root: np.ndarray, window: Window, pooled: bool) -> np.ndarray:
    """The draws' covariance, filled out along the normals: left thin there, it would bend a
    nearly flat piece of the surface sharply. Steep gradients narrow it as a whole."""
    points, gradients = (_members(patch, rows) for rows in window[:2])
    offsets = points - points.mean(axis=(0, 1) if pooled else 1, keepdims=True)
    size, dense = points.shape[-1], root.ndim == 3
    numbers = points.size * len(patch.space.normals_at(points[0, 0, :1])[0])
    points, gradients, offsets = (
        rows.reshape(-1, *rows.shape[2:])[:: 1 + numbers // SURFACE_NUMBERS]
        for rows in (points, gradients, offsets)
    )
    normals = patch.space.normals_at(points.reshape(-1, size)).reshape(*points.shape[:2], -1, size)
    freedom, count = size - normals.shape[2], len(points)

    def across(root: np.ndarray) -> np.ndarray:
        """Orthonormal columns that span the normals, in the units of `root`."""
        return orthonormal.factorise((normals @ root if dense else normals * root[:, None]).mT)[0]

    offsets, basis = _inverse_times(root, offsets), across(root)
    variance = (offsets**2).sum(axis=(0, 2))[:, None] / count / freedom
    variance = np.maximum(np.nan_to_num(variance), BLIND_GROWTH**-2)
    trust = count / (count + DRAWS_A_COORDINATE * (size if dense else 1))
    if dense:
        shape = np.einsum("nmi,nmj->mij", offsets, offsets) / variance[..., None]
        shape = (shape + np.einsum("nmik,nmjk->mij", basis, basis)) / count
        change = np.linalg.cholesky(trust * shape + (1 - trust) * np.eye(size))
        root = root @ change * np.sqrt(variance[..., None])
    else:
        shape = (offsets**2 / variance + (basis**2).sum(axis=-1)).mean(axis=0)
        root = root * np.sqrt((trust * shape + 1 - trust) * variance)
    forces, basis = (gradients[..., None, :] @ root)[..., 0, :] if dense else gradients * root, across(root)
    forces = forces - (basis @ (basis.mT @ forces[..., None]))[..., 0]
    steepness = np.fmax(forces.var(axis=0).sum(axis=-1) / freedom, 1)
    return root / steepness.reshape(-1, *[1] * (root.ndim - 1)) ** 0.25


def _whiten_surface(patch: Patch, root: np.ndarray, window: Window) -> None:
    """Its draws stand in as a standard normal's, which leaves the step size to the acceptance."""
    positions = _members(patch, window.positions)
    positions[...] = _inverse_times(root, positions)
    _members(patch, window.gradients)[...] = -positions


def _inverse_times(root: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows / root if root.ndim == 2 else (np.linalg.inv(root) @ rows[..., None])[..., 0]


def _require_separable(mass: np.ndarray, frames: Sequence[Patch], surfaces: Sequence[Patch]) -> None:
    diagonal, owners = mass if mass.ndim == 1 else np.diag(mass), np.full(len(mass), -1)
    even = all(np.ptp(_members(patch, diagonal), axis=(1, 2)).max() == 0 for patch in frames)
    for patch in frames:
        owners[patch.span] = np.arange(len(mass))[patch.span]
    for patch in surfaces:
        _members(patch, owners)[...] = _members(patch, np.arange(len(mass)))[:, :1]
    if not even or (mass.ndim == 2 and mass[owners != owners[:, None]].any()):
        raise OptionError(
            "The geodesic flow needs one mass for all coordinates of each unit vector or frame, "
            "and no mass matrix may tie a curved parameter to another. Change it, or, for spheres "
            "and frames, pass geodesic=False."
        )
