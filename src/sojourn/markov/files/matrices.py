"""Files that give each move a number: as a square table, or as one row a move."""

import numpy as np
import pandas as pd

from sojourn.markov.arrays import Matrix
from sojourn.markov.chain import MarkovChain
from sojourn.markov.estimation import tally
from sojourn.markov.files.reading import (
    FRACTION,
    ZEROS,
    Choices,
    Reading,
    label,
    labels,
    numbers,
    words,
)
from sojourn.markov.files.times import are_dates
from sojourn.markov.matrix import COARSELY_ROUNDED, square
from sojourn.support.errors import DataError, OptionError
from sojourn.support.numbers import NUMBER
from sojourn.support.tables import TOTAL, Cells

SOURCE_WORDS = {"from", "source", "origin", "current", "previous", "today"}
TARGET_WORDS = {"to", "target", "destination", "next", "tomorrow"}
CHANCE_WORDS = {"probability", "prob", "p", "chance", "percent", "share"}
COUNT_WORDS = {"count", "counts", "n", "frequency", "freq"}
LOOKED_AT = 30
"""Rows and columns from which a table is told to hold numbers."""


def read_matrix(cells: Cells, choices: Choices) -> Reading | None:
    """None if the table is not a matrix. Names may be above it, beside it, both, or neither."""
    if len(cells.header) < max(2, len(cells.rows) / 2):
        return None
    header, rows, delimiter = _without_extras(cells)
    height, width = rows.shape
    if not _numeric(rows.iloc[:LOOKED_AT, 1:LOOKED_AT]):
        return None
    beside = [label(name) for name in rows[0]]
    by_case = {name.casefold(): name for name in beside}
    above = [n if n in beside else by_case.get(n.casefold(), n) for n in header[1:]]
    numeric_side, numeric_top = _numeric(rows[[0]]), _numeric(pd.DataFrame(header[1:]))
    if numeric_side and height == width and header[0]:  # names above only
        return _reading(numbers(rows, delimiter), header, choices)
    named_alike = set(above) <= set(beside) and len(set(beside)) == height
    top = pd.DataFrame([header], [rows.index[0] - 1])
    if numeric_side and height + 1 == width and NUMBER.match(header[0]) and numeric_top:
        # No names: the header is the first row.
        values = numbers(pd.concat([top, rows]), delimiter)
        return _reading(values, [str(k) for k in range(width)], choices)
    if numeric_top and height + 2 == width and not numeric_side:  # names beside only
        values = numbers(pd.concat([top, rows]).iloc[:, 1:], delimiter)
        return _reading(values, [header[0], *beside], choices)
    if named_alike or height + 1 == width or (not numeric_side and set(above) & set(beside)):
        if "" in beside:
            raise DataError(f"Line {rows.index[beside.index('')]} does not name its state.")
        frame = pd.DataFrame(numbers(rows.iloc[:, 1:], delimiter), beside, above)
        return _reading(*square(frame.T if choices.transpose else frame, None), choices, False)
    return None


def _without_extras(cells: Cells) -> Cells:
    """Where a column repeats the header's names, it goes first; totals and remarks are dropped."""
    header, rows, delimiter = cells
    for side, first in enumerate(rows.iloc[0]):
        if label(first) not in header or len(names := set(labels(rows[side]))) < len(rows):
            continue
        if names <= set(header) and (not _numeric(rows[[side]]) or header[side] not in names):
            others = [key for key in rows if key != side]
            kept = [side] + [
                key
                for key in others
                if header[key] in names
                or (header[key] and not TOTAL.fullmatch(header[key]) and _numeric(rows[[key]]))
            ]
            rows = rows[kept].set_axis(range(len(kept)), axis=1)
            return Cells([header[key] for key in kept], rows, delimiter)
    return cells


def _numeric(cells: pd.DataFrame) -> bool:
    """Mostly, so that a mistyped number gets its own message."""
    filled = [cell for cell in cells.to_numpy().ravel() if cell not in ZEROS]
    return 2 * sum(bool(NUMBER.fullmatch(c) or FRACTION.match(c)) for c in filled) > len(filled)


def read_moves(cells: Cells, choices: Choices) -> Reading | None:
    """None unless there are columns for from and to. Without a number, a row is one observation."""
    header, rows, delimiter = cells
    source, target, chance, count = (
        next((key for key, name in enumerate(header) if known.intersection(words(name))), None)
        for known in (SOURCE_WORDS, TARGET_WORDS, CHANCE_WORDS, COUNT_WORDS)
    )
    if source is None or target is None or source == target or are_dates(rows[source]):
        return None
    ends = pd.concat([labels(rows[source]), labels(rows[target])])
    if (ends == "").any():
        raise DataError(f"Line {ends.index[ends == ''][0]} lacks a state.")
    codes, states = pd.factorize(ends)
    sources, targets = np.split(codes, 2)
    others = [key for key in rows if key not in (source, target)]
    column = chance if count is None else count
    if column is None and len(others) == 1 and _numeric(rows[others][:LOOKED_AT]):
        # A number under any other name is an identifier only if the rows can be observations.
        column = None if pd.Index(sources * len(states) + targets).has_duplicates else others[0]
    weights = None if column is None else numbers(rows[[column]], delimiter).ravel()
    if weights is not None and (bad := ~(weights >= 0)).any():
        raise DataError(
            f"Line {rows.index[bad][0]} has {weights[bad][0]:g}, which is not 0 or more."
        )
    values = tally(sources, targets, len(states), weights)
    counted = count is not None or column is None
    return _reading(values, states.tolist(), choices, counted=counted, layout="list of moves")


def _reading(
    values: Matrix,
    states: list[str],
    choices: Choices,
    may_transpose: bool = True,
    counted: bool = False,
    layout: str = "matrix",
) -> Reading:
    values = values.T if choices.transpose and may_transpose else values
    if counted or choices.counts:
        chain = MarkovChain.from_counts(
            values, states, prior=choices.prior, absorbing=choices.absorbing
        )
        return Reading(chain, f"a {layout}, with counts", estimated=True)
    if choices.prior or choices.absorbing:
        raise OptionError(
            "--prior and --absorbing are for counts, and this file has probabilities."
        )
    if any(abs(values.sum(axis=axis) / 100 - 1).max() < COARSELY_ROUNDED for axis in (0, 1)):
        return Reading(MarkovChain(values / 100, states), f"a {layout}, with percentages", False)
    return Reading(MarkovChain(values, states), f"a {layout}, with probabilities", False)
