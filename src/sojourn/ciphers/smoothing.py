"""From counts of letter sequences to a dense table of log probabilities.

The smoothing is interpolated Kneser-Ney with three discounts (Chen and Goodman, 1999).
"""

from typing import NamedTuple

import numpy as np

# Log probabilities are whole multiples of 1 / UNITS. So a running score never drifts, equal keys
# tie exactly, and the table is half the size of one in single precision.
UNITS = 256
# Taken from sequences seen once, twice and more often, and given to the shorter context. Larger
# discounts made for more wrong letters, even on text of another century.
DISCOUNTS = np.array([0.0, 0.7, 1.1, 1.5])
# Also given to the shorter context, which so gets all the weight where the longer was never seen.
STRENGTH = 0.1


class Counts(NamedTuple):
    """How often each sequence occurs. Its code has one digit a letter, the last letter lowest."""

    codes: np.ndarray
    times: np.ndarray


class Table(NamedTuple):
    """`values[starts[k] + code]` is log P(last letter | the k letters before it), in `UNITS`."""

    values: np.ndarray
    starts: np.ndarray
    radix: int
    by_frequency: np.ndarray
    """The letters, commonest first."""


def count_sequences(letters: np.ndarray, radix: int, order: int) -> Counts:
    length = len(letters) - order + 1
    codes = np.zeros(length, np.int32)
    for place in range(order):
        codes *= radix
        codes += letters[place : place + length]
    return Counts(*np.unique(codes, return_counts=True))


def smooth(counts: Counts, radix: int, order: int) -> Table:
    """The model of this order, from counts of sequences that are at least as long."""
    longest = counts.codes[-1] < radix**order
    levels = [counts if longest else _endings(counts, radix**order, counts.times)]
    for length in range(order - 1, 0, -1):
        levels.insert(0, _endings(levels[0], radix**length, None))
    starts = np.cumsum([0, *radix ** np.arange(1, order + 1)])
    values = np.empty(starts[-1], np.int16)
    shorter = in_units(np.full(radix, 1 / radix))
    for level, start, stop in zip(levels, starts, starts[1:], strict=False):
        _interpolate(level, shorter.reshape(-1, radix), values[start:stop])
        shorter = values[start:stop]
    frequencies = np.bincount(counts.codes % radix, counts.times, radix)
    return Table(values, starts[:-1], radix, np.argsort(-frequencies, kind="stable"))


def in_units(probabilities: np.ndarray) -> np.ndarray:
    return np.rint(UNITS * np.log(probabilities)).astype(np.int16)


def _endings(counts: Counts, size: int, weights: np.ndarray | None) -> Counts:
    """Counts of the last letters alone; without weights, of the distinct letters before them."""
    times = np.bincount(counts.codes % size, weights)
    codes = np.flatnonzero(times)
    return Counts(codes, times[codes].astype(np.int64))


def _interpolate(counts: Counts, shorter: np.ndarray, out: np.ndarray) -> None:
    radix = shorter.shape[1]
    contexts, size = counts.codes // radix, out.size // radix
    taken = DISCOUNTS[np.minimum(counts.times, len(DISCOUNTS) - 1)]
    totals = np.bincount(contexts, counts.times, size) + STRENGTH
    spare = (np.bincount(contexts, taken, size) + STRENGTH) / totals
    np.add(in_units(spare).reshape(-1, len(shorter), 1), shorter, out.reshape(-1, *shorter.shape))
    out[counts.codes] = in_units(
        (counts.times - taken) / totals[contexts] + np.exp(out[counts.codes] / UNITS)
    )
