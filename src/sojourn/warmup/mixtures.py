"""Building a `Mixture` from fitted shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sojourn.geometry.metric import Metric
from sojourn.geometry.mixture import Mixture
from sojourn.model.layout import Layout
from sojourn.spaces.discrete import FEW_VALUES, Integer
from sojourn.warmup.shape import Shape, t_log_constant


class Kinds(NamedTuple):
    """The coordinates that a mixture gives a t, and those that it gives a table."""

    smooth: np.ndarray
    tabled: np.ndarray = np.zeros(0, int)
    lows: np.ndarray = np.zeros(0)
    counts: np.ndarray = np.zeros(0)

    @classmethod
    def of(cls, layout: Layout) -> "Kinds":
        low, high = layout.integer_ends
        few = high - low < FEW_VALUES
        integer = layout.mask(b for b in layout.blocks if isinstance(b.space, Integer))
        smooth = np.flatnonzero(layout.movable | integer & ~few)
        return cls(smooth, np.flatnonzero(few), low[few], (high - low + 1)[few])

    def table(self, positions: np.ndarray, spare: float) -> np.ndarray:
        """Log chances from rows of draws, with `spare` further draws spread over all values."""
        ranks = np.arange(self.counts.max(initial=1))[:, None]
        seen = np.round(positions[:, self.tabled]) - self.lows
        counts = np.array([(seen == rank).sum(axis=0) for rank in ranks]) + spare / self.counts
        return np.where(ranks < self.counts, np.log(counts / (len(positions) + spare)), -np.inf)


def mixture(
    kinds: Kinds,
    shapes: Sequence[Shape],
    freedom: float,
    weights: np.ndarray | None = None,
    tables: Sequence[np.ndarray] | None = None,
    rank: int = 0,
) -> Mixture:
    """Without `tables`, they are uniform. Metrics are padded to one rank, of at least `rank`."""
    size, rank = len(kinds.smooth), max(rank, *(len(shape.metric.stretch) for shape in shapes))
    directions, stretch = np.zeros((len(shapes), rank, size)), np.ones((len(shapes), rank))
    for row, (_, metric) in enumerate(shapes):
        directions[row, : len(metric.stretch)] = metric.directions
        stretch[row, : len(metric.stretch)] = metric.stretch
    uniform = [kinds.table(np.zeros((0, kinds.tabled.max(initial=0) + 1)), 1)]
    return Mixture(
        kinds.smooth,
        np.array([shape.centre for shape in shapes]),
        Metric(np.array([shape.metric.scale for shape in shapes]), directions, stretch),
        np.zeros(1) if weights is None else np.log(weights),
        t_log_constant(freedom, size) - np.array([shape.log_volume for shape in shapes]),
        freedom,
        kinds.tabled,
        kinds.lows,
        np.array(tables or uniform),
    )
