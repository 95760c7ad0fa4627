"""Reading a table with a header, as spreadsheets and people save it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from sojourn.support.errors import DataError
from sojourn.support.files import read_text
from sojourn.support.numbers import MISSING, NUMBER, decimal_mark, parse_numbers

DELIMITERS = ";\t,|"
LOOKED_AT = 200
"""Rows from which the delimiter and the header are told."""
TITLE_ROWS = 6
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
TRUTH = {"true": True, "false": False}

Row = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""


class Unreadable:
    """A column that cannot be read. It is an error only if something asks for its values."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise DataError(self.reason)


class Cells(NamedTuple):
    """A table as it is written. Rows go by their line in the file, and an empty cell is ""."""

    header: list[str]
    rows: pd.DataFrame
    delimiter: str


def read_table(path: Path) -> dict[str, np.ndarray | Unreadable]:
    """Each named column as a 1-d array: of integers, floats, booleans or text."""
    text = read_text(path)
    delimiter, header_line, names = _header(path, text, needs_names=True)
    # Beside semicolons a point may separate thousands, which only the whole file can tell.
    frame, textual = _rows(path, text, delimiter, header_line, len(names), delimiter == ";")
    mark = decimal_mark([frame[key] for key in textual], delimiter)
    repeats = Counter(names)
    columns: dict[str, np.ndarray | Unreadable] = {}
    for key, name in enumerate(names):
        if name and repeats[name] > 1:
            columns[name] = Unreadable(f"{path} has {repeats[name]} columns named {name!r}.")
        elif name:
            try:
                columns[name] = _values(frame[key], mark if key in textual else ".", key in textual)
            except DataError as error:
                columns[name] = Unreadable(f"In column {name!r} of {path}, {error}")
    return columns


def read_cells(path: Path) -> Cells:
    """For tables of labels, which must stay as written. The header may be numbers, or data."""
    text = read_text(path)
    delimiter, header_line, names = _header(path, text, needs_names=False)
    frame, _ = _rows(path, text, delimiter, header_line, len(names), as_text=True)
    used = [key for key, name in enumerate(names) if name or frame[key].notna().any()]
    rows = frame[used].fillna("").set_axis(range(len(used)), axis=1)
    return Cells([names[key] for key in used], rows, delimiter)


def _rows(
    path: Path, text: str, delimiter: str, header_line: int, width: int, as_text: bool
) -> tuple[pd.DataFrame, list[int]]:
    """The rows below the header, and which of their columns hold text."""
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            skiprows=header_line,
            names=range(width + 1),  # one more, to notice rows that are too long
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype=str if as_text else None,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise DataError(f"{path} is not a regular table: {str(error).strip()}") from error
    if not isinstance(frame.index, pd.RangeIndex):
        raise DataError(f"{path} has rows with more cells than its header, line {header_line}.")
    frame.index += header_line + 1  # rows now go by their line in the file
    textual = [key for key in frame if frame[key].dtype.kind not in "biuf"]
    for key in textual:
        frame[key] = frame[key].astype("str").str.strip().replace("", np.nan)
    frame = frame.dropna(how="all")
    _require_plain_rows(path, frame, width, textual)
    return frame, textual


def _header(path: Path, text: str, needs_names: bool) -> tuple[str, int, list[str]]:
    """The delimiter, the line on which the header ends, and its names.

    The header is the first row that is about as full as the rows below it, so titles are passed.
    """
    candidates = []
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text[: 2**20]), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, [c.strip() for c in row]) for row in islice(reader, LOOKED_AT)
            ]
        except csv.Error:
            continue
        rows = [(line, row) for line, row in rows if any(row) and not row[0].startswith("sep=")]
        if not rows:
            raise DataError(f"{path} is empty.")
        width, agreeing = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0]
        if width > 1:
            line, names = _first_full_row(rows, width)
        else:
            line, names = _above_numbers(rows) if needs_names else _below_title(rows)
        named = not needs_names or not all(NUMBER.fullmatch(name) for name in names if name)
        candidates.append(((named, width > 1, agreeing), delimiter, line, names))
    if not candidates:
        raise DataError(f"{path} is not a table of text. Save it as CSV.")
    (named, several, _), delimiter, line, names = max(candidates, key=lambda item: item[0])
    if not named:
        raise DataError(f"{path} has no header: its first row must name the columns.")
    names = [unicodedata.normalize("NFKC", name) for name in names]
    return (delimiter if several or "," in text else ","), line, names


def _first_full_row(rows: list[Row], width: int) -> Row:
    regular = [row for _, row in rows if len(row) == width]
    full = max(sum(map(bool, row)) for row in regular)
    extent = max(max(k for k, cell in enumerate(row) if cell) for row in regular)
    for line, row in rows:
        # pandas and R leave their column of row names unnamed, even beside a single other one.
        filled = sum(map(bool, row)) + (width == 2 and not row[0]) >= max(min(2, full), full - 1)
        if len(row) > extent and filled and not row[0].startswith("# "):
            return line, row
        # R leaves out the corner of a matrix whose rows and columns have the same names.
        if len(row) == extent > 1 and sorted(row) == sorted(other[0] for other in regular):
            return line, ["", *row]
    return rows[0]


def _above_numbers(rows: list[Row]) -> Row:
    """A single column's name is the last line before the numbers."""
    first = next((k for k, (_, row) in enumerate(rows) if NUMBER.fullmatch(row[0])), 1)
    while first > 1 and rows[first - 1][1][0].lower() in MISSING:
        first -= 1
    return rows[max(first - 1, 0)]


def _below_title(rows: list[Row]) -> Row:
    """In a single column of labels, a title is told by its cells or by the blank line below it."""
    repeats = Counter(row[0] for _, row in rows)
    start = 0
    for k, ((line, row), (next_line, following)) in enumerate(pairwise(rows[:TITLE_ROWS])):
        if repeats[row[0]] > 1:
            break
        set_apart = next_line > line + 1 + following[0].count("\n") and repeats[following[0]] == 1
        if set_apart or len(row) > 1 or row[0].startswith("# "):
            start = k + 1
    return rows[start]


def _require_plain_rows(path: Path, frame: pd.DataFrame, width: int, textual: list[int]) -> None:
    if frame.empty:
        raise DataError(f"{path} has a header but no rows.")
    if (line := frame[width].first_valid_index()) is not None:
        raise DataError(
            f"Line {line} of {path} has more cells than the header. Put quotes around a value "
            "that holds the delimiter, such as a number with a decimal comma."
        )
    for key in textual:
        last = frame[key].iloc[-1]
        if isinstance(last, str) and TOTAL.fullmatch(last) and (frame[key] == last).sum() == 1:
            raise DataError(f"Line {frame.index[-1]} of {path} is a row of totals. Remove it.")


def _values(cells: pd.Series, mark: str | None, textual: bool) -> np.ndarray:
    if textual:
        lowered = cells.str.lower()
        if lowered.isin(TRUTH).all():
            return lowered.map(TRUTH).to_numpy(bool)
        present = cells[cells.notna() & ~lowered.isin(MISSING)]
        if 2 * present.str.contains(r"^\W{0,2}\d").sum() < len(present):
            return cells.fillna("").to_numpy(str)
        cells = parse_numbers(present, mark).reindex(cells.index)
    values = cells.to_numpy()
    # Whole numbers can serve as indices, however they were written.
    if values.dtype.kind == "f" and ((values == np.round(values)) & (abs(values) < 2**53)).all():
        return values.astype(np.int64)
    return values
