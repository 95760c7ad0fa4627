"""The two linear problems of a chain, and the choice of a method for each.

The chance of staying in a state is never read, since one minus it has lost the digits that a nearly
decoupled chain depends on. Each method returns None where it cannot vouch for its answer, and the
next one is tried.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np
from scipy import sparse

from sojourn.markov.arrays import FEW_STATES, Matrix, as_dense, as_sparse, rows_of, without_diagonal
from sojourn.markov.solvers import dense, detailed_balance, iteration, krylov
from sojourn.support.errors import LimitError

# A chain whose moves mostly stay within so many states of the diagonal mixes too slowly for
# iteration, and elimination adds few moves to it.
NARROW_BAND = 30
# Elimination may hold this many moves, or this many times those given. Two copies take 1.2 GB.
MOST_MOVES, MOST_GROWTH = 30_000_000, 4
# On a plane grid it holds fewer than this many moves for each state that it began with.
PLANAR_MOVES = 60


def balance(matrix: Matrix) -> np.ndarray:
    """The stationary law of an irreducible chain."""
    if _suits_dense(matrix) and (law := dense.balance(as_dense(matrix))) is not None:
        return law
    moves = without_diagonal(as_sparse(matrix))
    if (law := detailed_balance.balance(moves)) is not None:
        return law
    return _sparsely(
        moves,
        lambda patient: iteration.balance(moves, balance, patient),
        lambda most: _elimination().balance(moves, most),
    )


def leave(moves: Matrix, costs: np.ndarray | None = None) -> np.ndarray:
    """From each state, the expected number of steps before the chain leaves, and where it goes.

    `moves` has a column for each state, with zeros on the diagonal, and then one for each exit.
    Every state leads to an exit. The result has the steps in its first column, and then the
    probability of each exit, if there are several. With `costs`, which are positive, a step from a
    state counts as its cost.
    """
    costs = np.ones(moves.shape[0]) if costs is None else costs
    if _suits_dense(moves) and (found := dense.leave(as_dense(moves), costs)) is not None:
        return found
    moves = as_sparse(moves)
    return _sparsely(
        moves,
        lambda patient: krylov.leave(moves, costs, patient),
        lambda most: _elimination().leave(moves, costs, most),
    )


def _sparsely(
    moves: sparse.csr_array,
    iterate: Callable[[bool], np.ndarray | None],
    eliminate: Callable[[int], np.ndarray | None],
) -> np.ndarray:
    """Iteration suits chains that mix fast, and elimination those laid out on a line or a plane."""
    count, most = moves.shape[0], max(MOST_MOVES, MOST_GROWTH * moves.nnz)
    planar = min(most, max(PLANAR_MOVES * count, MOST_GROWTH * moves.nnz, FEW_STATES**2))
    attempts = [partial(iterate, False)] if _may_mix_fast(moves) else []
    attempts += [partial(eliminate, planar), partial(iterate, True)]
    attempts += [partial(eliminate, most)] if planar < most else []
    for attempt in attempts:
        if (found := attempt()) is not None:
            return found
    raise LimitError(
        f"These {count:,} states mix too slowly for iteration to reach nine digits, and "
        f"eliminating them would take over {most:,} moves. Merge states that behave alike, or "
        "estimate the answer with simulate()."
    )


def _elimination() -> ModuleType:
    """Imported late, as it loads Numba."""
    from sojourn.markov.solvers import elimination

    return elimination


def _suits_dense(moves: Matrix) -> bool:
    return not sparse.issparse(moves) or moves.shape[0] <= FEW_STATES


def _may_mix_fast(moves: sparse.csr_array) -> bool:
    far = (abs(moves.indices - rows_of(moves)) > NARROW_BAND) & (moves.indices < moves.shape[0])
    return moves.shape[0] > FEW_STATES and 100 * np.count_nonzero(far) > moves.nnz
