"""The sweep for few topics, which weighs every topic for every token.

One draw is a long chain of dependent instructions, and the next would have to wait for it. So
tokens come in batches that share no document and no word, and depend on each other through the
topic totals alone. All of a batch draw proposals under the totals *without* the batch, which
overstates every weight. Then each in turn accepts with the ratio of the true weight to the
overstated one, or else draws afresh from the true weights. That is rejection sampling, so each
token has its exact full conditional.
"""

import math
from itertools import pairwise

import numpy as np

from sojourn.support.jitted import bits_at, jitted, uniform_at
from sojourn.topics.draws import Smoothing, Tokens, add_tokens, pick, times
from sojourn.topics.layout import BATCH, Layout
from sojourn.topics.vectors import LANES, aligned_zeros, load, prefetch, splat, store


class DenseTables:
    def __init__(self, layout: Layout, tokens: Tokens, width: int) -> None:
        self._tokens, self._starts = tokens, layout.starts
        self._outer = aligned_zeros((layout.outer.size, width), np.int32)
        self._inner = aligned_zeros((layout.inner.size, width), np.int32)
        add_tokens(self._outer, tokens.outer, tokens.topics)
        add_tokens(self._inner, tokens.inner, tokens.topics)
        self._batches = [_batch_sizes(tokens, *block) for block in pairwise(layout.starts)]

    def cells(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the outer side and the inner one: rows of counts, and the topic of each column."""
        topics = np.arange(self._outer.shape[1], dtype=np.uint16)
        return [(self._outer, topics), (self._inner, topics)]

    def sweep(
        self, block: int, totals: np.ndarray, smoothing: Smoothing, key: np.uint64, work: np.ndarray
    ) -> float:
        tables, batches = (self._outer, self._inner, totals), self._batches[block]
        return _sweep(self._tokens, self._starts[block], batches, *tables, smoothing, key, work)


@jitted
def _batch_sizes(tokens: Tokens, first: int, end: int) -> np.ndarray:
    """Cuts the tokens into runs in which no document or word comes twice."""
    outer, inner, _ = tokens
    sizes, batches = np.empty(end - first, np.uint8), 0
    while first < end:
        size = 1
        while size < min(BATCH, end - first):
            token, clashes = np.uint64(first + size), 0
            for other in range(np.uint64(first), token):
                clashes += (outer[other] == outer[token]) | (inner[other] == inner[token])
            if clashes:
                break
            size += 1
        sizes[batches] = size
        first, batches = first + size, batches + 1
    return sizes[:batches].copy()


@jitted
def _sweep(
    tokens: Tokens,
    start: int,
    batches: np.ndarray,
    outer_table: np.ndarray,
    inner_table: np.ndarray,
    totals: np.ndarray,
    smoothing: Smoothing,
    key: np.uint64,
    work: np.ndarray,
) -> float:
    """Redraws the topics, and returns the change in the log of the weights' numerators."""
    outer, inner, topics = tokens
    outer_prior, inner_prior, total_prior, count = smoothing
    inverse, partial, width = work[0], work[1], len(totals)
    without, proposals = totals.copy(), np.empty(BATCH, np.uint16)
    change, product = 0.0, 1.0
    end = np.uint64(start)  # unsigned, or Numba would test each index for being negative
    for size in batches:
        first, end = end, end + size
        for token in range(first, end):
            old = topics[token]
            outer_table[outer[token], old] -= 1
            inner_table[inner[token], old] -= 1
            without[old] -= 1
        for k in range(0, width, LANES):
            store(inverse, k, splat(1) / (load(without, k) + splat(total_prior)))

        for token in range(first, end):
            outer_row, inner_row = outer[token] * width, inner[token] * width
            coming = inner[min(token + np.uint64(BATCH), np.uint64(len(inner) - 1))] * width
            sums = splat(0)
            for k in range(0, width, LANES):
                prefetch(inner_table, coming + k)
                weights = load(outer_table, outer_row + k) + load(outer_prior, k)
                weights = weights * (load(inner_table, inner_row + k) + load(inner_prior, k))
                sums = sums + weights * load(inverse, k)
                store(partial, k, sums)
            proposals[token - first] = pick(partial, width, sums, bits_at(key, token))

        for token in range(first, end):
            row, column = outer[token], inner[token]
            old, new = topics[token], proposals[token - first]
            totals[old] -= 1
            chance = uniform_at(~key, token)
            if new >= count or chance * (totals[new] + total_prior) > without[new] + total_prior:
                chance = uniform_at(bits_at(~key, token), 1)
                new = _draw(outer_table[row], inner_table[column], totals, smoothing, chance)
            gained = (outer_table[row, new] + outer_prior[new]) * (
                inner_table[column, new] + inner_prior[new]
            )
            lost = (outer_table[row, old] + outer_prior[old]) * (
                inner_table[column, old] + inner_prior[old]
            )
            change, product = times(change, product, gained / lost)
            topics[token] = new
            outer_table[row, new] += 1
            inner_table[column, new] += 1
            totals[new] += 1
        for token in range(first, end):
            without[topics[token]] += 1
    return change + math.log(product)


@jitted
def _draw(
    outer: np.ndarray, inner: np.ndarray, totals: np.ndarray, smoothing: Smoothing, chance: float
) -> np.uint16:
    """The textbook draw, for the few tokens whose proposal is rejected."""
    sums, total = np.empty(smoothing.topics), 0.0
    for k in range(len(sums)):
        weight = (outer[k] + smoothing.outer[k]) * (inner[k] + smoothing.inner[k])
        sums[k] = total = total + weight / (totals[k] + smoothing.total)
    topic = 0
    while sums[topic] <= chance * total:
        topic += 1
    return np.uint16(topic)
