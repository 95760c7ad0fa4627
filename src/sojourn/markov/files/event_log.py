"""Files with one row an observation: a state, and perhaps whose it is and when."""

import numpy as np
import pandas as pd

from sojourn.markov.chain import MarkovChain
from sojourn.markov.files import columns, times
from sojourn.markov.files.columns import NO_COLUMN, Columns
from sojourn.markov.files.reading import Choices, Reading, labels, words
from sojourn.support.errors import DataError
from sojourn.support.tables import Cells
from sojourn.support.text import count, listing

# Fewer than for numbers, as "none" and "-" are likely names of states.
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# Where this share of the intervals is about the shortest one, observations are regular and a longer
# interval is a gap. Otherwise they are events, and each is a step.
REGULAR_SHARE, GAP_RATIO = 0.75, 1.5
# A name with fewer different letters may be a genotype or a credit rating, in which case matters.
LETTERS_OF_A_WORD = 3


def read(cells: Cells, choices: Choices) -> Reading:
    cells = columns.with_header(cells)
    found, (header, rows, _) = columns.find(cells, choices), cells
    timeline = Timeline(cells, found, choices)
    named, notes = _one_spelling(labels(rows[found.state]))
    observed = pd.Categorical(named.where(~named.isin(MISSING)))
    states = _in_order(observed.categories.tolist())
    ends = np.flatnonzero(~timeline.same_owner | timeline.gaps) + 1
    codes = np.insert(observed.codes[timeline.order], ends, -1)
    sequence = pd.Categorical.from_codes(codes, observed.categories)
    chain = MarkovChain.fit(sequence, states, prior=choices.prior, absorbing=choices.absorbing)

    roles = zip(("a log of", " for each", ", in order of"), found, strict=True)
    layout = "".join(f"{role} {header[key]!r}" for role, key in roles if key is not None)
    notes += timeline.notes()
    if missing := int(observed.isna().sum()):
        notes.append(f"No move is counted into or out of {count(missing, 'row')} with no state.")
    latest = sequence[-1] if timeline.same_owner.all() and codes[-1] >= 0 else None
    return Reading(chain, layout, True, latest, notes)


class Timeline:
    """The rows in order, by owner and then by time, and what lies between each and the next."""

    def __init__(self, cells: Cells, found: Columns, choices: Choices) -> None:
        (header, rows, delimiter), (_, owner, time) = cells, found
        owners, moments = np.zeros(len(rows), int), np.arange(len(rows))
        if owner is not None:
            if (blank := rows[owner] == "").any():
                raise DataError(f"Line {blank.idxmax()} has no {header[owner]!r}.")
            owners = pd.factorize(labels(rows[owner]))[0]
        if time is not None:
            moments = times.moments(rows[time], header[time], delimiter, owners)
            # "wait time" may be a measurement, which must not be sorted by.
            vague = not choices.time and len(words(header[time])) > 1
            if vague and not times.are_dates(rows[time]) and not times.in_order(moments, owners):
                raise DataError(
                    f"The rows are not in order of {header[time]!r}. Sort them by it with --time "
                    f"{header[time]!r}, or keep their order with --time {NO_COLUMN}."
                )
        self.order = np.lexsort((moments, owners))
        self._lines = rows.index[self.order[1:]]
        self.same_owner, intervals = np.diff(owners[self.order]) == 0, np.diff(moments[self.order])
        self._ties = self.same_owner & (intervals == 0)
        counted = intervals[self.same_owner & ~self._ties]
        longest = GAP_RATIO * counted.min() if len(counted) else np.inf
        regular = np.count_nonzero(counted <= longest) >= REGULAR_SHARE * len(counted)
        self.gaps = self.same_owner & (intervals > longest) & regular
        if owner is None and not choices.by:
            self._require_no_ties()
            if time is None or not regular:
                columns.require_one_sequence(cells, found)

    def _require_no_ties(self) -> None:
        if self._ties.any():
            raise DataError(
                f"Line {self._lines[self._ties][0]} repeats an earlier time. If there are several "
                "sequences, name the column that tells them apart with --by. If there is one, say "
                f"--by {NO_COLUMN}, or --time {NO_COLUMN} for the order of the file."
            )

    def notes(self) -> list[str]:
        notes = []
        if gaps := len(lines := self._lines[self.gaps]):
            notes.append(
                f"No move is counted across {count(gaps, 'gap')} in time (the first ends on line "
                f"{lines[0]}). --time {NO_COLUMN} makes each row a step."
            )
        if len(lines := self._lines[self._ties]):
            notes.append(f"Rows with the same time, as on line {lines[0]}, keep the file's order.")
        return notes


def _in_order(states: list[str]) -> list[str]:
    """Numbered states go by their value."""
    try:
        return sorted(states, key=float)
    except ValueError:
        return states


def _one_spelling(named: pd.Series) -> tuple[pd.Series, list[str]]:
    """'Sunny', 'SUNNY' and 'sunny.' become the commonest of them. Codes such as Aa and aa stay."""
    spellings: dict[str, list[str]] = {}
    for name in named.value_counts().index.drop(MISSING, errors="ignore"):
        spellings.setdefault(name.rstrip(".").casefold(), []).append(name)
    merged: dict[str, str] = {}
    notes = []
    for word, names in spellings.items():
        if len(names) > 1:
            usual = word, word.upper(), word.title(), word.capitalize()
            same = len(set(word)) >= LETTERS_OF_A_WORD and all(
                n.rstrip(".") in usual for n in names
            )
            merged |= dict.fromkeys(names, names[0]) if same else {}
            outcome = f"as one state, {names[0]!r}" if same else "as different states"
            notes.append(f"{listing([*map(repr, names)])} are read {outcome}.")
    return named.replace(merged), notes
