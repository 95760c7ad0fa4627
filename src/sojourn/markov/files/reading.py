"""What the readers of each layout share."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sojourn.markov.chain import MarkovChain
from sojourn.support.numbers import decimal_mark, parse_numbers

FRACTION = re.compile(r"^(\d+) */ *(\d+)$")
ZEROS = ["", "-", "\u2013"]


@dataclass(frozen=True)
class Choices:
    """What the user has said of a file. Columns that are not named are looked for."""

    state: str | None = None
    by: str | None = None
    time: str | None = None
    counts: bool = False
    transpose: bool = False
    prior: float = 0
    absorbing: Sequence[str] = ()


@dataclass(frozen=True)
class Reading:
    chain: MarkovChain
    layout: str
    """How the file was understood, in words."""
    estimated: bool
    latest: str | None = None
    """The last state of a log that has one sequence."""
    notes: list[str] = field(default_factory=list)


def label(text: str) -> str:
    """As the table reader spells a header, so that accents compare equal."""
    return unicodedata.normalize("NFKC", text).strip()


def labels(cells: pd.Series) -> pd.Series:
    return cells.map({text: label(text) for text in cells.unique()})


def words(name: str) -> list[str]:
    """Of a column's name: 'userId' and 'User ID' both give user and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def numbers(cells: pd.DataFrame, delimiter: str) -> np.ndarray:
    """Cells as floats, fractions such as 1/3 included. An empty cell or a dash is zero."""
    text = cells.to_numpy(object)
    if delimiter != ";":  # where a point is a decimal point, plain numbers need no closer look
        try:
            return text.astype(float)
        except ValueError:
            pass
    codes, distinct = pd.factorize(text.ravel())
    lines = cells.index[np.unique(codes, return_index=True)[1] // text.shape[1]]
    spelled = pd.Series(distinct, lines, dtype=str).replace(ZEROS, "0")
    parts = spelled.str.extract(FRACTION)
    above, below = parts[0].fillna(spelled), parts[1].fillna("1")
    mark = decimal_mark([above], delimiter)
    with np.errstate(all="ignore"):
        values = parse_numbers(above, mark).to_numpy() / parse_numbers(below, mark).to_numpy()
    return values[codes].reshape(text.shape)
