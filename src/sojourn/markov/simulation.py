"""Paths of a chain, at one table look-up a step (Walker's alias method).

Each look-up waits for the one before, so a long path is cut into stretches that run side by side,
each from a guessed start. A stretch is then redone from its true start until it meets the guessed
path, which with the same random numbers takes most chains a few steps. The result is exactly the
path that one pass would give. The two loops run in Python for small jobs, and compiled otherwise.
"""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

# Python gets through this many steps, or moves of the table, in the time it takes to load Numba.
INTERPRETED_WORK = 100_000
# Stretches of a round length would all compete for the same lines of the cache.
STRETCHES, STRETCH = 16, 4004
CHUNK = STRETCHES * STRETCH


class Bits:
    """The first chunk comes from NumPy, and the rest from a compiled loop that is much quicker."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random, self._begun = random, False

    def __call__(self, shape: tuple[int, ...]) -> np.ndarray:
        if not self._begun:
            self._begun = True
            return self._random.integers(2**64, size=shape, dtype=np.uint64)
        from sojourn.markov.random_bits import random_bits

        key = self._random.integers(2**64, dtype=np.uint64)
        return random_bits(key, math.prod(shape)).reshape(shape)


class Walker:
    """Each move of a state has a slot, which gives that move below a threshold and another above.

    A slot is one number: the leading bits of the threshold, and both next states. That halves the
    table that must stay in the cache. The full threshold is read only to settle a tie.
    """

    def __init__(self, graph: sparse.csr_array) -> None:
        widest, self._work = int(np.diff(graph.indptr).max()), graph.nnz
        # A random number times the number of slots must fit in 63 bits.
        random_bits, state_bits = 63 - widest.bit_length(), (graph.shape[0] - 1).bit_length()
        spare_bits = max(random_bits + 2 * state_bits - 62, 0)
        slots, thresholds = np.empty(graph.nnz, np.int64), np.empty(graph.nnz, np.int64)
        self._table = graph.indptr, slots, thresholds, random_bits, state_bits, spare_bits
        self._loop(_fill)(self._table, graph.indices, graph.data, np.empty(widest, np.int64))

    def paths(self, starts: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
        paths = np.empty((len(starts), steps + 1), np.int64)
        paths[:, 0] = starts
        self._work += paths.size
        draw = Bits(random)
        if len(paths) >= STRETCHES or steps < CHUNK:
            together = max(STRETCHES, CHUNK // (steps + 1))
            for first in range(0, len(paths), together):
                self._side_by_side(paths[first : first + together], draw)
        else:
            for path in paths:
                self._in_stretches(path, draw)
        return paths

    def _side_by_side(self, paths: np.ndarray, draw: Bits) -> None:
        for first in range(1, paths.shape[1], CHUNK):
            bits = draw(paths[:, first : first + CHUNK].shape)
            self._loop(_walk)(self._table, bits, paths[:, first - 1].copy(), paths, first, False)

    def _in_stretches(self, path: np.ndarray, draw: Bits) -> None:
        walk, first = self._loop(_walk), 1
        while first + CHUNK <= len(path):
            bits = draw((STRETCHES, STRETCH))
            stretches = path[first : first + CHUNK].reshape(bits.shape)
            walk(self._table, bits, np.full(STRETCHES, path[first - 1]), stretches, 0, False)
            redone = 0
            for k in range(1, STRETCHES):
                true_start = stretches[k - 1, -1:].copy()
                redone += walk(self._table, bits[k, None], true_start, stretches[k, None], 0, True)
            first += CHUNK
            if redone > CHUNK / 2:  # this chain's paths seldom meet
                break
        self._side_by_side(path[None, first - 1 :], draw)

    def _loop(self, function: Callable[..., Any]) -> Any:
        small = self._work < INTERPRETED_WORK and "numba" not in sys.modules
        return function if small else _compiled(function)


Table = tuple[np.ndarray, np.ndarray, np.ndarray, int, int, int]


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    from sojourn.support.jitted import jitted

    return jitted(function)


def _fill(table: Table, targets: np.ndarray, chances: np.ndarray, order: np.ndarray) -> None:
    """Tops up each slot that its own move leaves light, from one that is heavy."""
    starts, slots, thresholds, random_bits, state_bits, spare_bits = table
    full = 1 << random_bits
    for state in range(len(starts) - 1):
        row = slice(starts[state], starts[state + 1])
        own, shares, loads, packed = targets[row], chances[row], thresholds[row], slots[row]
        size = len(own)
        light, heavy = 0, size  # `order` gets the light slots, and then the heavy ones
        for k in range(size):
            loads[k], packed[k] = int(shares[k] * size * full), own[k]
            order[light] = order[heavy - 1] = k
            light, heavy = light + int(loads[k] < full), heavy - int(loads[k] >= full)
        # A heavy slot that turns light is already next to the light ones, and so joins their queue.
        place = 0
        while place < heavy < size:
            taker, giver = np.uint32(order[place]), np.uint32(order[heavy])
            packed[taker] = own[giver]
            loads[giver] -= full - loads[taker]
            place, heavy = place + 1, heavy + int(loads[giver] < full)
        for k in range(size):
            leading = min(loads[k], full) >> spare_bits
            packed[k] = (leading << state_bits | packed[k]) << state_bits | int(own[k])


def _walk(
    table: Table, bits: np.ndarray, now: np.ndarray, paths: np.ndarray, first: int, mending: bool
) -> int:
    """Steps each path from `now`, and writes from column `first` on. Returns the steps taken."""
    starts, slots, thresholds, random_bits, state_bits, spare_bits = table
    for step in range(bits.shape[1]):
        column = np.uint64(first + step)
        for lane in range(len(now)):
            state = np.uint64(now[lane])
            start, end = np.int64(starts[state]), np.int64(starts[state + np.uint64(1)])
            spread = np.int64(bits[lane, step] >> np.uint64(64 - random_bits)) * (end - start)
            place = np.uint64(start + (spread >> random_bits))
            height, slot = spread & ((1 << random_bits) - 1), slots[place]
            excess = (height >> spare_bits) - (slot >> 2 * state_bits)
            if excess == 0:
                excess = height - thresholds[place]
            # The sign, as a mask. A shift by 63 would be compiled to an unpredictable branch.
            below = excess >> random_bits
            following = (slot >> (state_bits & ~below)) & ((1 << state_bits) - 1)
            if mending and paths[lane, column] == following:
                return step
            paths[lane, column] = now[lane] = following
    return bits.shape[1]
