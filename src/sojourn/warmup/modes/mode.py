"""A mode that chains have settled in, with a law fitted to it and an estimate of its mass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.geometry.mixture import Mixture
from sojourn.warmup import shape as shapes
from sojourn.warmup.mixtures import Kinds, mixture
from sojourn.warmup.modes.clouds import Cloud
from sojourn.warmup.shape import Shape

SPARE_DRAWS = 0.1
"""Spread over all the values of an integer, so that a jump can reach those that were not seen."""


class Mode(NamedTuple):
    positions: np.ndarray
    """Rows of draws."""
    spread: np.ndarray
    shape: Shape
    freedom: float
    table: np.ndarray
    log_mass: float

    @classmethod
    def of(cls, cloud: Cloud) -> "Mode":
        probe, kinds = cloud.probe, Kinds.of(cloud.probe.layout)
        smooth, table = cloud.positions[..., kinds.smooth], kinds.table(cloud.rows, SPARE_DRAWS)
        shape = Shape(np.zeros(0), Metric.diagonal(np.zeros(0)))
        freedom, widening = shapes.FREEDOMS[-1], 1.0
        if size := len(kinds.smooth):
            shape = shapes.from_draws(smooth, Metric.diagonal(cloud.spread[kinds.smooth]))
            shape = shapes.from_draws(smooth, shape.metric)
            curved = shapes.from_curvature(shape, probe) if probe.smooth.all() else None
            if curved is not None and curved.explains(smooth, cloud.levels):
                shape = curved
            else:
                freedom, widening = shapes.student(shape.squares(smooth), size)
        # A mode's log mass is its mean log density plus its entropy, which is taken as the fit's.
        chances = np.exp(table)
        entropy = shape.log_volume - (chances * np.where(chances > 0, table, 0)).sum()
        log_mass = float(np.median(cloud.levels + shape.squares(smooth) / 2) + entropy)
        return cls(cloud.rows, cloud.spread, shape.widened(widening), freedom, table, log_mass)


def shares(modes: Sequence[Mode]) -> np.ndarray:
    masses = np.exp(np.array([mode.log_mass for mode in modes]) - max(m.log_mass for m in modes))
    return masses / masses.sum()


def mixture_of(modes: Sequence[Mode], kinds: Kinds, weights: np.ndarray) -> Mixture:
    """Every mode gets some jumps, as a share may have been put too low."""
    weights, freedom = 0.9 * weights + 0.1 / len(modes), min(mode.freedom for mode in modes)
    return mixture(kinds, [m.shape for m in modes], freedom, weights, [m.table for m in modes])
