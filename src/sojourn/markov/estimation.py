"""Transition probabilities from observed sequences, and intervals for them."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from sojourn.markov.arrays import FEW_STATES, Matrix, as_dense, divide_rows, require_cells
from sojourn.markov.labels import Labels
from sojourn.support.errors import DataError, OptionError
from sojourn.support.options import require_positive


def count_moves(sequences: Any, states: Iterable[Any] | None) -> tuple[Matrix, list[Any]]:
    """How often each state follows each other. No move crosses a missing value, or an end."""
    observed, lengths = _joined(sequences)
    try:
        codes, seen = pd.factorize(observed)
    except TypeError as error:
        raise DataError("Give one sequence of states, or a list of such sequences.") from error
    names = seen.tolist()
    if states is None and isinstance(observed.dtype, pd.CategoricalDtype):
        states = seen.sort_values().tolist()
    elif states is None:
        states = names
        with suppress(TypeError):  # names that have no order stay in the order of appearance
            states = sorted(names)
    labels = Labels(len(states := list(states)), states)
    places = np.array([*map(labels.position, names), -1], np.int32)[codes]
    sources, targets = places[:-1], places[1:]
    counted = (sources >= 0) & (targets >= 0)
    ends = np.cumsum(lengths, dtype=np.int64)
    counted[ends[(ends > 0) & (ends < len(places))] - 1] = False
    if not counted.any():
        raise DataError("There is no move to learn from: no sequence has two states in a row.")
    return tally(sources[counted], targets[counted], len(states)), states


def tally(
    sources: np.ndarray, targets: np.ndarray, count: int, weights: np.ndarray | None = None
) -> Matrix:
    """A matrix of sums, which is dense for few states."""
    if count <= FEW_STATES:
        return np.bincount(sources * count + targets, weights, count**2).reshape(count, count)
    weights = np.ones(len(sources)) if weights is None else weights
    return sparse.csr_array((weights, (sources, targets)), shape=(count, count))


def _joined(sequences: Any) -> tuple[Any, Any]:
    """All the observations in one array, and the length of each sequence."""
    if isinstance(sequences, pd.DataFrame) or hasattr(sequences, "columns"):
        raise DataError(
            "A table does not say which way its sequences run. Give one column, or a list such as "
            "[rows['state'] for _, rows in table.groupby('id')], or table.to_numpy() for rows."
        )
    if not isinstance(sequences, Iterable) or isinstance(sequences, set | frozenset):
        raise DataError("Give one sequence of states, or a list of such sequences.")
    if getattr(sequences, "ndim", 0) == 2:
        rows = np.asarray(sequences)
        return rows.ravel(), np.full(len(rows), rows.shape[1])
    if isinstance(sequences, np.ndarray | pd.Series | pd.Categorical) and sequences.dtype != object:
        return sequences, [len(sequences)]
    items = list(sequences.values() if isinstance(sequences, Mapping) else sequences)
    nested = {
        issubclass(k, Iterable) and not issubclass(k, str | bytes) for k in {*map(type, items)}
    }
    if nested == {True}:
        parts = [part if isinstance(part, np.ndarray) else list(part) for part in items]
        lengths = [len(part) for part in parts]
        if len({getattr(part, "dtype", None) for part in parts} - {None}) == 1 and all(
            isinstance(part, np.ndarray) and part.ndim == 1 for part in parts
        ):
            return np.concatenate(parts), lengths
        items = [
            item for part in parts for item in (part.tolist() if hasattr(part, "tolist") else part)
        ]
        return np.fromiter(items, object, len(items)), lengths
    return np.fromiter(items, object, len(items)), [len(items)]


def probabilities(counts: Matrix, labels: Labels, prior: float, absorbing: Any) -> Matrix:
    """The share of each move among those from its state, with `prior` added to every count."""
    final = labels.marks(absorbing)
    if len(left := np.flatnonzero(final & (counts.sum(axis=1) > counts.diagonal()))):
        raise DataError(f"The data has moves out of {labels.listing(left)}, given as absorbing.")
    if prior != 0:
        require_positive("prior", prior, optional=False)
        require_cells(labels.count**2, "A prior on every move", "Leave prior at 0.")
        counts = as_dense(counts) + prior * ~final[:, None]
    unseen = counts.sum(axis=1) == 0
    if len(doubtful := np.flatnonzero(unseen & ~final)):
        warnings.warn(
            f"No move from {labels.listing(doubtful)} was observed, so the chain stays there for "
            "good. If that is right, list such states as absorbing; if not, give a prior.",
            stacklevel=4,
        )
    counts = counts + sparse.diags_array(1.0 * unseen)
    return divide_rows(counts, counts.sum(axis=1))


def intervals(counts: Matrix, matrix: Matrix, labels: Labels, level: float) -> pd.DataFrame:
    """Clopper-Pearson intervals: given the visits to a state, its moves are multinomial."""
    require_positive("level", level, optional=False)
    if level >= 1:
        raise OptionError(f"level must be below 1, as 0.95 is; got {level!r}.")
    sources, targets = (counts if sparse.issparse(counts) else np.ones(counts.shape)).nonzero()
    seen = counts[sources, targets]
    others, tail = counts.sum(axis=1)[sources] - seen, (1 - level) / 2
    columns = {
        "count": seen if (seen % 1).any() else seen.astype(np.int64),
        "probability": matrix[sources, targets],
        "low": np.where(seen > 0, special.betaincinv(seen, others + 1, tail), 0),
        "high": np.where(others > 0, special.betaincinv(seen + 1, others, 1 - tail), 1),
    }
    names = pd.Index(labels.values, tupleize_cols=False)
    return pd.DataFrame(
        columns, pd.MultiIndex([names, names], [sources, targets], names=["from", "to"])
    )
