"""The times in a log of events, as numbers that put its rows in order."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from sojourn.support.errors import DataError
from sojourn.support.numbers import NUMBER, decimal_mark, parse_numbers

DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
NUMERIC_DATE = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b(.*)"
COMPACT_DATE = r"(?:19|20)\d\d[01]\d[0-3]\d"
# "week 12" and "Q3": the same words around a number that changes.
NUMBERED = r"^(\D*)(\d+)(\D*)$"


def are_dates(cells: pd.Series) -> bool:
    return all(DATE.fullmatch(cell) for cell in cells[:20])


def moments(cells: pd.Series, name: str, delimiter: str, owners: np.ndarray) -> np.ndarray:
    first_seen = cells[~cells.duplicated()]
    codes = pd.Index(first_seen).get_indexer(cells)
    try:
        if (first_seen == "").any():
            raise DataError(f"line {(first_seen == '').idxmax()} is empty.")
        readings = [reading[codes] for reading in _readings(first_seen, delimiter)]
        return readings[0] if len(readings) == 1 else _likelier(readings, owners, first_seen)
    except DataError as error:
        raise DataError(
            f"In column {name!r}, {error} With --time none, the order of the file is used."
        ) from error


def _readings(cells: pd.Series, delimiter: str) -> list[np.ndarray]:
    """One, or two for dates that can be read with the day or the month first."""
    if cells.str.fullmatch(NUMERIC_DATE).all():
        parts = cells.str.extract(NUMERIC_DATE)
        year = parts[2].where(parts[2].str.len() == 4, _century(parts[2]) + parts[2])
        readings = []
        for month, day in (1, 0), (0, 1):
            with suppress(DataError):
                readings.append(_dates(year + "-" + parts[month] + "-" + parts[day] + parts[3]))
        return readings or [_dates(cells)]
    if cells.str.fullmatch(COMPACT_DATE).all() or are_dates(cells):
        return [_dates(cells)]
    if cells.str.fullmatch(NUMBER).mean() > 0.5:
        return [parse_numbers(cells, decimal_mark([cells], delimiter)).to_numpy()]
    parts = cells.str.extract(NUMBERED)
    if parts[1].notna().all() and parts[0].nunique() == parts[2].nunique() == 1:
        return [parts[1].to_numpy(float)]
    return [_dates(cells)]


def _century(years: pd.Series) -> np.ndarray:
    """As POSIX reads a year of two digits."""
    return np.where(years < "69", "20", "19")


def _dates(cells: pd.Series) -> np.ndarray:
    """Microseconds. A name alone, such as Monday or May, does not put rows in order."""
    for form in "ISO8601", "mixed":
        dates = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        if not (unread := dates.isna() | ~cells.str.contains(r"\d")).any():
            return dates.dt.as_unit("us").astype("int64").to_numpy()
        if cells.str.match(r"\d{4}-\d+-\d").all():
            unread &= ~cells.str.contains(r"(?i)[ap]m$")
            if unread.any():  # a free reading would take 2024-13-01 for the 13th of January
                break
    line = unread.idxmax()
    raise DataError(f"{cells[line]!r} on line {line} is not a number or a date like 2024-01-31.")


def in_order(moments: np.ndarray, owners: np.ndarray) -> bool:
    """Whether the file runs one way in time for every owner."""
    order = owners.argsort(kind="stable")
    changes = np.diff(moments[order])[np.diff(owners[order]) == 0]
    return bool((changes >= 0).all() or (changes <= 0).all())


def _likelier(readings: list[np.ndarray], owners: np.ndarray, cells: pd.Series) -> np.ndarray:
    """Of two readings, the one in which the file is in order, or else either if they agree."""
    ordered = [reading for reading in readings if in_order(reading, owners)]
    if len(ordered) == 1:
        return ordered[0]
    if np.array_equal(np.lexsort((readings[0], owners)), np.lexsort((readings[1], owners))):
        return readings[0]
    raise DataError(
        f"dates such as {cells.iloc[0]!r} on line {cells.index[0]} may have the day or the month "
        "first, and the order depends on which. Write them like 2024-01-31."
    )
