"""Random bits in bulk, for long paths. A file of its own, so that short ones do not load Numba."""

import numpy as np

from sojourn.support.jitted import bits_at, jitted


@jitted
def random_bits(key: np.uint64, count: int) -> np.ndarray:
    bits = np.empty(count, np.uint64)
    for index in range(count):
        bits[index] = bits_at(key, index)
    return bits
