"""A mode that chains have settled in, with a law fitted to it and an estimate of its mass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.geometry.mixture import Mixture
from sojourn.warmup import shape as shapes
from sojourn.warmup.mixtures import Kinds, mixture
from sojourn.warmup.modes.clouds import DISCRETE_SPREAD, Cloud
from sojourn.warmup.shape import Shape

SPARE_DRAWS = 0.1
"""Spread over all the values of an integer, so that a jump can reach those that were not seen."""
CONDITIONED_DRAWS, CONDITIONED_NUMBERS = 8, 2**21
"""The draws at which conditional laws are worked out, and the most memory for each."""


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
        cloud = cloud.rescattered()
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
        # A mode's mass is its density over the fitted law's, if that fits.
        log_mass = np.median(
            cloud.levels + shape.squares(smooth) / 2 - _log_chances(cloud, kinds, table)
        )
        log_mass += shape.log_volume + _dependence(cloud, kinds, table)
        others = np.setdiff1d(np.arange(probe.layout.size), np.r_[kinds.smooth, kinds.tabled])
        log_mass += np.log(cloud.spread[others] / DISCRETE_SPREAD).sum()
        return cls(
            cloud.rows, cloud.spread, shape.widened(widening), freedom, table, float(log_mass)
        )


def _log_chances(cloud: Cloud, kinds: Kinds, table: np.ndarray) -> np.ndarray:
    ranks = (np.round(cloud.positions[..., kinds.tabled]) - kinds.lows).astype(int)
    return table[ranks, np.arange(len(kinds.tabled))].sum(axis=-1)


def _dependence(cloud: Cloud, kinds: Kinds, table: np.ndarray) -> float:
    """How much less entropy integers have given all else than they have in their tables.

    Labels that follow a wandering weight look far freer, one by one, than they are.
    """
    count, (values, _) = len(kinds.tabled), table.shape
    if not count:
        return 0.0
    random, gaps = np.random.default_rng(0), []
    for position in cloud.rows[np.linspace(0, len(cloud.rows) - 1, CONDITIONED_DRAWS).astype(int)]:
        sites = random.permutation(count)[
            : max(CONDITIONED_NUMBERS // (values * len(position)), 16)
        ]
        trials = np.tile(position, (values, len(sites), 1))
        trials[:, np.arange(len(sites)), kinds.tabled[sites]] = (
            kinds.lows[sites] + np.arange(values)[:, None]
        )
        levels = cloud.probe.climb(trials.reshape(-1, len(position)), cloud.probe.smooth, 0).levels
        levels = np.where(levels < np.inf, levels, -np.inf).reshape(values, -1)
        now = (
            (np.round(position[kinds.tabled[sites]]) - kinds.lows[sites]).astype(int),
            np.arange(len(sites)),
        )
        gaps.append((table[:, sites][now] - levels[now] + np.logaddexp.reduce(levels)).mean())
    return count * float(np.mean(gaps))


def shares(modes: Sequence[Mode]) -> np.ndarray:
    masses = np.exp(np.array([mode.log_mass for mode in modes]) - max(m.log_mass for m in modes))
    return masses / masses.sum()


def mixture_of(modes: Sequence[Mode], kinds: Kinds, weights: np.ndarray) -> Mixture:
    """Every mode gets some jumps, as a share may have been put too low."""
    weights, freedom = 0.9 * weights + 0.1 / len(modes), min(mode.freedom for mode in modes)
    return mixture(kinds, [m.shape for m in modes], freedom, weights, [m.table for m in modes])
