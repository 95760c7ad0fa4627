"""How long a chain takes to reach a set of states, and which set it reaches first."""

import numpy as np
from scipy import sparse

from sojourn.markov import solvers
from sojourn.markov.arrays import (
    Matrix,
    among,
    membership,
    require_cells,
    without_diagonal,
)
from sojourn.markov.structure import Structure, leading_to


def hitting_times(matrix: Matrix, structure: Structure, target: np.ndarray) -> np.ndarray:
    missing = _never_reaching(structure, target, target)
    may_miss = leading_to(structure.graph, missing, target) if missing.any() else missing
    times = np.where(may_miss, np.inf, 0)
    if len(inside := np.flatnonzero(~may_miss & ~target)):
        times[inside] = solvers.leave(with_exits(matrix, inside, np.where(target, 0, -1)))[:, 0]
    return times


def hitting_probabilities(
    matrix: Matrix, structure: Structure, target: np.ndarray, avoided: np.ndarray
) -> np.ndarray:
    missing = _never_reaching(structure, target, target | avoided)
    may_miss = leading_to(structure.graph, missing, target)
    return first_reached(matrix, np.where(missing, 1, np.where(may_miss, -1, 0)))[:, 0]


def _never_reaching(structure: Structure, target: np.ndarray, stops: np.ndarray) -> np.ndarray:
    if len(structure.sizes) == 1 and np.array_equal(stops, target):
        return np.zeros(len(target), bool)
    return ~leading_to(structure.graph, target, stops)


def first_reached(matrix: Matrix, groups: np.ndarray) -> np.ndarray:
    """For each state, the probability that each group is the first that the chain is in.

    Groups count from 0. From the other states, marked -1, the chain is sure to reach one.
    """
    count = int(groups.max()) + 1
    require_cells(
        3 * len(groups) * count,
        f"The probabilities from {len(groups):,} states into {count:,} classes",
        "Ask for one class at a time, with hitting_probabilities().",
    )
    if count == 1:
        return np.ones((len(groups), 1))
    chances = membership(groups, count).toarray()
    if len(inside := np.flatnonzero(groups < 0)):
        chances[inside] = solvers.leave(with_exits(matrix, inside, groups))[:, 1:]
    return chances


def with_exits(matrix: Matrix, inside: np.ndarray, groups: np.ndarray) -> Matrix:
    """The moves among some states, followed by a column for the moves into each group."""
    exits = (matrix @ membership(groups, int(groups.max()) + 1))[inside]
    parts = [without_diagonal(among(matrix, inside)), exits]
    return sparse.hstack(parts, format="csr") if sparse.issparse(matrix) else np.hstack(parts)
