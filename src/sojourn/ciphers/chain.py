"""Metropolis over keys, with parallel tempering.

A key gives each symbol its own slot, and a slot is a letter. A window is a run of consecutive
symbols; under a key it has a place in the table of log probabilities, which is linear in the
letters of its symbols. So swapping the letters of two symbols moves only the windows that hold one
of them, each by a multiple of the difference between the letters.
"""

from typing import NamedTuple

import numpy as np

from sojourn.support.jitted import jitted, uniform


class Target(NamedTuple):
    """The score of a key: `values` summed over the windows' places, and `accents` over symbols."""

    values: np.ndarray
    letters: np.ndarray
    """The letter of each slot."""
    accents: np.ndarray
    """By symbol and slot: the log probability of the accents, over all of the symbol's uses."""
    pairs: np.ndarray
    """The pairs of symbols that may swap. Pair k owns `bounds[k]:bounds[k + 1]` of the next two."""
    bounds: np.ndarray
    windows: np.ndarray
    strides: np.ndarray


class Ladder(NamedTuple):
    """One key for each temperature, with its windows' places and its score."""

    temperatures: np.ndarray
    """Rising, in the units of the score."""
    rows: np.ndarray
    """The row of the next three that is now at each temperature."""
    keys: np.ndarray
    places: np.ndarray
    scores: np.ndarray


@jitted
def advance(
    target: Target, ladder: Ladder, sweeps: int, best: np.ndarray, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coldest key and its score after each sweep. `best` keeps the top score, then its key."""
    temperatures, rows, keys, places, scores = ladder
    values, letters, accents, pairs, bounds, windows, strides = target
    draws, trace = np.empty((sweeps, keys.shape[1]), np.int64), np.empty(sweeps, np.int64)
    for sweep in range(sweeps):
        for rung in range(len(rows)):
            row, coldness = rows[rung], 1 / temperatures[rung]
            key, place = keys[row], places[row]
            for pair in range(len(pairs)):
                one, other = pairs[pair, 0], pairs[pair, 1]
                old, new = key[one], key[other]
                step = letters[new] - letters[old]
                # As a float it is still exact, and the loop is not turned into slower gathers.
                gain = float(accents[one, new] - accents[one, old])
                gain += accents[other, old] - accents[other, new]
                for entry in range(bounds[pair], bounds[pair + 1]):
                    here = place[windows[entry]]
                    there = here + step * strides[entry]
                    # Unsigned, or each look-up would pay for a test for a negative index.
                    gain += values[np.uint64(there)] - values[np.uint64(here)]
                if not _accepts(gain * coldness, uniform(stream)):
                    continue
                for entry in range(bounds[pair], bounds[pair + 1]):
                    place[windows[entry]] += step * strides[entry]
                key[one], key[other] = new, old
                scores[row] += int(gain)
                if scores[row] > best[0]:
                    best[0] = scores[row]
                    for symbol in range(len(key)):
                        best[1 + symbol] = key[symbol]
        # From the top down, so that a good key found anywhere reaches the bottom in one pass.
        for rung in range(len(rows) - 1, 0, -1):
            hot, cold = rows[rung], rows[rung - 1]
            gap = 1 / temperatures[rung - 1] - 1 / temperatures[rung]
            if _accepts(gap * (scores[hot] - scores[cold]), uniform(stream)):
                rows[rung], rows[rung - 1] = cold, hot
        trace[sweep] = scores[rows[0]]
        for symbol in range(keys.shape[1]):
            draws[sweep, symbol] = keys[rows[0], symbol]
    return draws, trace


@jitted
def _accepts(log_ratio: float, chance: float) -> bool:
    return log_ratio >= 0 or chance < np.exp(log_ratio)
