"""The tuning of one block of points on an implicit surface: a metric for each member."""

import numpy as np

from sojourn.geometry.curved import Flow, Patch
from sojourn.geometry.metric import Metric
from sojourn.geometry.rattle import Rattle
from sojourn.spaces import orthonormal
from sojourn.warmup.metric import BLIND_GROWTH
from sojourn.warmup.window import Window

MOST_DENSE = 50
"""A surface with more coordinates than this gets a diagonal metric."""
NORMAL_NUMBERS = 2**21
"""The most that the normals at a window's draws may take up."""
DRAWS_A_COORDINATE = 4
"""With this many draws, the metric goes halfway from its old shape to theirs."""


class SurfaceTuning:
    name, operations = "RATTLE", 2000

    def __init__(self, patch: Patch, first: Metric, kind: str | None) -> None:
        """`first` is over all of the kernel's coordinates, and is kept if `kind` is None."""
        self.patch, self.size = patch, patch.space.origin.size
        self.root = self.members(first.scale).copy()
        self.units = np.ones(self.root.size)
        if len(first.stretch):
            places = self.members(np.arange(len(first.scale)))
            factor = first.unwhiten(np.eye(len(first.scale))).T
            self.root = factor[places[..., None], places[:, None]]
        elif kind not in (None, "diagonal") and self.size <= MOST_DENSE:
            self.root = self.root[..., None] * np.eye(self.size)

    def members(self, rows: np.ndarray) -> np.ndarray:
        """A view of the patch's part of the last axis, with an axis over its members."""
        return rows[..., self.patch.span].reshape(*rows.shape[:-1], -1, self.size)

    def flow(self) -> Flow:
        return Rattle(self.root, self.patch)

    def digest(self, window: Window, pooled: bool, learns: bool) -> None:
        """Learn from the window, and leave in it draws that pass for a standard normal's, so that
        the step size is left to the acceptance."""
        points, gradients = self.members(window.positions), self.members(window.gradients)
        if learns:
            self._fit(points, gradients, pooled)
        points[...] = self._whitened(points)
        gradients[...] = -points

    def _fit(self, points: np.ndarray, gradients: np.ndarray, pooled: bool) -> None:
        """The draws' covariance, filled out along the normals: left thin there, it would bend a
        nearly flat piece of the surface sharply. Steep gradients narrow it as a whole."""
        space, size = self.patch.space, self.size
        offsets = points - points.mean(axis=(0, 1) if pooled else 1, keepdims=True)
        every = 1 + points.size * space.count // NORMAL_NUMBERS
        points, gradients, offsets = (
            rows.reshape(-1, *rows.shape[2:])[::every] for rows in (points, gradients, offsets)
        )
        normals = space.normals_at(points.reshape(-1, size)).reshape(*points.shape[:2], -1, size)
        freedom, count, dense = size - space.count, len(points), self.root.ndim == 3
        offsets, across = self._whitened(offsets), self._across(normals)
        variance = np.fmax((offsets**2).sum(axis=(0, 2)) / count / freedom, BLIND_GROWTH**-2)
        trust = count / (count + DRAWS_A_COORDINATE * (size if dense else 1))
        columns = np.concatenate([(offsets / np.sqrt(variance)[:, None])[..., None], across], -1)
        if dense:
            shape = trust * (columns @ columns.mT).mean(axis=0) + (1 - trust) * np.eye(size)
            self.root = self.root @ np.linalg.cholesky(shape * variance[:, None, None])
        else:
            shape = trust * (columns**2).sum(axis=-1).mean(axis=0) + 1 - trust
            self.root = self.root * np.sqrt(shape * variance[:, None])
        forces, across = self._pulled(gradients[..., None, :]).mT, self._across(normals)
        forces = (forces - across @ (across.mT @ forces))[..., 0]
        steepness = np.fmax(forces.var(axis=0).sum(axis=-1) / freedom, 1)
        self.root = (self.root.T / steepness**0.25).T.copy()

    def _whitened(self, rows: np.ndarray) -> np.ndarray:
        if self.root.ndim == 2:
            return rows / self.root
        return (np.linalg.inv(self.root) @ rows[..., None])[..., 0]

    def _pulled(self, gradients: np.ndarray) -> np.ndarray:
        """Rows of gradients for each member, in the metric's units."""
        return gradients * self.root[:, None] if self.root.ndim == 2 else gradients @ self.root

    def _across(self, normals: np.ndarray) -> np.ndarray:
        """Orthonormal columns that span the normals, in the metric's units."""
        return orthonormal.factorise(self._pulled(normals).mT)[0]
