"""The stationary law of a large chain, by running it from two very different laws until they agree.

A small change from step to step proves nothing: a nearly decoupled chain shows none while its parts
still have the weights that they started with. Agreement in every state's relative value does.
The iteration is on flows, the law times the chance of moving, so slow states cost no extra steps.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from sojourn.markov.arrays import divide_rows, rows_of, with_values
from sojourn.markov.structure import components
from sojourn.support.progress import Progress

AGREEMENT, LEAST_AGREEMENT = 1e-12, 1e-9
"""What is sought, and what is accepted once rounding has stopped all progress."""
HOLDING = 0.2
"""The chance of staying put, which ends any period."""
STEPS, KRYLOV_VECTORS, MOST_CYCLES = 10, 30, 200
# Unless the disagreement falls to this share within so many cycles, the method gives up.
PROGRESS, SHORT_STALL, LONG_STALL = 0.7, 2, 15
# Flows are kept above the first, and compared above the second.
LEAST_FLOW, NEGLIGIBLE_FLOW = 1e-300, 1e-250
# Steps alone would take thousands of iterations to settle a boundary made of such moves.
WEAK_MOVE = 1e-3


def balance(
    moves: sparse.csr_array, solve: Callable[[sparse.csr_array], np.ndarray], patient: bool
) -> np.ndarray | None:
    """`solve` gives the law of the smaller chain between blocks. `patient` adds Krylov steps."""
    leaving = moves.sum(axis=1)
    jumps = divide_rows(moves, leaving)
    blocks = Blocks(jumps, split=jumps.data.min() < WEAK_MOVE)
    step = ((1 - HOLDING) * jumps.T + HOLDING * sparse.eye_array(len(leaving))).tocsr()
    # Heavy tails, so that even a large part of the chain gets unlike weights in the two.
    flows = [start**-2 for start in 1 - np.random.default_rng(0).random((2, len(leaving)))]
    best, stalled = np.full(2, np.inf), 0
    with Progress(None) as progress:
        for _ in range(MOST_CYCLES):
            progress.show(lambda: ("iterating", 0, None))
            for k, flow in enumerate(flows):
                flow = _corrected(step, _advanced(step, flow, STEPS**2)) if patient else flow
                flows[k] = blocks.reweighted(_advanced(step, flow, STEPS), solve)
            gaps = abs(flows[0] - flows[1])
            apart = np.array([(gaps / (flows[0] + flows[1] + NEGLIGIBLE_FLOW)).max(), gaps.sum()])
            stalled = 0 if (apart < PROGRESS * best).any() else stalled + 1
            best = best if stalled else np.minimum(best, apart)
            hopeful = patient and apart[0] > LEAST_AGREEMENT
            if apart[0] < AGREEMENT or stalled >= (LONG_STALL if hopeful else SHORT_STALL):
                break
    if not apart[0] < (LEAST_AGREEMENT if patient else 10 * AGREEMENT):
        return None
    law = np.where(flows[0] > NEGLIGIBLE_FLOW, flows[0] + flows[1], 0) / leaving
    return law / law.sum()


def _advanced(step: sparse.csr_array, flow: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        flow = step @ flow
    return np.maximum(flow / flow.sum(), LEAST_FLOW)


def _corrected(step: sparse.csr_array, flow: np.ndarray) -> np.ndarray:
    """One cycle of GMRES on the relative error, so that rare states count as much as others."""

    def change(relative: np.ndarray) -> np.ndarray:
        moved = relative * flow
        for _ in range(STEPS):
            moved = step @ moved
        return relative - moved / flow

    drift = -change(np.ones(len(flow)))
    if abs(drift).max() > 1:  # too far from the answer for a relative correction to mean anything
        return flow
    operator = linalg.LinearOperator(step.shape, change, dtype=float)
    noise = np.finfo(float).eps * np.sqrt(len(flow))
    error, _ = linalg.gmres(
        operator, drift, rtol=1e-6, atol=noise, restart=KRYLOV_VECTORS, maxiter=1
    )
    return flow * np.maximum(1 + error, 0.01)


class Blocks:
    """The parts of a chain that only weak moves lead out of, each with the states nearest to it.

    Rows may sum to less than one. A state that leads to no such part goes with the first.
    """

    def __init__(self, jumps: sparse.csr_array, split: bool) -> None:
        sources = rows_of(jumps)
        self.count, self.of = 1, np.zeros(jumps.shape[0], np.int32)
        if split:
            strongest = jumps.max(axis=1).toarray().ravel()
            self._split(with_values(jumps, 1.0 * (jumps.data >= WEAK_MOVE * strongest[sources])))
        crossing = np.flatnonzero(self.of[sources] != self.of[jumps.indices])
        self.sources, self.targets = sources[crossing], jumps.indices[crossing]
        self.chances = jumps.data[crossing]

    def _split(self, strong: sparse.csr_array) -> None:
        labels, closed = components(strong)
        closed &= np.bincount(labels) > 1
        if closed.sum() > 1:
            cores = np.flatnonzero(closed[labels])
            *_, nearest = csgraph.dijkstra(
                strong.T, indices=cores, min_only=True, return_predecessors=True
            )
            self.count = int(closed.sum())
            self.of = (closed.cumsum() - 1)[labels[np.where(nearest < 0, cores[0], nearest)]]

    def between(self, weights: np.ndarray) -> sparse.csr_array:
        """The moves from block to block, when the states within each have these weights."""
        flows = np.maximum(weights[self.sources] * self.chances, np.finfo(float).tiny)
        places = self.of[self.sources], self.of[self.targets]
        return sparse.csr_array((flows, places), shape=(self.count, self.count))

    def reweighted(
        self, flow: np.ndarray, solve: Callable[[sparse.csr_array], np.ndarray]
    ) -> np.ndarray:
        """Each block at the weight that balances the flows between blocks."""
        if self.count == 1:
            return flow
        within = flow / np.bincount(self.of, flow)[self.of]
        return np.maximum(within * solve(self.between(within))[self.of], LEAST_FLOW)
