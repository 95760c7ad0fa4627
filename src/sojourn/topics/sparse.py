"""The sweep for many topics, which visits only those that the token's inner side uses.

With factor_k = (outer count + prior) / (n_k + V beta), a weight is factor_k times the inner count,
plus factor_k times the inner prior. The first part is zero outside a short list. The sum of the
second is kept up to date, and its terms are looked at only when the draw falls among them
(Yao, Mimno and McCallum 2009).
"""

import math
from typing import NamedTuple

import numpy as np

from sojourn.support.jitted import bits_at, jitted, uniform_at
from sojourn.topics.draws import Smoothing, Tokens, add_tokens, pick, times
from sojourn.topics.layout import Layout
from sojourn.topics.vectors import (
    LANES,
    aligned_zeros,
    first_equal,
    gather,
    lane_of,
    load,
    matches,
    padded,
    prefetch,
    running_sum,
    splat,
    store,
)

# A list is fetched this many tokens ahead of its use, and its place twice as many.
AHEAD = 4


class Lists(NamedTuple):
    """For each inner row, the topics in use and their counts, in whole vectors.

    A free slot has the count zero, and the topic `free`, which is past every real one.
    """

    places: np.ndarray
    """The first slot of each list, and the slot after its last."""
    topics: np.ndarray
    counts: np.ndarray
    free: int


class SparseTables:
    def __init__(self, layout: Layout, tokens: Tokens, width: int) -> None:
        self._tokens, self._starts = tokens, layout.starts
        self._outer = aligned_zeros((layout.outer.size, width), np.int32)
        add_tokens(self._outer, tokens.outer, tokens.topics)
        # One slot is spare: a token enters its new topic before it leaves the old.
        room = padded(np.minimum(layout.inner.tokens, width) + 1)
        firsts, slots = np.cumsum(room) - room, room.sum()
        topics, counts = aligned_zeros(slots, np.uint16), aligned_zeros(slots, np.int32)
        topics[:] = width
        self._lists = Lists(np.column_stack([firsts, firsts]), topics, counts, width)
        _fill(self._lists, tokens)

    def cells(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the outer side and the inner one: rows of counts, and the topic of each column."""
        topics = np.arange(self._outer.shape[1], dtype=np.uint16)
        return [(self._outer, topics), (self._lists.counts[None], self._lists.topics)]

    def sweep(
        self, block: int, totals: np.ndarray, smoothing: Smoothing, key: np.uint64, work: np.ndarray
    ) -> float:
        first, end = self._starts[block : block + 2]
        return _sweep(
            self._tokens, first, end, self._outer, self._lists, totals, smoothing, key, work
        )


@jitted(inline="always")
def _slot_for(places: np.ndarray, listed: np.ndarray, row: int, topic: int) -> np.uint64:
    """Where a row's list has the topic. It is added if it is new."""
    slot = end = places[row, 1]
    for first in range(places[row, 0], end, LANES):
        lane = first_equal(listed, first, topic)
        slot = first + lane if lane < LANES else slot
    places[row, 1] += slot == end
    listed[np.uint64(slot)] = topic
    return np.uint64(slot)


@jitted
def _fill(lists: Lists, tokens: Tokens) -> None:
    places, listed, counts, _ = lists
    for token, topic in enumerate(tokens.topics):
        counts[_slot_for(places, listed, tokens.inner[token], topic)] += 1


@jitted(inline="always")
def _factor(above: float, below: float) -> np.float32:
    return np.float32(above) / np.float32(below)


@jitted(fastmath=True)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """In float64, as terms will be taken off the sum again."""
    total = 0.0
    for k in range(len(left)):
        total += np.float64(left[k]) * np.float64(right[k])
    return total


@jitted
def _sweep(
    tokens: Tokens,
    start: int,
    stop: int,
    table: np.ndarray,
    lists: Lists,
    totals: np.ndarray,
    smoothing: Smoothing,
    key: np.uint64,
    work: np.ndarray,
) -> float:
    """Redraws the topics, and returns the change in the log of the weights' numerators."""
    outer, inner, topics = tokens
    outer_prior, inner_prior, total_prior, count = smoothing
    places, listed, counts, free = lists
    factors, partial, width = work[0], work[1], len(totals)
    change, product, prior_mass = 0.0, 1.0, 0.0
    last = np.uint64(len(topics) - 1)
    for token in range(np.uint64(start), np.uint64(stop)):
        row, column, old = outer[token], inner[token], topics[token]
        prefetch(places, 2 * inner[min(token + np.uint64(2 * AHEAD), last)])
        coming = places[inner[min(token + np.uint64(AHEAD), last)], 0]
        prefetch(listed, coming)
        prefetch(counts, coming)
        prefetch(counts, coming + LANES)
        if token == np.uint64(start) or row != outer[token - np.uint64(1)]:
            for k in range(0, width, LANES):
                above = load(table, row * width + k) + load(outer_prior, k)
                store(factors, k, above / (load(totals, k) + splat(total_prior)))
            prior_mass = _dot(inner_prior, factors)

        table[row, old] -= 1
        totals[old] -= 1
        factor = _factor(table[row, old] + outer_prior[old], totals[old] + total_prior)
        prior_mass += inner_prior[old] * (np.float64(factor) - factors[old])
        factors[old] = factor

        # The token is left out as the list is read. Writing to the list first would stall the read.
        first, end = places[column, 0], places[column, 1]
        sums, found = splat(0), first
        for slot in range(first, end, LANES):
            others = load(counts, slot) - matches(listed, slot, old)
            sums = sums + others * gather(listed, slot, factors)
            store(partial, slot - first, sums)
            lane = first_equal(listed, slot, old)
            found = slot + lane if lane < LANES else found
        old_slot = np.uint64(found)

        listed_mass, bits = lane_of(running_sum(sums), LANES - 1), bits_at(key, token)
        if uniform_at(~key, token) * (listed_mass + prior_mass) < listed_mass:
            slot = first + pick(partial, end - first, sums, bits)
            new_slot = np.uint64(slot) if slot < end else old_slot
        else:
            sums = splat(0)
            for k in range(0, width, LANES):
                sums = sums + load(factors, k) * load(inner_prior, k)
                store(partial, k, sums)
            topic = pick(partial, width, sums, bits)
            new_slot = _slot_for(places, listed, column, topic if topic < count else old)
        topics[token] = new = listed[new_slot]

        counts[old_slot] -= 1
        lost = (table[row, old] + outer_prior[old]) * (counts[old_slot] + inner_prior[old])
        gained = (table[row, new] + outer_prior[new]) * (counts[new_slot] + inner_prior[new])
        change, product = times(change, product, gained / lost)
        counts[new_slot] += 1
        table[row, new] += 1
        totals[new] += 1
        factor = _factor(table[row, new] + outer_prior[new], totals[new] + total_prior)
        prior_mass += inner_prior[new] * (np.float64(factor) - factors[new])
        factors[new] = factor
        if counts[old_slot] == 0:
            places[column, 1] -= 1
            moved = np.uint64(places[column, 1])
            listed[old_slot], counts[old_slot] = listed[moved], counts[moved]
            listed[moved], counts[moved] = free, 0
    return change + math.log(product)
