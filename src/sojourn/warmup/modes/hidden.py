"""Modes that no climb from afar ends in: those of another scale, and those a value of an integer
opens up, as the slab beside a spike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.warmup.mixtures import Kinds
from sojourn.warmup.modes.climbs import budget_for
from sojourn.warmup.modes.clouds import VALLEY, Cloud
from sojourn.warmup.probe import Probe, Summits

LOG_FACTORS = np.arange(-14.0, 15.0)
"""Draws are stretched about their summit by the exponentials of these."""
MOST_AXES, MOST_FLIPS = 12, 48
LIKELY = -6.0
"""The log of the least share of the known mode's mass that is worth a scout."""
HIDDEN = 3.0
"""How much likelier, in logs, a value must be than it looks to the kernel."""


class Leads(NamedTuple):
    """Points to send scouts from, with a guess of each coordinate's sd there."""

    positions: np.ndarray
    spreads: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Leads"]) -> "Leads":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def around(cls, summits: Summits, probe: Probe, random: np.random.Generator) -> "Leads":
        """At a summit itself, an integer that picks a scale would always pick the narrowest."""
        spreads = np.nan_to_num(np.sqrt(summits.variances), posinf=0) * probe.smooth
        moved = summits.positions + spreads * random.normal(size=spreads.shape)
        fall = summits.levels - probe.levels(moved) if len(moved) else summits.levels
        sound = (fall < 5 + 2 * probe.smooth.sum())[:, None]
        return cls(np.where(sound, moved, summits.positions), sound * spreads)


def other_scales(cloud: Cloud, random: np.random.Generator) -> Leads:
    """Along a ray from the summit, density times volume peaks once for each scale."""
    probe, size = cloud.probe, cloud.probe.layout.size
    centre = probe.climb(cloud.anchor[0][None], probe.smooth, budget_for(probe)).positions[0]
    axes = (
        np.eye(1, size, 0)[:0]
        if size == 1
        else random.permutation(size)[:MOST_AXES, None] == np.arange(size)
    )
    masks = np.vstack([np.ones(size), axes])
    offsets = masks * (cloud.rows[len(cloud.rows) // 2] - centre)
    offsets[1:] = axes * cloud.spread
    points = centre + np.exp(LOG_FACTORS)[:, None, None] * offsets
    masses = probe.levels(points.reshape(-1, size)).reshape(len(LOG_FACTORS), -1)
    masses = np.where(masses < np.inf, masses, -np.inf) + LOG_FACTORS[:, None] * masks.sum(axis=1)
    middle, found = len(LOG_FACTORS) // 2, np.zeros(masses.shape, bool)
    for side in slice(middle, None), slice(middle, None, -1):
        lowest = np.minimum.accumulate(masses[side])
        peaks = (masses[side] > lowest + VALLEY) & (masses[side] > masses[middle] + LIKELY)
        # A density that rises without end towards its summit, as in a funnel, has no peak.
        found[side] |= peaks & (masses[side] == np.where(peaks, masses[side], -np.inf).max(axis=0))
    found[[0, -1]] = False
    factors = np.exp(LOG_FACTORS[:, None, None] * masks)
    return Leads(points[found], (factors * cloud.spread)[found])


def other_values(cloud: Cloud, random: np.random.Generator) -> Leads:
    """Values that a kernel never takes, though they are likely once the rest has followed."""
    probe, kinds = cloud.probe, Kinds.of(cloud.probe.layout)
    ranks, sites = np.nonzero(np.isfinite(table := kinds.table(cloud.rows, 1e-9)) & (table < -20))
    chosen = random.permutation(len(ranks))[:MOST_FLIPS]
    starts = np.tile(cloud.rows[-1], (len(chosen) + 1, 1))
    starts[1 + np.arange(len(chosen)), kinds.tabled[sites[chosen]]] = (
        kinds.lows[sites[chosen]] + ranks[chosen]
    )
    seen, found = probe.levels(starts), probe.climb(starts, probe.smooth, budget_for(probe))
    found = found._replace(variances=_curvatures(found, probe, cloud.spread, random) ** -1)
    masses = found.levels + np.log(found.variances[:, probe.smooth]).sum(axis=1) / 2
    hidden = (masses - masses[0] > LIKELY) & (masses - masses[0] > seen - seen[0] + HIDDEN)
    return Leads.around(Summits(*(column[hidden] for column in found)), probe, random)


def _curvatures(
    found: Summits, probe: Probe, spread: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Of each coordinate, roughly. All points take one step, so that their errors are alike."""
    step = 0.01 * spread * probe.smooth * random.choice([-1, 1], len(spread))
    change = probe.gradients(found.positions + step) - probe.gradients(found.positions - step)
    return np.where(probe.smooth, abs(change / (2 * step)), 1)
