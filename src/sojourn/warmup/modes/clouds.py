"""Clouds of draws, and whether two of them lie in separate modes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sojourn.warmup.probe import Probe

VALLEY = 2.0
"""A drop in log density between two points, below the lower of them, that makes a valley."""
ALONG = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
GAP = 2.5
"""Clouds are apart if the gap between their centres is this many times the sum of their spreads."""
SPIKE = 3.0
"""The log of the ratio of sds that makes a spike."""
DISCRETE_SPREAD = 0.25
"""The least for a discrete coordinate, about that of a uniform law over one value."""
# A mode is negligible if it seems to hold under exp(-9) of another's mass, allowing for the error
# of the estimate, which grows with the dimension; more slowly for frames, which have no scale
# or tail that a short run could miss.
NEGLIGIBLE, ERROR_EACH = 9.0, 0.25
DOUBT = 3.0
"""The factor by which a short run may understate its spread."""
MOST_CORRELATED = 50
RARE = 0.1
"""A chain that changes its mode in less than this share of its draws is better off with jumps."""


class Cloud:
    """Draws of shape (chain, draw, coordinate), with their log densities."""

    def __init__(self, positions: np.ndarray, levels: np.ndarray, probe: Probe) -> None:
        self.positions, self.levels, self.probe = positions, levels, probe
        self.rows = positions.reshape(-1, positions.shape[-1])

    @classmethod
    def joined(cls, clouds: Sequence["Cloud"]) -> "Cloud":
        length = min(cloud.levels.shape[1] for cloud in clouds)
        parts = [(cloud.positions[:, -length:], cloud.levels[:, -length:]) for cloud in clouds]
        positions, levels = map(np.concatenate, zip(*parts, strict=True))
        return cls(positions, levels, clouds[0].probe)

    def rescattered(self) -> "Cloud":
        """With the part of frames' coordinates that the geodesic flow leaves alone drawn afresh."""
        layout, random = self.probe.layout, np.random.default_rng(0)
        if not layout.frames:
            return self
        positions = layout.reframed(self.positions, lambda space, z: space.rescatter(z, random))
        levels = self.levels + layout.surplus(positions) - layout.surplus(self.positions)
        return Cloud(positions, levels, self.probe)

    def chains(self) -> list["Cloud"]:
        pairs = zip(self.positions, self.levels, strict=True)
        chains = [Cloud(positions[None], levels[None], self.probe) for positions, levels in pairs]
        return [chain._main_stay() for chain in chains] if self.probe.layout.frames else chains

    def _main_stay(self) -> "Cloud":
        """Of one chain: without its few visits to another mode, which would hide that it is one.

        On a sphere no two modes are far apart, so such visits happen, but too rarely to weigh.
        """
        rows, levels = self.rows, self.levels[0]
        jumps = (np.diff(rows, axis=0) ** 2).mean(axis=0) / self.spread**2
        slowest = rows[:, np.where(self.probe.smooth & (jumps > 0), jumps, np.inf).argmin()]
        upper = slowest > (slowest.min() + slowest.max()) / 2
        if not 0 < np.diff(upper).sum() < max(RARE * len(rows), 3):
            return self
        main, other = sorted((np.flatnonzero(upper), np.flatnonzero(~upper)), key=len, reverse=True)
        gap = abs(slowest[main].mean() - slowest[other].mean())
        if gap < 2 * GAP * slowest[main].std():
            return self
        stay, visit = (
            Cloud(rows[None, own], levels[None, own], self.probe) for own in (main, other)
        )
        point, level = visit.anchor
        if not valleys(self.probe, stay.anchor, point[None], np.array([level]))[0]:
            return self
        main = np.resize(main, len(rows))
        return Cloud(rows[None, main], levels[None, main], self.probe)

    @cached_property
    def parts(self) -> list["Cloud"]:
        """Its chains, gathered by mode."""
        chains = self.chains()
        return [Cloud.joined([chains[index] for index in group]) for group in grouped(chains)]

    @cached_property
    def spread(self) -> np.ndarray:
        return np.maximum(
            self.rows.std(axis=0), np.where(self.probe.smooth, 1e-300, DISCRETE_SPREAD)
        )

    @cached_property
    def anchor(self) -> tuple[np.ndarray, float]:
        """A point of high density, and its level: the mean, unless that lies outside the mass."""
        best = int(self.levels.argmax())
        if (layout := self.probe.layout).frames:
            means = [self.rows.mean(axis=0)] if self.probe.smooth.all() else []
            points = layout.settle(np.array([self.rows[best], *means]))
            levels = np.nan_to_num(self.probe.levels(points), nan=-np.inf)
            return points[levels.argmax()], levels.max()
        if self.probe.smooth.all():
            mean = self.rows.mean(axis=0)
            if (level := self.probe.levels(mean[None])[0]) > self.levels.flat[best]:
                return mean, level
        return self.rows[best], self.levels.flat[best]

    def rough_log_mass(self, least_spread: np.ndarray | float = 0) -> float:
        return float(self.levels.mean() + np.log(np.maximum(self.spread, least_spread)).sum())

    def may_weigh_beside(self, others: Sequence["Cloud"]) -> bool:
        """A short run may not have spread over its mode, so it gets the benefit of the doubt."""
        best = max(others, key=Cloud.rough_log_mass)
        least, layout = np.minimum(best.spread, DOUBT * self.spread), self.probe.layout
        # Frames get it as a whole: coordinate by coordinate, chance alone would add to their mass.
        framed = layout.mask(block for block, _ in layout.frames)
        doubt = max(np.log(least / self.spread)[framed].sum(), 0)
        mass = self.rough_log_mass(np.where(framed, 0, least)) + doubt
        return mass > best.rough_log_mass() + negligible_below(self.probe)

    def apart_from(self, other: "Cloud") -> bool:
        if self._other_scale(other):
            return True
        if not any(self._gap(other, one) > GAP for one in self._directions(other)):
            return False
        point, level = other.anchor
        return not self.probe.smooth.all() or bool(
            valleys(self.probe, self.anchor, point[None], np.array([level]))[0]
        )

    def _other_scale(self, other: "Cloud") -> bool:
        """Whether, in some coordinate or in all, one is a spike within the other."""
        smooth = self.probe.smooth
        ratios = np.log(self.spread / other.spread)[smooth]
        if not len(ratios) or min(self.spread.min(), other.spread.min()) < 1e-200:
            return False
        low, high = sorted((self.levels, other.levels), key=np.median)
        gap = np.quantile(high, 0.1) - np.quantile(low, 0.9)
        return bool(gap > VALLEY and (abs(ratios).max() > SPIKE or abs(ratios.mean()) > SPIKE / 2))

    def _directions(self, other: "Cloud") -> list[np.ndarray]:
        """From the first half of the draws, as in many dimensions any two sets can be parted."""
        own, others = (
            c.positions[:, : c.levels.shape[1] // 2].reshape(-1, len(c.spread))
            for c in (self, other)
        )
        unit = np.hypot(self.spread, other.spread)
        difference = (own.mean(axis=0) - others.mean(axis=0)) / unit
        directions = [difference, difference**3]
        if 1 < len(unit) <= min(MOST_CORRELATED, (len(own) + len(others)) // 3):
            within = np.vstack([own - own.mean(axis=0), others - others.mean(axis=0)]) / unit
            directions.append(
                np.linalg.solve(within.T @ within + 1e-9 * np.eye(len(unit)), difference)
            )
        return [direction / unit for direction in directions]

    def _gap(self, other: "Cloud", direction: np.ndarray) -> float:
        """By quantiles, so that a short visit to the other cloud does not hide it."""
        own, others = (
            np.quantile(c.positions[:, c.levels.shape[1] // 2 :] @ direction, (0.16, 0.5, 0.84))
            for c in (self, other)
        )
        least = DISCRETE_SPREAD / 2 * abs(direction[~self.probe.smooth]).max(initial=0)
        return (own[1] - others[1]) / (max(np.ptp(own) / 2, least) + max(np.ptp(others) / 2, least))


def valleys(
    probe: Probe, anchor: tuple[np.ndarray, float], points: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Whether the straight way from `anchor` to each point crosses a valley."""
    between = anchor[0] + ALONG[:, None, None] * (points - anchor[0])
    between = probe.layout.settle(between.reshape(-1, points.shape[1]))
    lowest = probe.levels(between).reshape(len(ALONG), -1).min(axis=0)
    mirrored = probe.layout.components(points) != probe.layout.components(anchor[0][None])
    return ~(lowest > np.minimum(levels, anchor[1]) - VALLEY) | mirrored.any(axis=1)


def grouped(clouds: Sequence[Cloud]) -> list[list[int]]:
    """Which clouds share a mode, with the highest first."""
    groups: list[list[int]] = []
    for index in sorted(range(len(clouds)), key=lambda index: -clouds[index].levels.mean()):
        home = next((g for g in groups if not clouds[g[0]].apart_from(clouds[index])), None)
        if home is None:
            groups.append([index])
        else:
            home.append(index)
    return groups


def negligible_below(probe: Probe, surveyed: bool = False) -> float:
    """The log of the least share of another mode's mass for which a mode is kept.

    A mode that has been `surveyed` has had a warm-up of its own, and a law fitted to it.
    """
    framed = sum(block.size for block, _ in probe.layout.frames)
    flat = probe.smooth.sum() - framed + np.sqrt((~probe.smooth).sum())
    chance = np.sqrt(framed) * (ERROR_EACH if surveyed else 1)
    return -NEGLIGIBLE - ERROR_EACH * flat - min(ERROR_EACH * framed, chance)
