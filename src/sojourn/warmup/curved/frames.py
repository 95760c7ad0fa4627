"""The tuning of one block of frames: a scale for each member, or else a whole metric for each."""

import numpy as np

from sojourn.geometry.curved import Flow, Patch
from sojourn.geometry.geodesic import Geodesic
from sojourn.geometry.shell import Shell
from sojourn.spaces import orthonormal
from sojourn.warmup.window import Window

LOPSIDED = 6.0
"""With a member this many times wider than it is narrow, the flow takes more steps than leapfrog
around the manifold does."""
LARGEST_MEMBER = 16
"""The most coordinates for which each member of a batch may get a dense metric."""
RIDGE = 1e-12


class FrameTuning:
    operations = 100
    """What the flow adds to a step, for each coordinate."""

    def __init__(self, patch: Patch, scale: np.ndarray, may_leave: bool) -> None:
        """With `may_leave`, it may give up the geodesic flow."""
        self.patch, self.sides = patch, patch.space.sides(patch.free_shape)
        self.size = self.sides[0] * self.sides[1]
        self.scale = np.exp(np.log(self.members(scale)).mean(axis=-1))
        self.may_leave = may_leave and self.size <= LARGEST_MEMBER
        self.root: np.ndarray | None = None

    @property
    def name(self) -> str:
        return "the geodesic flow" if self.root is None else "a metric for each member"

    @property
    def units(self) -> np.ndarray:
        """The scale of each coordinate of what `digest` leaves."""
        return np.repeat(self.scale if self.root is None else 1 + 0 * self.scale, self.size)

    def members(self, rows: np.ndarray) -> np.ndarray:
        """A view of the patch's part of the last axis, with an axis over its members."""
        return rows[..., self.patch.span].reshape(*rows.shape[:-1], -1, self.size)

    def flow(self) -> Flow:
        if self.root is None:
            return Geodesic(self.scale, self.patch)
        return Shell(np.ascontiguousarray(np.moveaxis(self.root, 0, -1)), self.patch)

    def digest(self, window: Window, pooled: bool, learns: bool) -> None:
        """Learn from the window, and leave in it what a flat block's draws would look like."""
        positions, gradients = self.members(window.positions), self.members(window.gradients)
        if self.root is None:
            frames, pulls = self._on_frames(positions, gradients)
            offsets = [_centred(rows, pooled) for rows in (frames, pulls)]
            if learns:
                spread, steepness = (np.einsum("mni,mni->m", rows, rows) for rows in offsets)
                fitted = (spread / steepness) ** 0.25
                self.scale = np.where(np.isfinite(fitted) & (fitted > 0), fitted, self.scale)
            if not (self.may_leave and pooled and _lopsidedness(*offsets) > LOPSIDED):
                positions[...], gradients[...] = frames, pulls
                return
            self._spread_out(positions, gradients)
            self.root = self.scale[:, None, None] * np.eye(self.size)
        offsets = [_centred(rows, pooled) for rows in (positions, gradients)]
        self.root = _balanced(self.root, *offsets)
        for rows, matrix in (positions, np.linalg.inv(self.root).mT), (gradients, self.root):
            rows[...] = np.moveaxis(np.moveaxis(rows, 2, 1) @ matrix, 1, 2)

    def _on_frames(self, positions: np.ndarray, gradients: np.ndarray) -> list[np.ndarray]:
        """Frames in place of coordinates, and gradients that average to zero, as flat ones do.

        By Stein's identity on the manifold that takes the mean curvature, a pull towards the
        origin. It gives a uniform law the scale at which a quarter turn takes a quarter period.
        """
        (n, p), shape = self.sides, (*positions.shape[:-1], *self.sides)
        frames, triangle = orthonormal.factorise(positions.reshape(shape))
        along = orthonormal.times(gradients.reshape(shape), triangle.mT)
        pulls = orthonormal.tangent(frames, along) - max(n - (p + 1) / 2, 0.5) * frames
        return [rows.reshape(positions.shape) for rows in (frames, pulls)]

    def _spread_out(self, positions: np.ndarray, gradients: np.ndarray) -> None:
        """Across the shell, as they would be had the flow not kept them on the manifold."""
        space = self.patch.space
        old = positions.reshape(*positions.shape[:2], *self.patch.free_shape)
        new = space.rescatter(old, np.random.default_rng(0))
        gradients += (space.slope(new) - space.slope(old)).reshape(gradients.shape)
        positions[...] = new.reshape(positions.shape)


def _centred(rows: np.ndarray, pooled: bool) -> np.ndarray:
    """From (chain, draw, member, coordinate) to (member, draw, coordinate)."""
    rows = rows - rows.mean(axis=(0, 1) if pooled else 1, keepdims=True)
    return rows.reshape(-1, *rows.shape[2:]).swapaxes(0, 1)


def _covariances(rows: np.ndarray) -> np.ndarray:
    return np.nan_to_num(rows.mT @ rows / rows.shape[1], posinf=0, neginf=0)


def _lopsidedness(positions: np.ndarray, gradients: np.ndarray) -> float:
    wide, steep = (np.linalg.eigvalsh(_covariances(rows))[:, -1] for rows in (positions, gradients))
    # Stein's identity makes this one. Chains that have yet to spread or to meet change both alike.
    inward = -np.einsum("mni,mni->m", positions, gradients) / positions[0].size
    return float(np.nanmax(np.sqrt(wide * steep) / np.maximum(inward, 1), initial=1))


def _balanced(root: np.ndarray, positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The root of the geometric mean of cov(x) and cov(g)^-1, worked out in the old units."""
    ridge = RIDGE * np.eye(root.shape[-1])
    spread, steepness = (
        _covariances(rows) for rows in (positions @ np.linalg.inv(root).mT, gradients @ root)
    )
    variances, axes = np.linalg.eigh(spread + ridge)
    half = axes * np.sqrt(np.maximum(variances, RIDGE))[:, None]
    products, axes = np.linalg.eigh(half.mT @ (steepness + ridge) @ half)
    return root @ half @ (axes * np.maximum(products, RIDGE**2)[:, None] ** -0.25)
