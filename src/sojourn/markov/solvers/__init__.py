"""The two linear problems of a chain, and the choice of a method for each.

Both take `moves`: the probabilities of moving, with zeros on the diagonal. The chance of staying
is never read, since one minus it has lost the digits that a nearly decoupled chain depends on.
Each method returns None where it cannot vouch for its answer, and the next one is tried.
"""

from typing import NoReturn

import numpy as np
from scipy import sparse

from sojourn.markov.arrays import FEW_STATES, Matrix, as_dense, as_sparse, rows_of
from sojourn.markov.solvers import dense, detailed_balance, iteration, krylov
from sojourn.support.errors import LimitError

# A chain whose moves mostly stay within so many states of the diagonal mixes too slowly for
# iteration, and elimination adds few moves to it.
NARROW_BAND = 30


def balance(moves: Matrix) -> np.ndarray:
    """The stationary law of an irreducible chain."""
    if _suits_dense(moves) and (law := dense.balance(as_dense(moves))) is not None:
        return law
    moves = as_sparse(moves)
    if (law := detailed_balance.balance(moves)) is not None:
        return law
    if _may_mix_fast(moves) and (law := iteration.balance(moves, balance, False)) is not None:
        return law
    from sojourn.markov.solvers import elimination  # only now, as it loads Numba

    if (law := elimination.balance(moves)) is not None:
        return law
    if (law := iteration.balance(moves, balance, True)) is not None:
        return law
    _refuse(moves.shape[0], elimination.most_moves(moves))


def leave(moves: Matrix, costs: np.ndarray | None = None) -> np.ndarray:
    """From each state, the expected number of steps before the chain leaves, and where it goes.

    `moves` has a column for each state and then one for each exit; every state leads to an exit.
    The result has the steps in its first column, and then the probability of each exit, if there
    are several. With `costs`, which are positive, a step from a state counts as its cost.
    """
    costs = np.ones(moves.shape[0]) if costs is None else costs
    if _suits_dense(moves) and (found := dense.leave(as_dense(moves), costs)) is not None:
        return found
    moves = as_sparse(moves)
    if _may_mix_fast(moves) and (found := krylov.leave(moves, costs, False)) is not None:
        return found
    from sojourn.markov.solvers import elimination

    if (found := elimination.leave(moves, costs)) is not None:
        return found
    if (found := krylov.leave(moves, costs, True)) is not None:
        return found
    _refuse(moves.shape[0], elimination.most_moves(moves))


def _suits_dense(moves: Matrix) -> bool:
    return not sparse.issparse(moves) or moves.shape[0] <= FEW_STATES


def _may_mix_fast(moves: sparse.csr_array) -> bool:
    far = (abs(moves.indices - rows_of(moves)) > NARROW_BAND) & (moves.indices < moves.shape[0])
    return moves.shape[0] > FEW_STATES and 100 * np.count_nonzero(far) > moves.nnz


def _refuse(count: int, most_moves: int) -> NoReturn:
    raise LimitError(
        f"These {count:,} states mix too slowly for iteration to reach nine digits, and "
        f"eliminating them would take over {most_moves:,} moves. Merge states "
        "that behave alike, or estimate the answer with simulate()."
    )
