"""Compiling with Numba, and random numbers inside compiled loops.

The generator is SplitMix64 (Steele, Lea and Flood 2014): the nth number is a hash of key + n times
an odd constant. It passes BigCrush, and costs two multiplications.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

STRIDE = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIX, SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def jitted(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`@jitted` or `@jitted(fastmath=True)`: compiled on first use, kept on disk, free of the GIL.

    Numba notices a change to the function's own file only. After editing a compiled function that
    another file calls, delete the `*.nbi` files in that file's `__pycache__`.
    """
    if function is None:
        return partial(jitted, **options)
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy"} | options
    try:
        return numba.njit(cache=True, **settings)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder can be written
        return numba.njit(**settings)(function)


def generator(seed: np.random.SeedSequence) -> np.ndarray:
    """The state of one stream, which `random_bits`, `uniform` and `below` advance in place.

    Give each thread its own, from `seed.spawn(n)`.
    """
    return seed.generate_state(1, np.uint64)


@jitted(inline="always")
def bits_at(key: np.uint64, index: int) -> np.uint64:
    """The 64 bits at a given place in a stream, for loops that keep no state."""
    bits = np.uint64(key) + np.uint64(index) * STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@jitted(inline="always")
def uniform_at(key: np.uint64, index: int) -> float:
    """A number in [0, 1), from `bits_at`."""
    return np.int64(bits_at(key, index) >> np.uint64(11)) * 2.0**-53


@jitted(inline="always")
def random_bits(state: np.ndarray) -> np.uint64:
    state[0] += STRIDE
    return bits_at(state[0], 0)


@jitted(inline="always")
def uniform(state: np.ndarray) -> float:
    """A number in [0, 1)."""
    state[0] += STRIDE
    return uniform_at(state[0], 0)


@jitted(inline="always")
def below(state: np.ndarray, bound: int) -> int:
    """A whole number from 0 to `bound` - 1, each with probability within 2^-52 of 1 / `bound`."""
    return int(uniform(state) * bound)
