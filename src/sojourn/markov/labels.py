"""The names of states: from what users write to positions, and from positions to results."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from sojourn.markov.matrix import ROUNDED
from sojourn.support.errors import DataError, OptionError
from sojourn.support.text import listing, suggestion

MOST_SUGGESTED = 2000


class Labels:
    """Without names, states are 0, 1, ... and results are NumPy's; with names, they are pandas'."""

    def __init__(self, count: int, names: Iterable[Hashable] | None) -> None:
        self.count, self.index = count, None
        if names is None:
            return
        import pandas as pd

        if isinstance(names, set | frozenset) or not isinstance(names, Iterable):
            raise DataError("states must be a list of names, in the order of the rows.")
        self.index = index = pd.Index(list(names), tupleize_cols=False)
        if len(index) != count:
            raise DataError(f"There are {count:,} states, and {len(index):,} names for them.")
        try:
            repeated = index[index.duplicated()].tolist()
        except TypeError as error:
            raise DataError("A state's name must be hashable, as text and tuples are.") from error
        if repeated:
            raise DataError(f"Two states are named {repeated[0]!r}.")

    @cached_property
    def values(self) -> np.ndarray:
        if self.index is None:
            return np.arange(self.count)
        return self.index.to_numpy(None if self.index.dtype.kind in "biuf" else object)

    def name(self, position: int) -> Any:
        return self.names([position])[0]

    def names(self, positions: Any) -> list[Any]:
        return self.values[positions].tolist()

    def listing(self, positions: np.ndarray) -> str:
        """For a message."""
        shown = [repr(name) for name in self.names(positions[:4])]
        return listing(shown + [""] * (len(positions) - len(shown)))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.values.tolist())}

    def _find(self, state: Any) -> int | None:
        if self.index is None:
            whole = isinstance(state, Integral) and not isinstance(state, bool)
            return int(state) if whole and 0 <= state < self.count else None
        return self._positions.get(state) if isinstance(state, Hashable) else None

    def position(self, state: Any) -> int:
        if (found := self._find(state)) is not None:
            return found
        if self.index is None:
            hint = f"The states are the whole numbers from 0 to {self.count - 1:,}."
        elif isinstance(state, str) and isinstance(self.values[0], str):
            hint = suggestion(state, self.values[:MOST_SUGGESTED])
        else:
            hint = f"The states are {self.listing(np.arange(self.count))}."
        shown = state.item() if isinstance(state, np.generic) else state
        raise OptionError(f"There is no state {shown!r}. {hint}")

    def _is_one(self, given: Any) -> bool:
        single = isinstance(given, str) or not isinstance(given, Iterable)
        return single or self._find(given) is not None

    def marks(self, states: Any) -> np.ndarray:
        """True at one state, at each of several, or where a mask over all the states is."""
        if self._is_one(states):
            states = [states]
        elif getattr(states, "dtype", None) == np.bool_ and np.shape(states) == (self.count,):
            states = states.index[states] if hasattr(states, "loc") else self.values[states]
        marks = np.zeros(self.count, bool)
        marks[[self.position(state) for state in states]] = True
        return marks

    def law(self, start: Any) -> np.ndarray:
        """Probabilities from one state, from a mapping or Series, or from a vector."""
        law = np.zeros(self.count)
        if self._is_one(start):
            law[self.position(start)] = 1
            return law
        named = isinstance(start, Mapping) or hasattr(start, "loc")
        places = [self.position(state) for state, _ in start.items()] if named else range(len(law))
        try:
            given = np.array([p for _, p in start.items()] if named else start, float)
        except (TypeError, ValueError):
            given = None
        if given is None or given.shape != (len(places),):
            if isinstance(start, tuple):
                self.position(start)
            raise OptionError(
                f"start must be a state, a probability for each of the {self.count:,} states, or a "
                "dict of probabilities by state."
            )
        law[places if named else slice(None)] = given
        if not (law.min() >= 0 and abs(law.sum() - 1) <= ROUNDED):
            raise OptionError(
                f"The probabilities in start must sum to 1, with none negative; they sum to "
                f"{law.sum():.6g}, and the least is {law.min():.6g}."
            )
        return law / law.sum()

    def vector(self, values: np.ndarray) -> Any:
        if self.index is None:
            return values
        import pandas as pd

        return pd.Series(values, self.index, copy=False)

    def table(self, values: np.ndarray, rows: Iterable[Hashable]) -> Any:
        """With a column for each state."""
        if self.index is None:
            return values
        import pandas as pd

        return pd.DataFrame(values, pd.Index(rows, tupleize_cols=False), self.index, copy=False)
