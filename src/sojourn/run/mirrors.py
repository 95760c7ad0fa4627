"""A run under a symmetry: chains are kept in one copy of each mode, and draws are sent to all."""

from collections.abc import Sequence

import numpy as np

from sojourn.kernels.tempering import Ladder
from sojourn.model.layout import Layout
from sojourn.results.directions import unsigned
from sojourn.run.state import Run, chains_at
from sojourn.warmup.modes.symmetry import Symmetry, same_levels
from sojourn.warmup.probe import Probe

PHILOX_WORDS = 4
"""The random numbers that the generator makes at each count."""


def fold(run: Run, probe: Probe) -> None:
    """Bring the chains into the first one's copy, unless they carry other points with them."""
    symmetry = run.findings.symmetry
    if not symmetry or isinstance(run.stage.move, Ladder) or run.warmup.tuner.walkers > 1:
        return
    positions = np.array([chain.position for chain in run.chains])
    folded = symmetry.folded(probe.layout, positions, positions[0])
    if not np.array_equal(folded, positions):
        points, levels = probe.at(folded), [chain.level for chain in run.chains]
        if same_levels(points.levels, np.array(levels)).all():
            run.chains = chains_at(points, run.chains[0].iteration)
            run.warmup.tuner.forget()


def mirrored(
    symmetry: Symmetry,
    probe: Probe,
    keys: Sequence[int],
    first: int,
    positions: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    """Draws by chain, from iteration `first` on, each in a random copy.

    The symmetry was seen at a few points only, so a draw moves only if its density stays the same.
    """
    counts, rows = -(-symmetry.choices // PHILOX_WORDS), positions.reshape(-1, positions.shape[-1])
    generators = (np.random.Philox(key=key % 2**64, counter=first * counts) for key in keys)
    shape = positions.shape[1], counts * PHILOX_WORDS
    shares = np.vstack([np.random.Generator(bits).random(shape) for bits in generators])
    images = symmetry.mirrored(probe.layout, rows, shares)
    same = same_levels(levels.ravel(), probe.climb(images, probe.smooth, 0).levels)
    return np.where(same[:, None], images, rows).reshape(positions.shape)


def comparable(run: Run, layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Rows of the parameters' values, without what tells one copy of a mode from another."""
    if not (symmetry := run.findings.symmetry):
        return rows
    values, reordered = layout.split(rows), Symmetry(orders=symmetry.orders).names(layout)
    for name in symmetry.names(layout):
        values[name] = unsigned(values[name], name in reordered)
    return np.concatenate([v.reshape(*rows.shape[:-1], -1) for v in values.values()], axis=-1)
