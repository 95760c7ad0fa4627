"""The law of a reversible chain, from the ratios of its moves along a spanning tree."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sojourn.markov.arrays import rows_of

# Rounding in one ratio, with room for that of the formula which made the probabilities.
ROUNDING = 32 * np.finfo(float).eps


def balance(moves: sparse.csr_array, slack: float = 0) -> np.ndarray | None:
    """None unless each flow equals the flow back, to within rounding and a relative `slack`.

    The chain is irreducible. Weights are held as a fraction and a power of two, since a valley
    between two modes can be deeper than a float's range.
    """
    count = moves.shape[0]
    if not np.array_equal(np.bincount(moves.indices, minlength=count), np.diff(moves.indptr)):
        return None
    moves.sort_indices()
    back = moves.T.tocsr()
    if not np.array_equal(back.indices, moves.indices):
        return None
    sources, targets = rows_of(moves), moves.indices
    (forth, forth_power), (reverse, reverse_power) = np.frexp(moves.data), np.frexp(back.data)
    ratios, ratio_powers = forth / reverse, forth_power - reverse_power

    ancestors = np.maximum(csgraph.breadth_first_order(moves, 0)[1], 0).astype(np.intp)
    in_tree = np.flatnonzero((ancestors[targets] == sources) & (targets != 0))
    weights, powers = np.ones(count), np.zeros(count, np.int64)
    weights[targets[in_tree]], powers[targets[in_tree]] = ratios[in_tree], ratio_powers[in_tree]
    depth = 1
    while ancestors.any():  # each weight is relative to an ancestor, which gets twice as remote
        weights, carried = np.frexp(weights * weights[ancestors])
        powers += powers[ancestors] + carried
        ancestors, depth = ancestors[ancestors], 2 * depth

    shifts = (powers[sources] + ratio_powers - powers[targets]).clip(-8, 8).astype(np.int32)
    mismatch = np.ldexp(weights[sources] * ratios / weights[targets], shifts) - 1
    if abs(mismatch).max(initial=0) > slack + ROUNDING * np.sqrt(depth):
        return None
    law = np.ldexp(weights, (powers - powers.max()).clip(-2000).astype(np.int32))
    return law / law.sum()
