"""Changes of sign and of order among the columns of frames that leave the density as it is.

They make 2^p or more copies of every mode. The chains are kept in one copy, where a metric can be
learned, and each stored draw is sent to a copy at random.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sojourn.model.layout import Block, Layout
from sojourn.spaces.base import START_RADIUS
from sojourn.spaces.elementwise import Interval, Positive, Real
from sojourn.warmup.probe import Probe

TOLERANCE = 1e-10
"""The share by which rounding may change a log density."""
RANDOM_POINTS = 4
"""The density is compared at the chains' starts, and at this many points more."""


class Flips(NamedTuple):
    """Sets of coordinates that each may change sign."""

    coordinates: np.ndarray
    """A row for each set."""
    telling: int
    """How many of a row's first coordinates tell one sign from the other."""


class Orders(NamedTuple):
    """Sets of coordinates that may trade places."""

    coordinates: np.ndarray
    telling: int


@dataclass
class Symmetry:
    flips: list[Flips] = field(default_factory=list)
    orders: list[Orders] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.flips or self.orders)

    @property
    def choices(self) -> int:
        """The random numbers that pick a copy."""
        return sum(len(sets) for sets, _ in (*self.orders, *self.flips))

    def names(self, layout: Layout) -> list[str]:
        chosen = np.zeros(layout.size, bool)
        for sets, _ in *self.orders, *self.flips:
            chosen[sets] = True
        return [block.name for block in layout.blocks if chosen[block.span].any()]

    def mirrored(self, layout: Layout, positions: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Rows of positions, each in the copy that its row of uniform numbers picks."""
        for sets, _ in self.orders:
            own, shares = np.split(shares, [len(sets)], axis=1)
            positions = _reordered(layout, positions, sets, own.argsort(axis=1))
        positions = positions.copy()
        for sets, _ in self.flips:
            own, shares = np.split(shares, [len(sets)], axis=1)
            positions[:, sets] *= np.where(own < 0.5, -1, 1)[..., None]
        return positions

    def folded(self, layout: Layout, positions: np.ndarray, home: np.ndarray) -> np.ndarray:
        """Rows of positions, each in the copy that is nearest to `home`."""
        for sets, telling in self.orders:
            overlaps = home[sets[:, :telling]] @ positions[:, sets[:, :telling]].mT
            order = np.array([_matched(abs(one) if self.flips else one) for one in overlaps])
            if (order != np.arange(len(sets))).any():
                positions = _reordered(layout, positions, sets, order)
        positions = positions.copy()
        for sets, telling in self.flips:
            overlaps = (positions[:, sets[:, :telling]] * home[sets[:, :telling]]).sum(axis=-1)
            positions[:, sets] *= np.where(overlaps < 0, -1, 1)[..., None]
        return positions


def same_levels(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (one == other) | (abs(one - other) < TOLERANCE * (1 + abs(one)))


def find_symmetry(probe: Probe, starts: np.ndarray) -> Symmetry:
    layout, found = probe.layout, Symmetry()
    frames = [block for block, space in layout.frames if space.family not in ("circle", "simplex")]
    if not frames:
        return found
    groups: list[list[Any]] = [g for block in frames for g in _flips(layout, block, frames)]
    groups += [list(_orders(layout, block, frames)) for block in frames]
    taken = {kind: np.zeros(layout.size, bool) for kind in (Flips, Orders)}
    with probe.tolerating(Exception), np.errstate(all="ignore"):
        likely = iter(_hold_at(probe, starts[0], [guess for group in groups for guess in group]))
        for group in groups:
            for guess in [guess for guess in group if next(likely)]:
                own = taken[type(guess)]
                if not own[guess.coordinates[:, 0]].any() and _holds(probe, starts, guess):
                    (found.flips if isinstance(guess, Flips) else found.orders).append(guess)
                    own[guess.coordinates] = True
    return found


def _hold_at(probe: Probe, start: np.ndarray, guesses: Sequence[Flips | Orders]) -> np.ndarray:
    """A first sieve, in one call. It needs a point that lies on the frames themselves."""
    images = np.tile(start, (1 + len(guesses), 1))
    for image, guess in zip(images[1:], guesses, strict=True):
        sets = guess.coordinates
        image[sets] = -image[sets] if isinstance(guess, Flips) else np.roll(image[sets], 1, axis=0)
    levels = probe.levels(probe.layout.settle(images))
    return same_levels(levels[0], levels[1:])


def _holds(probe: Probe, starts: np.ndarray, guess: Flips | Orders) -> bool:
    layout, random = probe.layout, np.random.default_rng(0)
    trial = Symmetry(flips=[guess]) if isinstance(guess, Flips) else Symmetry(orders=[guess])
    boxes = random.uniform(-START_RADIUS, START_RADIUS, (RANDOM_POINTS, layout.size))
    points = np.vstack([starts, layout.start(boxes)])
    # Each row of numbers comes with its complement, so that no set is left untried.
    shares = random.random((len(points), trial.choices))
    images = [trial.mirrored(layout, points, own) for own in (shares, 1 - shares)]
    levels = probe.levels(np.vstack([points, *images])).reshape(3, -1)
    return bool((same_levels(levels[0], levels[1:]) | np.isnan(levels[0])).all())


def _columns(block: Block) -> np.ndarray:
    """Its coordinates by column, member and row."""
    places = np.arange(block.start, block.span.stop)
    if getattr(block.space, "family", None) == "sphere":
        return places.reshape(1, -1, block.shape[-1])
    rows = block.shape[-2] if len(block.shape) > 1 else 1
    return np.moveaxis(places.reshape(-1, rows, block.shape[-1]), -1, 0)


def _together(blocks: Sequence[Block]) -> np.ndarray:
    return np.hstack([own.reshape(len(own), -1) for own in map(_columns, blocks)])


def _companies(
    layout: Layout, block: Block, frames: Sequence[Block], kinds: tuple[type, ...]
) -> list[list[Block]]:
    """The block alone, with the frames of as many columns, and with such flat arrays too."""
    p = len(_columns(block))
    alike = [other for other in frames if other is not block and len(_columns(other)) == p]
    flat = [b for b in layout.blocks if isinstance(b.space, kinds) and b.shape[-1:] == (p,)]
    scores = [other for other in flat if len(other.shape) > 1]
    options = [flat[:0], alike, alike + scores, flat, alike + flat]
    return [[block, *rest] for rest in {tuple(b.name for b in o): o for o in options}.values()]


def _flips(layout: Layout, block: Block, frames: Sequence[Block]) -> Iterator[list[Flips]]:
    """For each column, what may change sign with it, from the finest guess to the coarsest."""
    columns = _columns(block)
    if getattr(block.space, "family", None) == "rotation":  # the last column keeps the determinant
        for column in columns[:-1]:
            pair = np.hstack([column, columns[-1]])
            yield [
                Flips(pair, column.shape[1]),
                Flips(np.append(column, columns[-1])[None], column.size),
            ]
        return
    companies = [_together(company) for company in _companies(layout, block, frames, (Real,))]
    for j, column in enumerate(columns):
        each = [Flips(column, column.shape[1])] * (len(column) > 1)
        yield each + [Flips(sets[j, None], column.size) for sets in companies]


def _orders(layout: Layout, block: Block, frames: Sequence[Block]) -> Iterator[Orders]:
    if len(columns := _columns(block)) > 1:
        for company in _companies(layout, block, frames, (Real, Positive, Interval)):
            yield Orders(_together(company), columns[0].size)


def _reordered(
    layout: Layout, positions: np.ndarray, sets: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """It is the frames whose columns move, so their coordinates are taken apart and put back."""
    moved = layout.settle(positions)
    moved[:, sets] = np.take_along_axis(moved[:, sets], order[..., None], axis=1)
    for block, space in layout.frames:
        own = space.carried(space.settle(block.part(moved)), block.part(positions))
        moved[:, block.span] = own.reshape(len(moved), -1)
    return moved


def _matched(overlaps: np.ndarray) -> np.ndarray:
    """A column for each row, with the closest pairs taken first."""
    order = np.empty(len(overlaps), int)
    overlaps = np.nan_to_num(overlaps)
    for _ in order:
        row, order[row] = np.unravel_index(overlaps.argmax(), overlaps.shape)
        overlaps[row], overlaps[:, order[row]] = -np.inf, -np.inf
    return order
