"""Sparse elimination without subtraction, in rounds.

Each round removes states that have few moves and none between them, and leaves the chain as it is
seen on the others. Once what is left is small or nearly full, dense elimination ends the job.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sojourn.markov.arrays import FEW_STATES, rows_of
from sojourn.markov.solvers import dense, wide
from sojourn.support.progress import Progress

MOST_DENSE_STATES = 8000
# A round spends about as long on one move as a matrix product spends on this many pairs of states.
MOVE_COST = 200
# States that add no move get rounds of their own while they are at least this share of all. That
# takes apart a chain without cycles, layer by layer.
FREE_SHARE = 1 / 2000


class Round(NamedTuple):
    removed: np.ndarray
    weights: sparse.csr_array
    """The values of the removed states are `base` plus this times those of the kept ones."""
    base: np.ndarray


def balance(moves: sparse.csr_array, most_moves: int) -> np.ndarray | None:
    chain = Shrinking(moves, np.ones(moves.shape[0]), inward=True)
    if (rest := chain.solve_rest(most_moves)) is None:
        return None
    weights = chain.extend(rest, with_costs=False)
    law = wide.narrowed(weights - 1j * weights.imag.max())
    return law / law.sum()


def leave(moves: sparse.csr_array, costs: np.ndarray, most_moves: int) -> np.ndarray | None:
    count, width = moves.shape
    chain = Shrinking(moves, costs, inward=False)
    if (rest := chain.solve_rest(most_moves)) is None:
        return None
    found = np.empty((count, rest.shape[1]), order="F")
    for column, values in enumerate(rest.T):
        at_exits = np.arange(1, width - count + 1) == column
        extended = chain.extend(np.append(values, at_exits), with_costs=column == 0)
        found[:, column] = wide.narrowed(extended[:count])
    return found


class Shrinking:
    """A chain that loses states. `inward` keeps what a law needs: the moves into those states."""

    def __init__(self, moves: sparse.csr_array, costs: np.ndarray, inward: bool) -> None:
        self._inward = inward
        self._moves = _csr(wide.widened(moves.data), moves.indices, moves.indptr, moves.shape[1])
        self._costs = wide.widened(costs)
        self._rounds: list[Round] = []

    def solve_rest(self, most_moves: int) -> np.ndarray | None:
        """Removes states, and solves the problem on those left. None if too many moves arise."""
        total, dense_failed = self._moves.shape[0], False
        with Progress(None) as progress:
            while (count := self._moves.shape[0]) > self._inward:
                progress.show(lambda: ("eliminating", total - self._moves.shape[0], total))
                removed, added = self._choose()
                per_state = MOVE_COST * self._moves.nnz / removed.sum()
                crowded = self._moves.nnz > most_moves
                worthwhile = count <= FEW_STATES or count**2 < per_state or crowded
                if worthwhile and count <= MOST_DENSE_STATES and not dense_failed:
                    if (rest := self._solve_densely()) is not None:
                        return rest
                    dense_failed = True
                if crowded:
                    return None
                self._remove(removed, added)
        exits = dense.several(np.empty(self._moves.shape)).shape[1]
        return np.ones(1) if self._inward else np.empty((0, 1 + exits))

    def extend(self, rest: np.ndarray, with_costs: bool) -> np.ndarray:
        """Wide values for all the states, from plain ones for those that were left."""
        values = wide.widened(rest)
        for removed, weights, base in reversed(self._rounds):
            kept, values = values, np.empty(len(removed), complex)
            values[~removed] = kept
            values[removed] = _affine(weights, kept, base if with_costs else None)
        return values

    def _solve_densely(self) -> np.ndarray | None:
        moves, costs = self._moves, wide.narrowed(self._costs)
        full = _csr(wide.narrowed(moves.data), moves.indices, moves.indptr, moves.shape[1])
        return (dense.balance if self._inward else dense.leave)(full.toarray(), costs)

    def _choose(self) -> tuple[np.ndarray, int]:
        """The states to remove, and at most how many moves that adds (Markowitz's count)."""
        moves, (count, width) = self._moves, self._moves.shape
        ways_in = np.bincount(moves.indices, minlength=width)[:count]
        ways_out = np.diff(moves.indptr)
        # A move to an exit leads nowhere, and so causes no further moves.
        to_exits = np.diff(moves[:, count:].indptr) if width > count else 0
        fill = ways_in * (ways_out - to_exits)
        bound = 0 if np.mean(fill == 0) >= FREE_SHARE else np.median(fill)
        candidates = np.flatnonzero(fill <= bound)
        candidates = candidates[fill[candidates].argsort(kind="stable")]
        removed = wide.unconnected(moves.indptr, moves.indices, candidates, width)
        return removed, int(ways_in[removed[:count]] @ ways_out[removed[:count]].astype(np.int64))

    def _remove(self, removed: np.ndarray, added: int) -> None:
        moves, (count, width) = self._moves, self._moves.shape
        gone = np.flatnonzero(removed)
        kept, columns = count - len(gone), width - len(gone)
        places = np.where(removed, -removed.cumsum(), (~removed).cumsum() - 1).astype(np.int32)
        out = moves[gone]
        pivots = _affine(out, np.full(width, wide.ONE))
        shares = wide.quotients(out.data, pivots[rows_of(out)])
        onward = _csr(shares, places[out.indices], out.indptr, columns)
        stays = wide.quotients(self._costs[gone], pivots)

        result = _room(kept, min(moves.nnz + added, kept * columns))
        entering = _room(kept, moves.nnz)
        wide.bypass(_parts(moves), _parts(onward), places, result, entering)
        self._moves, into = _csr(*result, columns), _csr(*entering, len(gone))
        self._costs = _affine(into, stays, self._costs[~removed[:count]])
        if self._inward:
            into.data = wide.quotients(into.data, pivots[into.indices])
        self._rounds.append(Round(removed, into.T.tocsr() if self._inward else onward, stays))


def _csr(
    entries: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int
) -> sparse.csr_array:
    parts = entries, columns.astype(np.int32, copy=False), starts.astype(np.int32, copy=False)
    return sparse.csr_array(parts, shape=(len(starts) - 1, width))


def _parts(matrix: sparse.csr_array) -> wide.Csr:
    return matrix.data, matrix.indices, matrix.indptr


def _room(rows: int, entries: int) -> wide.Csr:
    return np.empty(entries, complex), np.empty(entries, np.int32), np.zeros(rows + 1, np.int32)


def _affine(matrix: sparse.csr_array, x: np.ndarray, base: np.ndarray | None = None) -> np.ndarray:
    base = np.full(matrix.shape[0], wide.ZERO) if base is None else base
    return wide.affine(matrix.indptr, matrix.indices, matrix.data, x, base)
