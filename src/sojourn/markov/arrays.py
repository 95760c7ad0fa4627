"""The few operations that differ between a dense matrix and a sparse one."""

from typing import Any

import numpy as np
from scipy import sparse

from sojourn.support.errors import LimitError

Matrix = Any
"""A NumPy array, or a CSR array without stored zeros."""

# Up to this size a dense method takes less time than it takes to load Numba, and 8 MB.
FEW_STATES = 1000


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def as_sparse(matrix: Matrix) -> sparse.csr_array:
    if sparse.issparse(matrix):
        return matrix
    # SciPy's own conversion goes through coordinates, and takes several times as long.
    height, width = matrix.shape
    columns = np.broadcast_to(np.arange(width, dtype=np.int32), matrix.shape)
    if (present := matrix != 0).all():
        entries, columns, lengths = matrix.ravel(), columns.flatten(), np.full(height, width)
    else:
        entries, columns, lengths = matrix[present], columns[present], present.sum(axis=1)
    starts = np.append(0, lengths.cumsum()).astype(sparse.get_index_dtype(maxval=matrix.size))
    return sparse.csr_array((entries, columns, starts), shape=matrix.shape)


def rows_of(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Other values in the same places. Zeros are dropped."""
    result = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    result.eliminate_zeros()
    return result


def divide_rows(matrix: Matrix, divisors: np.ndarray) -> Matrix:
    if sparse.issparse(matrix):
        return with_values(matrix, matrix.data / divisors[rows_of(matrix)])
    return matrix / divisors[:, None]


def among(matrix: Matrix, states: np.ndarray) -> Matrix:
    """The rows and columns of some states, which are given in increasing order."""
    if len(states) == matrix.shape[0]:
        return matrix
    return matrix[states][:, states] if sparse.issparse(matrix) else matrix[np.ix_(states, states)]


def without_diagonal(matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        return with_values(matrix, matrix.data * (matrix.indices != rows_of(matrix)))
    result = matrix.copy()
    np.fill_diagonal(result, 0)
    return result


def membership(groups: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each state, with a one in the column of its group. Group -1 is no group."""
    members = np.flatnonzero(groups >= 0)
    ones = np.ones(len(members))
    return sparse.csr_array((ones, (members, groups[members])), shape=(len(groups), count))


def require_cells(cells: int, what: str, advice: str) -> None:
    """Refuse an array of 8-byte cells that would not fit."""
    if cells < FEW_STATES**2:
        return
    from sojourn.support.limits import most_stored_bytes

    if 8 * cells > (limit := most_stored_bytes()):
        raise LimitError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f} GB "
            f"(half of this machine's memory). {advice}"
        )
