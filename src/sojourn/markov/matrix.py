"""From what users call a transition matrix to one whose rows sum to one."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from sojourn.markov.arrays import Matrix, as_dense, divide_rows, rows_of
from sojourn.support.errors import DataError
from sojourn.support.text import listing

# A row may always miss one by the first. It may miss by up to the second if its entries have two or
# three decimals and their rounding can account for it, as in three times 0.33.
ROUNDED, COARSELY_ROUNDED = 1e-3, 0.03
# What is left of zero after a subtraction such as 1 - 0.9 - 0.1.
NOISE = 1e-14

Namer = Callable[[Any], Any]


def square(given: Any, states: Any) -> tuple[Matrix, Any]:
    """A matrix of floats, and the names of its states if it has any."""
    if (isinstance(given, Mapping) and not sparse.issparse(given)) or hasattr(given, "columns"):
        given, states = _from_frame(given, states)
    try:
        if np.iscomplexobj(given):
            raise TypeError("it is complex")
        if sparse.issparse(given):
            matrix: Matrix = sparse.csr_array(given, dtype=float, copy=True)
        else:
            matrix = np.asarray(given, float, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"The matrix must be a square table of numbers: {error}.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise DataError(
            f"The matrix must be square, with at least one state; its shape is {matrix.shape}. "
            "To estimate a chain from observed states, use MarkovChain.fit."
        )
    if sparse.issparse(matrix):
        matrix.sum_duplicates()
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    return matrix, states


def _from_frame(given: Any, states: Any) -> tuple[np.ndarray, Any]:
    """Columns are matched to rows by name. A state without a column is never entered."""
    import pandas as pd

    if isinstance(given, Mapping):
        if not all(isinstance(row, Mapping) for row in given.values()):
            raise DataError("A dict must give each state a dict of its next states' probabilities.")
        targets = list(dict.fromkeys(target for row in given.values() for target in row))
        cells = [[row.get(target, 0) for target in targets] for row in given.values()]
        frame = pd.DataFrame(cells, list(given), targets)
    elif isinstance(given, pd.DataFrame):
        frame = given
    else:
        frame = pd.DataFrame({name: given[name].to_numpy() for name in given.columns})
    numbered = frame.index.equals(pd.RangeIndex(len(frame)))
    if numbered and frame.shape[1] == len(frame) + 1 and not isinstance(given, Mapping):
        frame, numbered = frame.set_index(frame.columns[0]), False
    rows, columns = frame.index.tolist(), frame.columns.tolist()
    if not set(columns) <= set(rows):  # a file's header is text, even where its rows are numbers
        by_text = {str(row): row for row in rows}
        columns = [by_text.get(str(column), column) for column in columns]
    if numbered and len(rows) == len(columns) and not set(columns) <= set(rows):
        rows = columns = frame.columns.tolist()
    elif columns == list(range(len(rows))) and not set(columns) & set(rows):
        columns = rows
    for names, kind in (rows, "rows"), (columns, "columns"):
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise DataError(f"The matrix has two {kind} named {repeated!r}.")
    places = {row: place for place, row in enumerate(rows)}
    if rowless := [repr(column) for column in columns if column not in places]:
        raise DataError(
            f"The matrix has a column and no row for {listing(rowless)}. Its rows are "
            f"{listing([repr(row) for row in rows])}."
        )
    values = frame.to_numpy()
    matrix = np.zeros((len(rows), len(rows)), values.dtype)
    matrix[:, [places[column] for column in columns]] = values
    if states is None:
        return matrix, rows
    if len(states := list(states)) == len(rows) and set(states) == set(rows):
        order = [places[state] for state in states]
        return matrix[np.ix_(order, order)], states
    if rows != list(range(len(rows))):
        raise DataError("states must be the names that the table already has, in any order.")
    return matrix, states


def nonnegative(matrix: Matrix, name: Namer) -> Matrix:
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    least = values.min(initial=0)
    if not (least >= -NOISE and np.isfinite(values.max(initial=0))):
        k = int(np.argmax(~np.isfinite(values) | (values < -NOISE)))
        row, column = divmod(k, matrix.shape[0])
        if sparse.issparse(matrix):
            row, column = rows_of(matrix)[k], matrix.indices[k]
        rates = np.isfinite(values).all() and np.allclose(matrix.sum(axis=1), 0)
        hint = " The rows sum to 0, as rates do: use scipy.linalg.expm(rates * time)." * bool(rates)
        raise DataError(
            f"The entry from {name(row)!r} to {name(column)!r} is {values[k]:g}. Entries must be "
            f"finite and not negative.{hint}"
        )
    return matrix * (matrix > 0) if least < 0 else matrix


def stochastic(matrix: Matrix, name: Namer) -> Matrix:
    """A copy with each row divided by its sum, if rounding can explain why that is not one."""
    matrix = nonnegative(matrix, name)
    sums = matrix.sum(axis=1)
    if len(doubtful := np.flatnonzero(abs(sums - 1) > ROUNDED * (1 + 1e-9))):
        row = next((row for row in doubtful if not _is_rounded(matrix[[row]])), None)
        column_misses = abs(matrix.sum(axis=0) - 1).max()
        if row is not None or column_misses < NOISE * len(sums):
            row = doubtful[0] if row is None else row
            raise DataError(
                f"The probabilities from {name(row)!r} sum to {sums[row]:.6g}, not 1. "
                + _likely_cause(matrix, sums, column_misses)
            )
    return divide_rows(matrix, sums)


def _is_rounded(row: Matrix) -> bool:
    entries = as_dense(row[:, row.nonzero()[1]]).ravel()
    miss = abs(entries.sum() - 1) + 1e-6
    return miss < COARSELY_ROUNDED and any(
        abs(entries - entries.round(decimals)).max() < 1e-7
        and miss < len(entries) * 10.0**-decimals / 2
        for decimals in (2, 3)
    )


def _likely_cause(matrix: Matrix, sums: np.ndarray, column_misses: float) -> str:
    if column_misses < min(COARSELY_ROUNDED, abs(sums - 1).max() / 2):
        return (
            "The columns do sum to 1, but a row must hold the moves out of a state: use the "
            "transpose (P.T, or --transpose)."
        )
    if not sums.all():
        return "A state that is never left needs a 1 on the diagonal."
    if abs(sums / 100 - 1).max() < COARSELY_ROUNDED:
        return "If these are percentages, divide them by 100."
    if sums.min() >= 1 and not (sums % 1).any():
        return "If these are counts, use MarkovChain.from_counts, or --counts."
    return "Each row must sum to 1, apart from rounding."
