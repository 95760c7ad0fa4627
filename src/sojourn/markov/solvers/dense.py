"""Elimination without subtraction (Grassmann, Taksar and Heyman), in blocks.

Each pivot is the sum of what leaves its state, so that only positive numbers are ever added,
multiplied and divided, and each entry of a result has a small relative error. Nearly all the work
is in matrix products.
"""

import numpy as np

from sojourn.markov.arrays import Matrix

PANEL, SMALLEST_BLOCK = 256, 32
# A product that underflows loses 1e-308 of a flow, and the loss is felt for as long as the chain
# takes to leave. Below this many steps that is harmless; above, a wider range of numbers is needed.
LONGEST_STAY = 1e100


@np.errstate(all="ignore")
def leave(moves: np.ndarray, costs: np.ndarray) -> np.ndarray | None:
    count = len(moves)
    exits = moves[:, count:]
    factors = Factors(moves[:, :count], exits.sum(axis=1))
    found = factors.collected(np.column_stack([costs, several(exits)]))
    return found if found[:, 0].max() < LONGEST_STAY else None


def several(exits: Matrix) -> Matrix:
    """The exits whose probabilities are wanted: a single one is certain."""
    return exits if exits.shape[1] > 1 else exits[:, :0]


@np.errstate(all="ignore")
def balance(moves: np.ndarray, costs: np.ndarray | None = None) -> np.ndarray | None:
    """`costs` is the time that a step stands for, in a chain that has had states eliminated."""
    count = len(moves)
    if count == 1:
        return np.ones(1)
    costs = np.ones(count) if costs is None else costs
    stickiest = (costs / abs(moves.sum(axis=1) - moves.diagonal())).argmax()
    if (law := _between_returns(moves, costs, stickiest)) is not None:
        return law
    # That state is too rare to count from. Take the one that a very long run visits most.
    long_run = Factors(moves, costs / np.sqrt(LONGEST_STAY))
    return _between_returns(moves, costs, long_run.visits(np.ones(count)).argmax())


def _between_returns(moves: np.ndarray, costs: np.ndarray, home: np.intp) -> np.ndarray | None:
    """The law, as the visits to each state on a trip from home and back."""
    at_home = np.arange(len(moves)) == home
    factors = Factors(moves, np.where(at_home, 0, moves[:, home]), closed=home)
    if not factors.collected(costs).max() < LONGEST_STAY:
        return None
    visits = factors.visits(1.0 * at_home)
    return visits / visits.sum()


class Factors:
    """Block LU factors of I - Q. Q has these moves, but none into `closed`, and lacks `exits`.

    The diagonal of `moves` is ignored.
    """

    def __init__(self, moves: np.ndarray, exits: np.ndarray, closed: np.intp | None = None) -> None:
        count = len(moves)
        self._work = work = np.column_stack([moves, exits])
        if closed is not None:
            work[:, closed] = 0
        self._panels = [(a, min(a + PANEL, count)) for a in range(0, count, PANEL)]
        for a, b in self._panels:
            if a:
                work[a:b, a:] += work[a:b, :a] @ work[:a, a:]
                work[b:, a:b] += work[b:, :a] @ work[:a, a:b]
            work[a:b, a:b] = expected_visits(work[a:b, a:b], work[a:b, b:].sum(axis=1))
            work[a:b, b:] = work[a:b, a:b] @ work[a:b, b:]

    def collected(self, rewards: np.ndarray) -> np.ndarray:
        """(I - Q)^-1 rewards: what is collected from each start, before the chain leaves."""
        work, total = self._work, rewards.copy()
        for a, b in self._panels:
            total[a:b] = work[a:b, a:b] @ (total[a:b] + work[a:b, :a] @ total[:a])
        for a, b in reversed(self._panels):
            total[a:b] += work[a:b, b:-1] @ total[b:]
        return total

    def visits(self, entries: np.ndarray) -> np.ndarray:
        """entries (I - Q)^-1: the visits to each state, before the chain leaves."""
        work, total = self._work, entries.copy()
        for a, b in self._panels:
            total[a:b] += total[:a] @ work[:a, a:b]
        for a, b in reversed(self._panels):
            total[a:b] = (total[a:b] + total[b:] @ work[b:, a:b]) @ work[a:b, a:b]
        return total


def expected_visits(moves: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """(I - Q)^-1, by halves. The diagonal of `moves` is ignored."""
    if len(moves) <= SMALLEST_BLOCK:
        return _state_by_state(moves, exits)
    half = len(moves) // 2
    out, back = moves[:half, half:], moves[half:, :half]
    first = expected_visits(moves[:half, :half], exits[:half] + out.sum(axis=1))
    onward, returning = first @ out, back @ first
    second = expected_visits(
        moves[half:, half:] + back @ onward, exits[half:] + returning @ exits[:half]
    )
    across = onward @ second
    return np.block([[first + across @ returning, across], [second @ returning, second]])


def _state_by_state(moves: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """Gauss-Jordan elimination, on the transpose so that what remains is contiguous."""
    count = len(moves)
    work = np.vstack([moves.T, exits, np.eye(count)])
    for state in range(count):
        rest = work[state + 1 :]
        row = rest[:, state] / rest[: count - state, state].sum()
        rest += row[:, None] * work[state]
        rest[:, state] = row
    return work[count + 1 :].T
