"""Evenly spread points, and independent randomisations of them.

A replicate is the net with its binary digits flipped by a random mask (a digital shift). That
keeps the net's evenness and makes every point uniform. So replicates are independent and unbiased
whatever the net is, and one scramble, which costs more than an easy integral, serves them all.
"""

from collections.abc import Iterator

import numpy as np

from sojourn.support.errors import LimitError

DIGITS = 52
ONE = np.float64(1).view(np.uint64)
# Every trial of a plan starts with these, so they are drawn once.
REMEMBERED = 512


class Net:
    """Latin hypercubes: each block of points has one in each slice of each axis."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng = size, rng

    def block(self, start: int, count: int) -> np.ndarray:
        slices = self.rng.permuted(np.tile(np.arange(count), (self.size, 1)), axis=1)
        return _digits((slices + self.rng.random(slices.shape)) / count)

    def masks(self, replicates: int) -> np.ndarray:
        """With the exponent of 1.0 on top, so that a masked point reads as a float in (1, 2)."""
        return self.rng.integers(2**DIGITS, size=(self.size, replicates, 1), dtype=np.uint64) | (
            ONE | np.uint64(1)
        )

    def points(self, masks: np.ndarray, start: int, stop: int, most: int) -> Iterator[np.ndarray]:
        """Batches of (axis, replicate, point) in (-1/2, 1/2), of up to `most` points each."""
        step = 1 << max(most // masks.shape[1], 1).bit_length() - 1
        # Drawing from the net has a fixed cost, so one block feeds many batches.
        for first in range(start, stop, 16 * step):
            block = self.block(first, min(16 * step, stop - first))[:, None, :]
            for offset in range(0, block.shape[2], step):
                points = (block[:, :, offset : offset + step] ^ masks).view(np.float64)
                points -= 1.5
                yield points


class Sobol(Net):
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        if size > qmc.Sobol.MAXDIM:
            raise LimitError(
                f"Sobol points exist for up to {qmc.Sobol.MAXDIM:,} coordinates, and there are "
                f'{size:,}. Use method="plain".'
            )
        super().__init__(size, rng)
        self._engine = qmc.Sobol(size, rng=rng)
        self._first = _digits(self._engine.random(REMEMBERED).T)

    def block(self, start: int, count: int) -> np.ndarray:
        if start < REMEMBERED:
            known = self._first[:, start : start + count]
            missing = count - known.shape[1]
            return np.hstack([known, self.block(REMEMBERED, missing)]) if missing else known
        if start < self._engine.num_generated:
            self._engine.reset()
        if skipped := start - self._engine.num_generated:
            self._engine.fast_forward(skipped)
        return _digits(self._engine.random(count).T)


def _digits(shares: np.ndarray) -> np.ndarray:
    """The last digit is left to the mask, which sets it, so that no point lies on a bound."""
    return (shares * 2.0 ** (DIGITS - 1)).astype(np.uint64, order="C") << np.uint64(1)
