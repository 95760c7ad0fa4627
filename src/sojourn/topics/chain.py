"""The state of a collapsed Gibbs sampler, and one sweep of it."""

from collections.abc import Callable, Iterable
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from sojourn.topics import priors as dirichlet
from sojourn.topics.corpus import Corpus
from sojourn.topics.dense import DenseTables
from sojourn.topics.draws import Smoothing, add_tokens
from sojourn.topics.layout import Layout
from sojourn.topics.priors import Cells, Priors, Statistics
from sojourn.topics.sparse import SparseTables
from sojourn.topics.vectors import LANES, aligned_zeros, padded

# The dense sweep costs in proportion to the topics, and the sparse one hardly does. They meet here.
MOST_DENSE = 320
# The sparse sweep reads a full row of topics for each outer row, which this few tokens don't repay.
SHORT_DOCUMENT = 20
# A smaller block takes less time to sweep than to hand to a thread.
LEAST_BLOCK = 2**14
# NumPy is given this many tokens at a time, as it widens them to 8 bytes each.
RUN = 2**15


class Plan(NamedTuple):
    """How to sweep. On one thread, every plan has the same stationary distribution."""

    sparse: bool
    by_word: bool
    threads: int


def plan_for(corpus: Corpus, topics: int, threads: int) -> Plan:
    sparse = topics > MOST_DENSE
    short = corpus.documents > corpus.words and corpus.tokens < SHORT_DOCUMENT * corpus.documents
    return Plan(sparse, sparse and short, max(1, min(threads, isqrt(corpus.tokens // LEAST_BLOCK))))


class Chain:
    def __init__(self, corpus: Corpus, topics: np.ndarray, priors: Priors, plan: Plan) -> None:
        self._count, self._threads = len(priors.alpha), plan.threads
        self._width = width = padded(self._count)
        self._layout = Layout(corpus, plan.threads, plan.by_word, striped=not plan.sparse)
        self.tokens = self._layout.arrange(topics)
        kind = SparseTables if plan.sparse else DenseTables
        self._tables = kind(self._layout, self.tokens, width)
        self._totals = np.zeros(width, np.int32)
        for first in range(0, len(topics), RUN):
            self._totals += np.bincount(topics[first : first + RUN], minlength=width)
        self._own_totals = [aligned_zeros(width, np.int32) for _ in range(plan.threads)]
        self._work = [aligned_zeros((2, width + LANES), np.float32) for _ in range(plan.threads)]
        lengths, repeats = np.unique(corpus.lengths, return_counts=True)
        self._lengths = Cells(np.zeros_like(lengths), lengths, repeats)
        self._adopt(priors, self._statistics())

    def sweep(self, key: np.uint64, on_threads: Callable[..., Iterable[Any]] = map) -> None:
        """Redraws every topic. The result depends on `key`, and not on the threads' pace."""
        threads = self._threads
        for shift in range(threads):

            def sweep_block(thread: int, shift: int = shift) -> float:
                block = (thread + shift) % threads * threads + thread
                totals, work = self._own_totals[thread], self._work[thread]
                totals[:] = self._totals
                return self._tables.sweep(block, totals, self._smoothing, key, work)

            self._numerators += sum(on_threads(sweep_block, range(threads)))
            self._totals += sum(totals - self._totals for totals in self._own_totals)

    def log_likelihood(self) -> float:
        """log p(words, topics | priors)."""
        totals = self._totals[: self._count]
        return self._numerators + dirichlet.log_denominators(totals, self._smoothing.total)

    def learn(self, alpha: bool, beta: bool) -> None:
        state, old = self._statistics(), self.priors
        new = Priors(
            dirichlet.better_alpha(state, old.alpha) if alpha else old.alpha,
            dirichlet.better_beta(state, old.beta) if beta else old.beta,
        )
        self._adopt(new, state)

    def topics(self, out: np.ndarray | None = None) -> np.ndarray:
        """The topic of each token, in the corpus's order."""
        out = np.empty_like(self.tokens.topics) if out is None else out
        return self._layout.restore(self.tokens, out)

    def add_word_counts(self, sums: np.ndarray) -> None:
        """Adds the present counts to a table of words by topics."""
        _, labels = self._layout.oriented(self.tokens.outer, self.tokens.inner)
        for first in range(0, len(labels), RUN):
            words = self._layout.words.members.take(labels[first : first + RUN])
            add_tokens(sums, words, self.tokens.topics[first : first + RUN])

    def _statistics(self) -> Statistics:
        tokens = len(self.tokens.topics)
        sides = [dirichlet.cells_of(*side, self._width, tokens) for side in self._tables.cells()]
        documents, words = self._layout.oriented(*sides)
        totals = self._totals[: self._count]
        return Statistics(documents, words, self._lengths, totals, self._layout.words.size)

    def _adopt(self, priors: Priors, state: Statistics) -> None:
        self.priors = priors
        vectors = aligned_zeros((2, self._width), np.float32)
        vectors[0, : self._count], vectors[1, : self._count] = priors
        outer, inner = self._layout.oriented(*vectors)
        self._smoothing = Smoothing(outer, inner, state.vocabulary * priors.beta, self._count)
        self._numerators = dirichlet.log_numerators(state, priors)
