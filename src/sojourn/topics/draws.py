"""What the compiled sweeps share: their arguments, and one draw from a list of weights.

A token's topic k has the weight (n_dk + alpha_k)(n_kw + beta) / (n_k + V beta), with the token left
out of the counts. Documents and words enter alike, so the sweeps know only an *outer* side, by
which the tokens are sorted, and an *inner* one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sojourn.support.jitted import jitted
from sojourn.topics.vectors import LANES, first_above, lane_of, load, running_sum, splat, tally

# Far enough from the ends of float64 for one more factor, whatever the priors.
LARGE_PRODUCT = 1e200


class Tokens(NamedTuple):
    outer: np.ndarray
    inner: np.ndarray
    topics: np.ndarray


class Smoothing(NamedTuple):
    """The priors as float32 vectors. Zeros pad them, and give the padding no weight."""

    outer: np.ndarray
    inner: np.ndarray
    total: float
    """V beta."""
    topics: int


@jitted(inline="always")
def fraction(bits: np.uint64) -> np.float32:
    """A number in [0, 1), from the lowest 24 bits."""
    return np.float32(np.int32(bits & np.uint64(2**24 - 1))) * np.float32(2.0**-24)


@jitted(inline="always")
def pick(partial: np.ndarray, size: int, sums: Any, bits: np.uint64) -> int:
    """A place among `size` weights, drawn with the lowest 48 bits.

    The weights lie in rows of LANES. `partial` holds their sums down each lane, and `sums` its last
    row. A lane is drawn by its sum, and then a row of that lane, with no branch to mispredict.
    Rounding lands on a weight of zero about once in ten million draws, so callers must check.
    """
    across = running_sum(sums)
    level = lane_of(across, LANES - 1) * fraction(bits >> np.uint64(24))
    lane = first_above(across, level) & (LANES - 1)
    levels, rows = sums * splat(fraction(bits)), splat(0)
    for row in range(0, size - LANES, LANES):
        rows = tally(rows, load(partial, row), levels)
    return lane + LANES * np.int32(lane_of(rows, lane))


@jitted(inline="always")
def times(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Multiplies exp(`logarithm`) * `product` by `factor`, seldom paying for a logarithm."""
    product *= factor
    if 1 / LARGE_PRODUCT < product < LARGE_PRODUCT:
        return logarithm, product
    return logarithm + math.log(product), 1.0


@jitted
def add_tokens(table: np.ndarray, rows: np.ndarray, topics: np.ndarray) -> None:
    for token in range(len(topics)):
        table[rows[token], topics[token]] += 1
