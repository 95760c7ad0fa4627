"""The Dirichlet priors: the joint likelihood under them, and learning them from the counts."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from sojourn.support.jitted import jitted

# Between these, every weight of a draw is a normal float32.
LEAST_PRIOR, MOST_PRIOR = 1e-10, 1e10
# A learned prior has a Gamma(1 + FLOOR, RATE) prior of its own. It matters only where the counts
# say nothing: it keeps an unused topic alive, and the priors of a tiny corpus finite.
FLOOR, RATE = 1e-3, 1.0
# The counts move between updates, so iterating to convergence would be wasted.
FIXED_POINT_STEPS = 5
# Counts below this are tallied; the few others are listed one by one.
SMALL = 64


class Priors(NamedTuple):
    alpha: np.ndarray
    beta: float


class Cells(NamedTuple):
    """The non-zero cells of a table: `repeats` of them hold `counts` in the column of `topics`."""

    topics: np.ndarray
    counts: np.ndarray
    repeats: np.ndarray


class Statistics(NamedTuple):
    """All that the likelihood needs of the state."""

    documents: Cells
    words: Cells
    lengths: Cells
    totals: np.ndarray
    vocabulary: int


def cells_of(rows: np.ndarray, topics: np.ndarray, width: int, tokens: int) -> Cells:
    small, large = np.zeros((SMALL, width + 1), np.int64), np.empty((2, tokens // SMALL), np.int64)
    listed = _tally(rows, topics, small, large)
    counts, columns = np.nonzero(small[1:])
    return Cells(
        np.concatenate([columns, large[0, :listed]]),
        np.concatenate([counts + 1, large[1, :listed]]),
        np.concatenate([small[counts + 1, columns], np.ones(listed)]),
    )


@jitted
def _tally(rows: np.ndarray, topics: np.ndarray, small: np.ndarray, large: np.ndarray) -> int:
    listed = 0
    for row in range(len(rows)):
        for column in range(len(topics)):
            count = np.uint32(rows[row, column])
            if count < SMALL:
                small[count, topics[column]] += 1
            else:
                large[0, listed], large[1, listed] = topics[column], count
                listed += 1
    return listed


def _rise(function: np.ufunc, cells: Cells, prior: np.ndarray | float) -> np.ndarray:
    return cells.repeats * (function(cells.counts + prior) - function(prior))


def log_numerators(state: Statistics, priors: Priors) -> float:
    """With `log_denominators`, log p(words, topics | priors)."""
    alpha, beta = priors
    documents = _rise(gammaln, state.documents, alpha[state.documents.topics]).sum()
    words = _rise(gammaln, state.words, beta).sum()
    return float(documents + words - _rise(gammaln, state.lengths, alpha.sum()).sum())


def log_denominators(totals: np.ndarray, total_prior: float) -> float:
    return float((gammaln(total_prior) - gammaln(totals + total_prior)).sum())


def better_alpha(state: Statistics, alpha: np.ndarray) -> np.ndarray:
    """By Minka's fixed point (Estimating a Dirichlet distribution, 2000)."""
    cells = state.documents
    for _ in range(FIXED_POINT_STEPS):
        pull = np.bincount(cells.topics, _rise(digamma, cells, alpha[cells.topics]), len(alpha))
        alpha = _step(alpha, pull, _rise(digamma, state.lengths, alpha.sum()).sum())
    return alpha


def better_beta(state: Statistics, beta: float) -> float:
    size = state.vocabulary
    for _ in range(FIXED_POINT_STEPS):
        push = size * (digamma(state.totals + size * beta) - digamma(size * beta)).sum()
        beta = float(_step(beta, _rise(digamma, state.words, beta).sum(), push))
    return beta


def _step(prior: np.ndarray | float, pull: np.ndarray, push: float) -> np.ndarray:
    return np.clip((prior * pull + FLOOR) / (push + RATE), LEAST_PRIOR, MOST_PRIOR)
