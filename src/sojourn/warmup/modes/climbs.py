"""Climbs from widely dispersed starts, for summits that a valley parts from the known draws."""

from collections.abc import Sequence

import numpy as np

from sojourn.model.layout import Layout
from sojourn.spaces.base import START_RADIUS
from sojourn.spaces.elementwise import Real
from sojourn.warmup.modes.clouds import ALONG, VALLEY, Cloud, negligible_below, valleys
from sojourn.warmup.probe import Probe, Summits

GRADIENTS, DIFFERENCED_GRADIENTS = 60, 25
"""The most that one climb takes."""
USUAL_GRADIENTS, CLIMB_OVERHEAD = 40, 10
FEWEST_CLIMBS, FIRST_CLIMBS, MOST_CLIMBS = 8, 48, 1024
"""The first climbs show what one costs."""
MOST_PASSES = 8
"""Summits that prove to be joined to the draws, after which the less likely ones are left alone."""
SIDES = np.array([[1], [-1]])
# Starts lie these many units from zero, or these many sds from the known draws, evenly in logs.
FROM_ZERO, FROM_DRAWS = (2.0, 100.0), (5.0, 200.0)
CONSTRAINED_REACH = 2.5
"""How far a logarithm or a logit goes, beyond a few sds. Further out densities only overflow."""
OPEN_REACH = 3000.0
"""How far an integer with an open end goes."""
WIDEST = 100.0
"""A climb's own guess of an sd counts for at most this many times that of the known draws."""


def budget_for(probe: Probe) -> int:
    return DIFFERENCED_GRADIENTS if probe.differenced else GRADIENTS


def dispersed(layout: Layout, cloud: Cloud, pairs: int, random: np.random.Generator) -> np.ndarray:
    """Opposite pairs of starts, as a mode's basin often covers one side."""
    centre, spread = cloud.anchor[0], cloud.spread
    turn = np.arange(pairs)[:, None]
    near_zero, kind = turn % 2 == 0, turn // 2 % 4
    # Each pair takes its radius from its own stretch of the range, so that few pairs cover it.
    share = (random.permutation(pairs)[:, None] + random.random((pairs, 1))) / pairs
    low, high = np.where(near_zero[..., None], FROM_ZERO, FROM_DRAWS).transpose(2, 0, 1)
    radius = low * (high / low) ** share * np.where(near_zero, 1, spread)
    unbounded = layout.mask(block for block in layout.blocks if isinstance(block.space, Real))
    reach = np.where(unbounded | layout.discrete, np.inf, CONSTRAINED_REACH + 3 * spread)
    # In many dimensions a start that is far off in all of them finds only the widest basins. So
    # some move one parameter alone, or all its elements alike, or a single coordinate.
    owners = np.repeat(np.arange(len(layout.blocks)), [block.size for block in layout.blocks])
    parameter = owners == random.choice(np.unique(owners), (pairs, 1))
    coordinate = (
        np.arange(layout.size) == np.argmax(parameter * random.random(radius.shape), 1)[:, None]
    )
    moved = np.where(kind == 3, coordinate, parameter | (kind == 0))
    steps = np.minimum(radius, reach) * np.where(kind < 2, random.normal(size=radius.shape), 1)
    origins = np.where(near_zero, 0, centre)[:, None]
    starts = np.where(moved[:, None], origins + steps[:, None] * SIDES, centre)
    return starts.reshape(-1, layout.size)


