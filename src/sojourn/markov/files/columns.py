"""Which columns of a log hold the state, its owner and its time."""

from typing import NamedTuple

import pandas as pd

from sojourn.markov.files.reading import Choices, label, labels, words
from sojourn.markov.files.times import are_dates
from sojourn.support.errors import DataError, OptionError
from sojourn.support.numbers import NUMBER
from sojourn.support.tables import Cells
from sojourn.support.text import listing, suggestion

STATE_WORDS = {"state", "status", "stage", "event", "activity", "weather", "rating"}
OWNER_WORDS = {"id", "user", "customer", "case", "patient", "subject", "session", "sequence"}
TIME_WORDS = {"time", "timestamp", "datetime", "date", "year", "quarter", "month", "week", "day"}
TIME_WORDS |= {"hour", "step", "period", "visit", "t"}
NO_COLUMN = "none"


class Columns(NamedTuple):
    state: int
    owner: int | None
    time: int | None


def with_header(cells: Cells) -> Cells:
    """In a single column, the first line may be a state, or a title above the name."""
    if len(cells.header) > 1:
        return cells
    (name,), rows, delimiter = cells
    first = rows[0].iloc[0]
    if NUMBER.fullmatch(name) or (labels(rows[0]) == name).any():
        top = pd.DataFrame([name], [rows.index[0] - 1], dtype=str)
        return Cells(["state"], pd.concat([top, rows]), delimiter)
    if STATE_WORDS.intersection(words(first)) and (rows[0] == first).sum() == 1 and " " in name:
        return Cells([first], rows[1:], delimiter)
    return cells


def find(cells: Cells, choices: Choices) -> Columns:
    header, rows, _ = cells
    given = {"--state": choices.state, "--by": choices.by, "--time": choices.time}
    found = {option: _named(header, name, option) for option, name in given.items() if name}
    free = [key for key in range(len(header)) if key not in found.values()]

    def settle(option: str, fitting: list[int]) -> None:
        if option in found:
            return
        if option != "--state" and "--state" not in found and len(free) == 1:
            fitting = []
        if len(fitting) > 1 or (option == "--state" and not fitting):
            raise DataError(
                "The file is not a square matrix, so it is read as a log of events. Name one "
                f"column with {option}, out of "
                f"{listing([repr(header[key]) for key in fitting or rows], 12)}."
            )
        found[option] = free.pop(free.index(fitting[0])) if fitting else None

    def called(known: set[str]) -> list[int]:
        """The last word says what a column holds: "event time" is a time, "user status" a state."""
        return [key for key in free if known.intersection(words(header[key])[-1:])]

    dates, timed = [key for key in free if are_dates(rows[key])], called(TIME_WORDS)
    settle("--time", [key for key in dates if key in timed] or timed or dates)
    # A column without repeats only numbers the rows.
    free = [key for key in free if not rows[key].is_unique] or called(STATE_WORDS) or free
    settle("--by", [key for key in called(OWNER_WORDS) if not rows[key].is_unique])
    settle("--state", called(STATE_WORDS) or free)
    state, owner, time = (found[option] for option in given)
    if state is None or state in (owner, time):
        raise OptionError("--state needs a column of its own.")
    if not choices.state and len(header) > 1 and (rows[state] == header[state]).any():
        raise DataError(
            f"{header[state]!r} is a state and a column's name, so the file seems to have no "
            "header. Add one, or else name that column with --state."
        )
    return Columns(state, owner, time)


def _named(header: list[str], name: str, option: str) -> int | None:
    if header.count(name := label(name)) == 1:
        return header.index(name)
    if name == NO_COLUMN:
        return None
    problem = "more than one column" if name in header else "no column"
    raise OptionError(f"{option}: there is {problem} named {name!r}. {suggestion(name, header)}")


def require_one_sequence(cells: Cells, columns: Columns) -> None:
    """Refuses a log with another column that repeats as the name of an owner would."""
    for key, values in cells.rows.items():
        repeats = key not in columns and 1 < values.nunique() <= len(values) / 2
        if repeats and not values.str.fullmatch(r"-?\d*[.,]\d+").any():
            raise DataError(
                f"The column {cells.header[key]!r} may tell several sequences apart. Say so with "
                f"--by {cells.header[key]!r}, or say --by {NO_COLUMN}."
            )
