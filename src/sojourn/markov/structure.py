"""What follows from which moves are possible: classes, periods and reach."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sojourn.markov.arrays import Matrix, as_sparse, rows_of


class Structure:
    """Classes are numbered in the order of their first states."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        if not sparse.issparse(matrix) and matrix.all():
            self.class_of, self.is_closed = np.zeros(len(matrix), int), np.ones(1, bool)
        else:
            self.class_of, self.is_closed = components(self.graph)
        self.closed = np.flatnonzero(self.is_closed)
        self.sizes = np.bincount(self.class_of)
        self._order, self._ends = self.class_of.argsort(kind="stable"), self.sizes.cumsum()
        self.first_states = self._order[self._ends - self.sizes]
        self.recurrent = self.is_closed[self.class_of]
        self.closed_class_of = np.where(self.is_closed, self.is_closed.cumsum() - 1, -1)[
            self.class_of
        ]
        """Each state's place among the closed classes, or -1."""

    @cached_property
    def graph(self) -> sparse.csr_array:
        """Always sparse: given a dense array, SciPy's graph routines drop its small entries."""
        return as_sparse(self._matrix)

    def members(self, number: int | np.integer) -> np.ndarray:
        return self._order[self._ends[number] - self.sizes[number] : self._ends[number]]

    @cached_property
    def periods(self) -> np.ndarray:
        """Of each closed class: the divisor common to all the detours from shortest paths."""
        periods = np.zeros(len(self.sizes), np.int64)
        periods[self.class_of[self._matrix.diagonal() > 0]] = 1
        if len(unknown := self.closed[periods[self.closed] == 0]):
            depths = _distances(self.graph, self.first_states[unknown])
            sources, targets = rows_of(self.graph), self.graph.indices
            reached = np.isfinite(depths)[sources]
            sources, targets = sources[reached], targets[reached]
            detours = (depths[sources] + 1 - depths[targets]).astype(np.int64)
            np.gcd.at(periods, self.class_of[sources], detours)
        return periods[self.closed]


def components(graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The communicating class of each state, and whether each class is closed."""
    count, labels = csgraph.connected_components(graph, connection="strong")
    closed = np.ones(count, bool)
    if count > 1:
        labels = np.unique(labels, return_index=True)[1].argsort().argsort()[labels]
        sources = labels[rows_of(graph)]
        closed[sources[sources != labels[graph.indices]]] = False
    return labels, closed


def leading_to(graph: sparse.csr_array, goals: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Marks the states from which a goal can be reached without passing through a stop."""
    if not goals.any():
        return goals
    backward = (sparse.diags_array(1.0 * ~stops) @ graph).T
    return np.isfinite(_distances(backward, np.flatnonzero(goals)))


def _distances(graph: sparse.csr_array, origins: np.ndarray) -> np.ndarray:
    return csgraph.dijkstra(graph, indices=origins, unweighted=True, min_only=True)