def _reordered(layout: Layout, position: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With the same new order along the first axis of all parameters of one length."""
    length = random.choice([b.free_shape[0] for b in layout.blocks if b.free_shape] or [1])
    order, moved = np.roll(np.arange(length), 1), position.copy()
    if length > 2:
        order = random.permutation(length)
    for block in layout.blocks:
        if block.free_shape[:1] == (length,):
            moved[block.span] = position[block.span].reshape(block.free_shape)[order].ravel()
    return moved


def within(
    evaluations: float, probe: Probe, known: Sequence[Cloud], random: np.random.Generator
) -> Summits:
    """The summits of as many climbs as about this many evaluations allow."""
    usual = USUAL_GRADIENTS * probe.gradient_evaluations
    count = int(np.clip(evaluations / usual, FEWEST_CLIMBS * len(known), FIRST_CLIMBS * len(known)))
    found = summits(probe, known, count, random)
    each = probe.gradient_evaluations * (found.evaluations.mean() if len(found.levels) else 1)
    more = int(min(evaluations / (each + CLIMB_OVERHEAD), MOST_CLIMBS)) - count
    return Summits.joined([found, summits(probe, known, more, random)]) if more > count else found


def summits(
    probe: Probe, known: Sequence[Cloud], count: int, random: np.random.Generator
) -> Summits:
    layout, parts = probe.layout, []
    for cloud in known:
        # Symmetries of sign and of order are the commonest cause of modes. And the chains may be
        # in several already.
        centre = cloud.anchor[0]
        first = [-centre, _reordered(layout, centre, random)]
        first += list(cloud.positions[:, -1]) if probe.smooth.all() else []
        parts.append(
            np.vstack(
                [*first, dispersed(layout, cloud, max(count // len(known) // 2 - 1, 1), random)]
            )
        )
    starts = np.vstack(parts)
    centres = np.repeat([cloud.anchor[0] for cloud in known], [len(part) for part in parts], axis=0)
    if not probe.smooth.all():
        boxes = (
            random.uniform(-START_RADIUS, START_RADIUS, (len(starts) // 2, 1, layout.size)) * SIDES
        )
        boxes = boxes.reshape(starts.shape)
        shares = (
            np.argsort(random.random(boxes.shape), axis=0) + random.random(boxes.shape)
        ) / len(boxes)
        far = np.sign(boxes) * (OPEN_REACH**shares - 1)
        boxes = np.where(np.isinf(np.ptp(layout.integer_ends, axis=0)), far, boxes)
        starts = np.where(probe.smooth, starts, layout.start(boxes))
    budget = budget_for(probe)
    found = probe.climb(layout.settle(starts), probe.smooth, budget)
    if (lost := ~np.isfinite(found.levels)).any():
        nearer = np.where(probe.smooth, centres + (starts - centres) / 5, starts)[lost]
        for kept, new in zip(
            found, probe.climb(layout.settle(nearer), probe.smooth, budget), strict=True
        ):
            kept[lost] = new
    return Summits(*(column[np.isfinite(found.levels)] for column in found))


def suspects(found: Summits, known: Sequence[Cloud], probe: Probe, most: int) -> np.ndarray:
    """One summit from each place that may be a new mode of real mass, the likeliest first."""
    best = max(known, key=Cloud.rough_log_mass)
    widths = np.clip(np.nan_to_num(np.sqrt(found.variances) / best.spread, nan=1), 1, WIDEST)
    scores = found.levels + np.log(widths[:, probe.smooth]).sum(axis=1)
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] > best.levels.mean() + negligible_below(probe)]
    # Most climbs end at one place, and of those that end together only one need be looked at.
    cells = np.round(4 * (found.positions[order] - best.anchor[0]) / best.spread) + 0.0
    left, anchors = order[_firsts(cells)], [cloud.anchor for cloud in known]
    chosen: list[np.ndarray] = []
    passes = 0
    while len(left) and len(chosen) < most and passes < MOST_PASSES:
        if anchors:
            left = left[valleys(probe, anchors.pop(), found.positions[left], found.levels[left])]
            continue
        summit, left = (found.positions[left[0]], found.levels[left[0]]), left[1:]
        nearest = min(
            known, key=lambda cloud: np.linalg.norm((summit[0] - cloud.anchor[0]) / cloud.spread)
        )
        anchors, passes = [summit], passes + (is_pass := _has_pass(probe, nearest, *summit))
        chosen += [] if is_pass else [summit[0]]
    return np.reshape(chosen, (-1, probe.layout.size))


def _has_pass(probe: Probe, cloud: Cloud, summit: np.ndarray, level: float) -> bool:
    """Whether a bent way avoids the valley, as along a funnel or a curved ridge it does.

    From each point of the straight way, a climb keeps to the plane that lies across it there.
    """
    start, start_level = cloud.anchor
    way = (summit - start) / cloud.spread
    across = way / np.linalg.norm(way) / cloud.spread
    budget = budget_for(probe)
    if (probe.layout.components(np.array([start, summit])).sum(axis=0) == 1).any():
        return False
    between = probe.layout.settle(start + ALONG[:, None] * (summit - start))
    found = probe.climb(between, probe.smooth, budget, across=across)
    return bool(found.levels.min() > min(level, start_level) - VALLEY)


def _firsts(cells: np.ndarray) -> list[int]:
    firsts: dict[bytes, int] = {}
    for index, cell in enumerate(cells):
        firsts.setdefault(cell.tobytes(), index)
    return list(firsts.values())
