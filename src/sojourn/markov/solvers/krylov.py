"""Times and probabilities of leaving a large chain, by iteration with a bound on the error.

(I - Q)^-1 is positive, so a residual of at most r in every state moves an answer by at most r times
the expected number of jumps. The iteration goes on until that bound is small.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from sojourn.markov.arrays import FEW_STATES, divide_rows, rows_of
from sojourn.markov.solvers import dense
from sojourn.markov.solvers.iteration import AGREEMENT, LEAST_AGREEMENT, Blocks

QUICK_STEPS, PATIENT_STEPS, MOST_PASSES, POLISHING_STEPS = 25, 1000, 30, 5
# A pass must cut the residual to this share, or another method is likely to be quicker.
QUICK_PROGRESS, PATIENT_PROGRESS = 0.05, 0.9
# Probabilities come with an absolute error near 1e-15. Below this, elimination is tried first.
LEAST_PROBABILITY = 1e-5


@np.errstate(all="ignore")
def leave(moves: sparse.csr_array, costs: np.ndarray, patient: bool) -> np.ndarray | None:
    count = moves.shape[0]
    leaving = moves.sum(axis=1)
    jumps = divide_rows(moves, leaving)
    system = System(jumps[:, :count], jumps[:, count:].sum(axis=1), patient)
    stays = costs / leaving
    if (steps := system.solve(stays, AGREEMENT * stays, 0)) is None:
        return None
    found, exits = [steps], dense.several(jumps[:, count:]).tocsc()
    allowed = AGREEMENT * LEAST_PROBABILITY * stays / steps.max()
    for column in range(exits.shape[1]):
        chances = system.solve(exits[:, [column]].toarray().ravel(), allowed, 1)
        if chances is None or (chances.min() < LEAST_PROBABILITY and not patient):
            return None
        found.append(chances.clip(0, 1))
    return np.column_stack(found)


class System:
    """I - Q. A solution is a level for each block plus a part that varies from state to state.

    The levels of a nearly closed block dwarf the rest, so the two are multiplied out separately.
    """

    def __init__(self, jumps: sparse.csr_array, exits: np.ndarray, patient: bool) -> None:
        self._jumps, self._exits, self._patient = jumps, exits, patient
        self._sources = rows_of(jumps)
        blocks = Blocks(jumps, split=True)
        if blocks.count > FEW_STATES:
            blocks = Blocks(jumps, split=False)
        self._blocks = blocks
        between = blocks.between(np.ones(len(exits))).toarray()
        self._visits = dense.expected_visits(between, np.bincount(blocks.of, exits))

    def solve(self, rewards: np.ndarray, allowed: np.ndarray, scale: float) -> np.ndarray | None:
        """Refines the solution until no state's residual is more than `allowed`.

        Rounding is judged against each value, or against `scale` where that is larger.
        """
        steps = PATIENT_STEPS if self._patient else QUICK_STEPS
        progress = PATIENT_PROGRESS if self._patient else QUICK_PROGRESS
        operator = linalg.LinearOperator(self._jumps.shape, self._preconditioned, dtype=float)
        (solution, summed), residual = np.zeros((2, len(rewards))), rewards.copy()
        for _ in range(MOST_PASSES):
            if (abs(residual) <= allowed).all():
                return self._polished(solution, summed, rewards, scale)
            size = np.linalg.norm(residual)
            # At unit size, as BiCGSTAB takes small numbers for a breakdown.
            found = size * linalg.bicgstab(operator, residual / size, rtol=1e-7, maxiter=steps)[0]
            levels = self._levels(found)
            solution += levels[self._blocks.of] + found
            summed += abs(levels)[self._blocks.of] + abs(found)
            residual -= self._times_levels(levels) + self._times_by_differences(found)
            if not np.linalg.norm(residual) <= progress * size:
                break
        return None

    def _polished(
        self, solution: np.ndarray, summed: np.ndarray, rewards: np.ndarray, scale: float
    ) -> np.ndarray | None:
        """A value far below its block's level is a difference of large terms. Plain steps, which
        do not subtract, mend those that are near an exit.
        """
        for _ in range(POLISHING_STEPS):
            solution, summed = rewards + self._jumps @ solution, self._jumps @ summed
        rounding = np.finfo(float).eps * summed
        return (
            solution if (rounding <= LEAST_AGREEMENT * np.maximum(solution, scale)).all() else None
        )

    def _preconditioned(self, values: np.ndarray) -> np.ndarray:
        return self._times_levels(self._levels(values)) + values - self._jumps @ values

    def _levels(self, values: np.ndarray) -> np.ndarray:
        totals = np.bincount(self._blocks.of, values) if self._blocks.count > 1 else [values.sum()]
        return self._visits @ totals

    def _times_levels(self, levels: np.ndarray) -> np.ndarray:
        blocks = self._blocks
        if blocks.count == 1:
            return self._exits * levels
        falls = levels[blocks.of[blocks.sources]] - levels[blocks.of[blocks.targets]]
        crossing = np.bincount(blocks.sources, blocks.chances * falls, len(self._exits))
        return self._exits * levels[blocks.of] + crossing

    def _times_by_differences(self, values: np.ndarray) -> np.ndarray:
        """Rounding here acts as a tiny relative change in the moves, which is harmless."""
        falls = values[self._sources] - values[self._jumps.indices]
        moved = np.bincount(self._sources, self._jumps.data * falls, len(values))
        return self._exits * values + moved
