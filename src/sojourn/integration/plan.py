"""A plan splits the integral into pieces, and gives each a density to sample from.

One piece covers the whole region, and each peak has another, in the peak's own rotated
coordinates. The integrand is shared out in proportion to a mixture of normals and a background (the
balance heuristic of Veach and Guibas 1995). Shares sum to one, so the pieces sum to the integral,
and they are strata: each can have its own grid and its own number of points.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.grid import Flat, Grid, base_grid, normal_grid

# The background keeps this share of a mixture, which bounds the weights far from every peak.
LEAST_BACKGROUND = 1e-3
# A peak with less of the mass than this is not worth a piece. Each point costs time for each peak.
LEAST_PEAK, MOST_PEAKS = 1e-5, 24


@dataclass(frozen=True, eq=False)
class Peak:
    """A multiple of the law of centre + matrix @ y, where y is standard normal."""

    centre: np.ndarray
    matrix: np.ndarray
    log_mass: float

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.matrix)

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.matrix)[1])

    @property
    def log_top(self) -> float:
        return self.log_mass - self.log_volume - len(self.centre) / 2 * math.log(2 * math.pi)

    def to_x(self, y: np.ndarray) -> np.ndarray:
        x = self.matrix @ y
        x += self.centre
        return x

    def to_y(self, x: np.ndarray) -> np.ndarray:
        return self._inverse @ (x - self.centre)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        y = self.to_y(x)
        return self.log_top - np.einsum("in,in->n", y, y) / 2


@dataclass(frozen=True, eq=False)
class Plan:
    """Piece 0 is the background, and piece k belongs to `peaks[k - 1]`."""

    axes: Axes
    grids: tuple[Grid, ...]
    peaks: tuple[Peak, ...] = ()
    log_background: float = 0.0
    learned: bool = True

    @classmethod
    def around(cls, axes: Axes, peaks: list[Peak], log_background: float = 0.0) -> "Plan":
        normals = (normal_grid(axes.size),) * len(peaks) if peaks else ()
        return cls(axes, (base_grid(axes), *normals), tuple(peaks), log_background, bool(peaks))

    def with_grids(self, grids: list[Grid]) -> "Plan":
        return replace(self, grids=tuple(grids), learned=True)

    @property
    def flat(self) -> bool:
        return not self.peaks and isinstance(self.grids[0], Flat)

    @cached_property
    def stranded(self) -> np.ndarray:
        return self.grids[0].stranded(self.axes)

    @property
    def cost(self) -> float:
        """The time for a point, against a flat plan's, when the integrand is cheap."""
        return 1 if self.flat else 1.6 + 0.5 * len(self.peaks)

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """The terms of the mixture, a row for each piece."""
        terms = np.empty((len(self.grids), x.shape[1]))
        terms[0] = self.log_background + self.axes.log_base_density(x)
        for row, peak in zip(terms[1:], self.peaks, strict=True):
            row[:] = peak.log_density(x)
        return terms

    def shares(self, x: np.ndarray) -> np.ndarray:
        if not self.peaks:
            return np.ones((1, x.shape[1]))
        terms = self.log_densities(x)
        terms -= terms.max(axis=0)
        np.exp(terms, out=terms)
        return terms / terms.sum(axis=0)

    def place(self, piece: int, points: np.ndarray) -> tuple[np.ndarray, Any]:
        """Positions for uniform points, and the factor that makes their values unbiased."""
        x, factor = self.grids[piece].place(points)
        if piece:
            peak = self.peaks[piece - 1]
            x = peak.to_x(x)
            inside = self.axes.holds(x)
            if not inside.all():
                x[:, ~inside] = peak.centre
            factor = factor * inside * np.exp(peak.log_volume)
        return x, factor * self.shares(x)[piece] if self.peaks else factor

    def factors_at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's share of given points, and the factor that it would give them."""
        shares = self.shares(x)
        volumes = [self.grids[0].volume_at(x)] + [
            grid.volume_at(peak.to_y(x)) * np.exp(peak.log_volume)
            for grid, peak in zip(self.grids[1:], self.peaks, strict=True)
        ]
        return shares, np.array([share * at for share, at in zip(shares, volumes, strict=True)])
