"""Files with one row an observation: a state, and perhaps whose it is and when."""

import numpy as np
import pandas as pd

from sojourn.markov.chain import MarkovChain
from sojourn.markov.files import times
from sojourn.markov.files.reading import Choices, Reading, label, labels, words
from sojourn.support.errors import DataError, OptionError
from sojourn.support.numbers import NUMBER
from sojourn.support.tables import Cells
from sojourn.support.text import count, listing, suggestion

STATE_WORDS = {"state", "status", "stage", "event", "activity", "weather", "rating"}
OWNER_WORDS = {"id", "user", "customer", "case", "patient", "subject", "session", "sequence"}
TIME_WORDS = {"time", "timestamp", "datetime", "date", "year", "quarter", "month", "week", "day"}
TIME_WORDS |= {"hour", "step", "period", "visit", "t"}
# Fewer than for numbers, as "none" and "-" are likely names of states.
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
NO_COLUMN = "none"
# Where this share of the intervals is the shortest one, observations are regular and a longer
# interval is a gap. Otherwise they are events, and each is a step.
REGULAR_SHARE, GAP_RATIO = 0.75, 1.5


def read(cells: Cells, choices: Choices) -> Reading:
    header, rows, delimiter = _single_column(cells) if len(cells.header) == 1 else cells
    state, owner, time = _columns(header, rows, choices)
    named = labels(rows[state])
    observed = pd.Categorical(named.where(~named.isin(MISSING)))
    layout, notes = f"a log of {header[state]!r}", []
    owners = np.zeros(len(rows), int)
    if owner is not None:
        if (rows[owner] == "").any():
            raise DataError(f"Line {(rows[owner] == '').idxmax()} has no {header[owner]!r}.")
        owners = pd.factorize(labels(rows[owner]))[0]
        layout += f" for each {header[owner]!r}"
    moments = np.arange(len(rows))
    if time is not None:
        moments = times.moments(rows[time], header[time], delimiter, owners)
        layout += f", in order of {header[time]!r}"
    order = np.lexsort((moments, owners))
    same_owner, intervals = np.diff(owners[order]) == 0, np.diff(moments[order])
    if owner is None and not choices.by and not intervals.all():
        raise DataError(
            f"Line {rows.index[order[intervals.argmin() + 1]]} repeats an earlier time. If there "
            f"are several sequences, name the column that tells them apart with --by; if there is "
            f"one, say --by {NO_COLUMN}, or --time {NO_COLUMN} for the order of the file."
        )
    gaps = same_owner & _longer_than_usual(intervals, same_owner)
    if gaps.any():
        notes.append(
            f"No move is counted across {count(gaps.sum(), 'gap')} in time (the first ends on line "
            f"{rows.index[order[gaps.argmax() + 1]]}). --time {NO_COLUMN} makes each row a step."
        )
    if missing := observed.isna().sum():
        notes.append(f"No move is counted into or out of {count(missing, 'row')} with no state.")
    states = _in_order(observed.categories.tolist())
    notes += _alike(states)
    codes = np.insert(observed.codes[order], np.flatnonzero(~same_owner | gaps) + 1, -1)
    sequence = pd.Categorical.from_codes(codes, observed.categories)
    chain = MarkovChain.fit(sequence, states, prior=choices.prior, absorbing=choices.absorbing)
    latest = sequence[-1] if same_owner.all() and codes[-1] >= 0 else None
    return Reading(chain, layout, True, latest, notes)


def _single_column(cells: Cells) -> Cells:
    """It has no header if its first line is a number or a state, and a title if its second is one."""
    (name,), rows, delimiter = cells
    first = rows[0].iloc[0]
    if NUMBER.fullmatch(name) or (labels(rows[0]) == name).any():
        return Cells(["state"], pd.concat([pd.DataFrame([name]), rows]), delimiter)
    if STATE_WORDS.intersection(words(first)) and (rows[0] == first).sum() == 1 and " " in name:
        return Cells([first], rows[1:], delimiter)
    return cells


def _columns(
    header: list[str], rows: pd.DataFrame, choices: Choices
) -> tuple[int, int | None, int | None]:
    """Those of the state, the owner and the time."""
    given = {"--state": choices.state, "--by": choices.by, "--time": choices.time}
    found = {option: _named(header, name, option) for option, name in given.items() if name}
    free = [key for key, name in enumerate(header) if key not in found.values()]
    for option, known in ("--time", TIME_WORDS), ("--by", OWNER_WORDS), ("--state", STATE_WORDS):
        if option in found:
            continue
        # The last word says what a column holds: "event time" is a time, "user status" a state.
        fitting = [key for key in free if known.intersection(words(header[key])[-1:])]
        if option == "--time":
            fitting = fitting or [key for key in free if times.are_dates(rows[key])]
        else:  # a column without repeats numbers the rows
            free = [key for key in free if len(free) == 1 or not rows[key].is_unique]
            fitting = [key for key in fitting if key in free]
        if option == "--state":
            fitting = fitting or free
        elif len(free) == 1 and "--state" not in found:
            fitting = []
        if len(fitting) > 1 or (option == "--state" and not fitting):
            raise DataError(
                f"The file is not a square matrix, so it is read as a log of events. Say which "
                f"column is meant with {option}: "
                f"{listing([repr(header[key]) for key in fitting or rows], 12)} could be."
            )
        found[option] = fitting[0] if fitting else None
        free = [key for key in free if key not in fitting]
    state, owner, time = (found[option] for option in given)
    if state is None or state in (owner, time):
        raise OptionError("--state needs a column of its own.")
    if owner is None and time is None and not choices.by and (free := _repeating(rows, free)):
        raise DataError(
            f"The column {header[free[0]]!r} may tell several sequences apart. Say so with --by "
            f"{header[free[0]]!r}, or say --by {NO_COLUMN}."
        )
    return state, owner, time


def _repeating(rows: pd.DataFrame, keys: list[int]) -> list[int]:
    return [key for key in keys if 1 < rows[key].nunique() <= len(rows) / 2]


def _named(header: list[str], name: str, option: str) -> int | None:
    if header.count(name := label(name)) == 1:
        return header.index(name)
    if name == NO_COLUMN:
        return None
    problem = "several columns" if name in header else "no column"
    raise OptionError(f"{option}: there is {problem} named {name!r}. {suggestion(name, header)}")


def _longer_than_usual(intervals: np.ndarray, counted: np.ndarray) -> np.ndarray:
    shortest = intervals[counted].min() if counted.any() else 0
    longer = intervals > GAP_RATIO * shortest
    return longer & (shortest > 0 and longer[counted].mean() <= 1 - REGULAR_SHARE)


def _in_order(states: list[str]) -> list[str]:
    """Numbered states go by their value."""
    try:
        return sorted(states, key=float)
    except ValueError:
        return states


def _alike(states: list[str]) -> list[str]:
    names = pd.Series(states, dtype=str)
    alike = names[names.str.casefold().duplicated(keep=False)]
    text = f"{listing([repr(name) for name in alike] or [''])} differ only in case, and are kept apart."
    return [text] * (len(alike) > 0)
