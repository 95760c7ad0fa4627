"""A centre and a covariance for a density, from draws that come without gradients."""

import math
from typing import NamedTuple

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.warmup.probe import Probe

MOST_DENSE = 400
"""Past this dimension only the diagonal is learned: no affordable run could show more."""
MOST_DIFFERENCED = 100
"""Curvature by finite differences takes twice the square of the dimension in evaluations."""
EXPLAINED = 0.1
"""A normal fit is trusted if it leaves less than this share of the log density's variance."""
OUTLYING = 3.0
"""Draws are pulled in to this many times the median distance, as a variance may not exist."""
NARROWEST = 1e-6
"""One fit makes no variance smaller than this share of the largest, in the old fit's units."""
FREEDOMS = (1.0, 2.0, 3.0, 5.0, 8.0, 16.0, 40.0, 200.0)
PROBED = 0.3
"""How many sds away the gradient is taken."""


class Shape(NamedTuple):
    centre: np.ndarray
    metric: Metric

    @property
    def log_volume(self) -> float:
        return float(np.log(self.metric.scale).sum() + np.log(self.metric.stretch).sum())

    def squares(self, positions: np.ndarray) -> np.ndarray:
        return (self.metric.whiten(positions - self.centre) ** 2).sum(axis=-1)

    def explains(self, positions: np.ndarray, levels: np.ndarray) -> bool:
        return bool((levels + self.squares(positions) / 2).var() < EXPLAINED * levels.var())

    def as_peak(self, positions: np.ndarray, levels: np.ndarray) -> tuple[float, float, float]:
        """Of the t that has this curvature at its peak and best follows the log density: the
        variance that it leaves, its degrees of freedom, and the factor on this scale."""
        totals = np.array(FREEDOMS) + len(self.centre)
        fitted = -totals / 2 * np.log1p(self.squares(positions).reshape(-1, 1) / totals)
        misfits = (levels.reshape(-1, 1) - fitted).var(axis=0)
        best = int(misfits.argmin())
        return misfits[best], FREEDOMS[best], np.sqrt(totals[best] / FREEDOMS[best])

    def widened(self, factor: float) -> "Shape":
        return Shape(self.centre, self.metric._replace(scale=factor * self.metric.scale))


def from_draws(positions: np.ndarray, previous: Metric, pooled: bool = True) -> Shape:
    """The covariance of (chain, draw, coordinate), shrunk to the previous one's shape by as much
    as chance explains. Unless `pooled`, each chain is taken about its own centre."""
    size, origin = positions.shape[-1], np.median(positions, axis=(0, 1))
    z = previous.whiten(
        positions - (origin if pooled else np.median(positions, axis=1, keepdims=True))
    )
    radii = np.linalg.norm(z, axis=-1, keepdims=True)
    z *= np.fmin(OUTLYING * np.quantile(radii, 0.6) / radii, 1)
    rows = z.reshape(-1, size) - (shift := z.mean(axis=(0, 1)))
    if size <= MOST_DENSE:
        variances, axes = np.linalg.eigh(np.nan_to_num(rows.T @ rows) / len(rows))
    else:
        variances = rows.var(axis=0)
    if not 0 < variances.max() < np.inf:
        return Shape(origin, previous)
    logs = np.log(np.maximum(variances, NARROWEST * variances.max()))
    renewed = np.clip((np.diff(z, axis=1) ** 2).mean() / (2 * variances.mean()), 1e-3, 1)
    noise = (size + 1 if size <= MOST_DENSE else 2) * (2 - renewed) / (renewed * len(rows))
    trust = np.clip(1 - noise / (logs.var() + 1e-12), 0.2, 1)
    sds = np.exp((logs.mean() + trust * (logs - logs.mean())) / 2)
    centre = origin + previous.unwhiten(shift)
    if size > MOST_DENSE:
        return Shape(centre, previous._replace(scale=previous.scale * sds))
    return Shape(centre, Metric.from_root(previous.unwhiten(sds[:, None] * axes.T)))


def from_curvature(near: Shape, probe: Probe) -> Shape | None:
    """The normal law whose gradient best matches the density's around `near`, if there is one.

    For a normal density it is exact, however little the chains have moved.
    """
    size = len(near.centre)
    if size > (MOST_DIFFERENCED if probe.differenced else MOST_DENSE):
        return None
    offsets = PROBED * np.vstack([np.eye(size), -np.ones(size) / np.sqrt(size), np.zeros(size)])
    with probe.tolerating(ArithmeticError, ValueError):
        slopes = near.metric.whiten_gradients(
            probe.gradients(near.centre + near.metric.unwhiten(offsets))
        )
    if not np.isfinite(slopes).all():
        return None
    fit = np.linalg.lstsq(np.column_stack([-offsets, np.ones(len(offsets))]), slopes)[0]
    curvatures, axes = np.linalg.eigh((fit[:-1] + fit[:-1].T) / 2)
    if not curvatures[0] > 1e-12 * curvatures[-1] > 0:
        return None
    root = near.metric.unwhiten(axes.T / np.sqrt(curvatures)[:, None])
    return Shape(near.centre + fit[-1] @ axes / np.sqrt(curvatures) @ root, Metric.from_root(root))


def t_log_constant(freedom: float, size: int) -> float:
    gammas = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    return gammas - size / 2 * math.log(freedom * math.pi)


def student(squares: np.ndarray, size: int) -> tuple[float, float]:
    """The degrees of freedom, and the factor on the scale, of the t that best fits some draws,
    given their squared distances in its units."""
    freedom, squares = np.array(FREEDOMS)[:, None], squares.ravel()
    variance = np.full_like(freedom, np.median(squares) / max(size, 1))
    if not 0 < variance[0, 0] < np.inf:
        return FREEDOMS[2], 1.0
    for _ in range(4):
        weights = 1 / (freedom + squares / variance)
        variance = (weights @ squares / weights.sum(axis=1) / size)[:, None]
    fits = (
        -((freedom + size) * np.log1p(squares / variance / freedom) + size * np.log(variance)) / 2
    )
    best = int(np.argmax(fits.mean(axis=1) + [t_log_constant(one, size) for one in FREEDOMS]))
    return FREEDOMS[best], float(np.sqrt(variance[best, 0]))
