"""Paths of a chain, at one table look-up a step (Walker's alias method).

The same two loops run in Python for small jobs and compiled for large ones, and give the same path.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

# Python gets through this many steps in the time that it takes to load Numba.
INTERPRETED_STEPS = 300_000
SLOT_STEPS = 4
"""Filling a slot of the table takes as long as this many steps."""
CHUNK = 2**15
"""Random numbers are made so many at a time, to stay in the processor's cache."""
SLOT = np.dtype([("threshold", np.int64), ("own", np.uint32), ("alias", np.uint32)])


class Walker:
    """Each state has 2^k slots, so that the low bits of a random number pick one without bias.

    The whole number, against the slot's threshold, then picks one of the slot's two states.
    """

    def __init__(self, graph: sparse.csr_array) -> None:
        sizes = 1 << np.frexp(np.diff(graph.indptr) - 1)[1].astype(np.int64)
        self._rows = np.column_stack([sizes.cumsum() - sizes, sizes - 1])
        self._slots = np.empty(sizes.sum(), SLOT)
        self._work = SLOT_STEPS * len(self._slots)
        scratch = np.empty(sizes.max()), np.empty(sizes.max(), np.int64)
        fill = self._loop(_fill)
        fill(graph.indptr, graph.indices, graph.data, self._rows, self._slots, *scratch)

    def paths(self, starts: np.ndarray, steps: int, random: np.random.Generator) -> np.ndarray:
        paths = np.empty((len(starts), steps + 1), np.int64)
        paths[:, 0] = starts
        self._work += paths.size
        flat, walk = paths.ravel(), self._loop(_walk)
        for first in range(0, len(flat), CHUNK):
            bits = random.integers(-(2**63), 2**63, min(CHUNK, len(flat) - first))
            walk(self._rows, self._slots, bits, flat, first, steps + 1)
        return paths

    def _loop(self, function: Callable[..., None]) -> Any:
        small = self._work < INTERPRETED_STEPS and "numba" not in sys.modules
        return function if small else _compiled(function)


@cache
def _compiled(function: Callable[..., None]) -> Any:
    from sojourn.support.jitted import jitted

    return jitted(function)


def _fill(
    starts: np.ndarray,
    targets: np.ndarray,
    chances: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    loads: np.ndarray,
    order: np.ndarray,
) -> None:
    """Tops up each light slot from a heavy one. A slot with no move of its own is all alias."""
    for state in range(len(rows)):
        first, count = starts[state], starts[state + 1] - starts[state]
        base, size = rows[state, 0], rows[state, 1] + 1
        light, heavy = (
            0,
            size,
        )  # `order` has the light slots below the one, the heavy from the other
        for k in range(size):
            loads[k] = chances[first + k] * size if k < count else 0.0
            slot = slots[base + k]
            slot["threshold"] = 0
            slot["own"] = slot["alias"] = targets[first + min(k, count - 1)]
            order[light] = order[heavy - 1] = k
            light, heavy = light + (loads[k] < 1), heavy - (loads[k] >= 1)
        # A heavy slot that turns light is next to the light ones already, and so joins their queue.
        for place in range(size):
            if place >= heavy or heavy == size:
                break
            taker, giver = order[place], order[heavy]
            slot = slots[base + taker]
            slot["threshold"] = (int(loads[taker] * 2.0**62) - 2**61) * 4
            slot["alias"] = slots[base + giver]["own"]
            loads[giver] = max(loads[giver] - (1 - loads[taker]), 0.0)
            heavy += loads[giver] < 1


def _walk(
    rows: np.ndarray,
    slots: np.ndarray,
    bits: np.ndarray,
    flat: np.ndarray,
    first: int,
    length: int,
) -> None:
    """Fills `flat` from `first` on, except where a path of this length begins."""
    place, end = first, first + len(bits)
    while place < end:
        stop = min(end, (place // length + 1) * length)
        place += place % length == 0
        state = np.uint32(flat[place - 1])
        path, draws = flat[place:stop], bits[place - first : stop - first]
        for k in range(len(path)):
            slot = slots[np.uint64(rows[state, 0] + (draws[k] & rows[state, 1]))]
            own, alias = slot["own"], slot["alias"]
            path[k] = state = own if draws[k] < slot["threshold"] else alias
        place = stop
