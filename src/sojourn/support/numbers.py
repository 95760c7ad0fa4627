"""Numbers as they are written in tables: with a decimal point or comma, grouped, or in per cent."""

import re
from collections.abc import Sequence

import pandas as pd

from sojourn.support.errors import DataError

MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", ".", "-")
SIGN, EXPONENT, SPACES = "[-+\u2212]?", r"(?:[eE][-+]?\d+)?", " '\u00a0\u202f\u2019"
NUMBER = re.compile(rf"{SIGN}[.,]?\d[\d.,{SPACES}]*{EXPONENT}\s?%?")
"""Loosely: anything that could be a number in some convention."""


def _pattern(mark: str) -> str:
    """Numbers with this decimal mark. The other mark, or a space, may group thousands."""
    group, mark = f"[{'.' if mark == ',' else ','}{SPACES}]", re.escape(mark)
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:{mark}\d*)?|{mark}\d+"
    return rf"{SIGN}(?:(?:{digits}){EXPONENT}\s?%?|[iI]nf(?:inity)?)"


def decimal_mark(columns: Sequence[pd.Series], delimiter: str) -> str | None:
    """The mark that more of the cells need, or None if none tells, as 1,234 does not."""
    lead = 0
    for cells in columns:
        lead += cells.str.fullmatch(_pattern(".")).sum() - cells.str.fullmatch(_pattern(",")).sum()
    if lead:
        return "." if lead > 0 else ","
    commas = any(cells.str.fullmatch(rf"{SIGN}\d+,\d+\s?%?").any() for cells in columns)
    return None if delimiter == ";" or commas else "."


def parse_numbers(cells: pd.Series, mark: str | None) -> pd.Series:
    """Floats, from cells that are indexed by their line."""
    for doubtful, complaint in (
        (~cells.str.fullmatch(_pattern(mark or ".")), "is not a number like the others"),
        (cells.str.contains("[.,]") & (mark is None), "could be a decimal or thousands"),
    ):
        if doubtful.any():
            line, cell = next(iter(cells[doubtful.to_numpy()].items()))
            raise DataError(
                f"{cell!r} on line {line} {complaint}. Write plain numbers, such as 1234.5."
            )
    plain = cells.str.replace(f"[{'.' if mark == ',' else ','}{SPACES}]", "", regex=True)
    plain = plain.str.replace(",", ".").str.replace("\u2212", "-")
    percent = plain.str.endswith("%")
    return plain.str.rstrip("%").astype(float) / (1 + 99 * percent)
