"""New documents under fixed topics: their topic shares, and how well they are predicted.

A document's randomness is a hash of the seed and its own words. So its result does not depend on
which documents come with it, on their order, or on the number of threads.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np

from sojourn.support.jitted import bits_at, jitted, uniform_at
from sojourn.support.progress import Progress
from sojourn.topics.corpus import Corpus, Piece
from sojourn.topics.draws import pick
from sojourn.topics.vectors import (
    LANES,
    aligned_zeros,
    lane_of,
    load,
    padded,
    prefetch,
    running_sum,
    splat,
    store,
)

# The error of a share falls with the number of draws, so a short document gets more sweeps.
DRAWS, LEAST_SWEEPS, MOST_SWEEPS = 4000, 24, 120
# The same for every model, so that all are judged on the same tokens.
SPLIT_KEY = np.uint64(1)


class Topics(NamedTuple):
    probabilities: np.ndarray
    """Of each word (a row) under each topic, padded. A word that training never saw has zeros."""
    alpha: np.ndarray
    key: np.uint64


class Folded(NamedTuple):
    piece: Piece
    shares: np.ndarray
    topics: np.ndarray
    """Of each token, after the last sweep."""
    hidden: np.ndarray
    """Which tokens the shares did not see."""


def fixed_topics(counts: np.ndarray, seen: np.ndarray, alpha: np.ndarray, key: int) -> Topics:
    """From pseudo-counts, topics by words.

    An unseen word says nothing of a document, but its pseudo-counts would favour the small topics.
    """
    table = aligned_zeros((counts.shape[1], padded(len(alpha))), np.float32)
    np.divide(counts.T, counts.sum(axis=1), out=table[:, : len(alpha)])
    table[~seen] = 0
    return Topics(table, alpha, np.uint64(key))


def fold_in(
    corpus: Corpus, model: Topics, threads: int, progress: bool | None, hide_half: bool = False
) -> Iterator[Folded]:
    known = model.probabilities.any(axis=1)

    def fold(piece: Piece) -> Folded:
        hidden = np.zeros(len(piece.words), bool)
        if hide_half:
            _hide_half(piece.starts, piece.words, hidden)
        used = known[piece.words] & ~hidden
        starts = np.concatenate([[0], np.cumsum(used)])[piece.starts]
        shares, drawn = _fold(starts, piece.words[used], *model)
        topics = np.zeros(len(used), np.uint16)
        topics[used] = drawn
        return Folded(piece, shares, topics, hidden)

    pieces = corpus.pieces()
    with ThreadPoolExecutor(threads) as pool, Progress(progress) as bar:
        while some := list(islice(pieces, threads)):  # all at once would copy the corpus
            yield from pool.map(fold, some)
            bar.show(lambda: ("Documents", some[-1].documents.stop, corpus.documents))


def completion(folded: Iterator[Folded], counts: np.ndarray) -> tuple[float, int]:
    """The log probability of the hidden tokens, given the others; and their number."""
    by_word = np.ascontiguousarray((counts / counts.sum(axis=1, keepdims=True)).T)
    total, tokens = 0.0, 0
    for piece, shares, _, hidden in folded:
        documents = np.repeat(np.arange(len(shares)), np.diff(piece.starts))[hidden]
        total += _log_probability(shares, documents, by_word, piece.words[hidden])
        tokens += len(documents)
    return total, tokens


@jitted
def _hash(key: np.uint64, words: np.ndarray) -> np.uint64:
    for word in words:
        key = bits_at(key, word)
    return key


@jitted
def _hide_half(starts: np.ndarray, words: np.ndarray, hidden: np.ndarray) -> None:
    """A random half of each document. Every other token would split each word's repeats evenly,
    which tells the shares more than they should know."""
    for document in range(len(starts) - 1):
        first, end = starts[document], starts[document + 1]
        key, wanted = _hash(SPLIT_KEY, words[first:end]), (end - first + 1) // 2
        for token in range(first, end):
            hidden[token] = uniform_at(key, token - first) * (end - token) < wanted
            wanted -= hidden[token]


@jitted
def _fold(
    starts: np.ndarray, words: np.ndarray, table: np.ndarray, alpha: np.ndarray, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Gibbs sampling in each document. Averages the conditionals, which vary less than draws."""
    count, width = len(alpha), table.shape[1]
    shares, topics = np.zeros((len(starts) - 1, count)), np.zeros(len(words), np.uint16)
    prior, counts = np.zeros(width, np.float32), np.zeros(width, np.int32)
    partial, expected = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for k in range(count):
        prior[k] = alpha[k]
    for document in range(len(shares)):
        first, end = starts[document], starts[document + 1]
        key, length = _hash(seed, words[first:end]), end - first
        sweeps = min(max(DRAWS // max(length, 1), LEAST_SWEEPS), MOST_SWEEPS)
        kept = sweeps - sweeps // 3
        counts[:] = 0
        for sweep in range(sweeps):
            for token in range(first, end):
                row, coming = words[token] * width, words[min(token + 2, end - 1)] * width
                counts[topics[token]] -= sweep > 0  # the first sweep adds the tokens one by one
                sums = splat(0)
                for k in range(0, width, LANES):
                    prefetch(table, coming + k)
                    sums = sums + (load(counts, k) + load(prior, k)) * load(table, row + k)
                    store(partial, k, sums)
                new = pick(partial, width, sums, bits_at(key, sweep * length + token - first))
                if sweep >= sweeps - kept:
                    scale = splat(1 / lane_of(running_sum(sums), LANES - 1))
                    for k in range(0, width, LANES):
                        weights = (load(counts, k) + load(prior, k)) * load(table, row + k)
                        store(expected, k, load(expected, k) + weights * scale)
                topics[token] = new if new < count else topics[token]
                counts[topics[token]] += 1
            for k in range(count):  # into float64 after each sweep, or long sums would round away
                shares[document, k] += expected[k] / kept
                expected[k] = 0
    for document in range(len(shares)):
        total = 0.0
        for k in range(count):
            shares[document, k] += alpha[k]
            total += shares[document, k]
        for k in range(count):
            shares[document, k] /= total
    return shares, topics


@jitted(fastmath=True)
def _log_probability(
    shares: np.ndarray, documents: np.ndarray, by_word: np.ndarray, words: np.ndarray
) -> float:
    total = 0.0
    for token in range(len(words)):
        chance = 0.0
        for k in range(shares.shape[1]):
            chance += shares[documents[token], k] * by_word[words[token], k]
        total += np.log(chance)
    return total
