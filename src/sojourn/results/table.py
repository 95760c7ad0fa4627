"""One row of summaries and diagnostics for each scalar of a result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from sojourn.results import directions
from sojourn.results.diagnostics import COLUMNS, describe
from sojourn.results.record import Provenance
from sojourn.support.text import element

# Variables this small are diagnosed together, as each call has a fixed cost.
SMALL = 16
# A chain this long has had its chance to move.
LONG_ENOUGH_TO_MOVE = 20
PRINTED_ROWS, PRINTED_OF_EACH = 40, 5


class Table:
    def __init__(
        self,
        posterior: Mapping[str, np.ndarray],
        axes: Mapping[str, Sequence[Iterable[Any]]],
        run: Provenance,
    ) -> None:
        self._axes = axes
        self.flat = {name: _flat(draws) for name, draws in posterior.items()}
        chains, length = next(iter(posterior.values())).shape[:2]
        self.angles = [name for name, kind in run.curved.items() if kind == "circle" and length]
        self.flat |= {name: directions.uncut(self.flat[name]) for name in self.angles}
        stops = np.cumsum([draws.shape[-1] for draws in self.flat.values()]).tolist()
        self.spans = {
            n: slice(a, b) for n, a, b in zip(self.flat, [0, *stops], stops, strict=False)
        }
        parts = [describe(batch, run.walkers) for batch in _batches(self.flat.values())]
        self.columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        for name in self.angles:
            self._revise(name, directions.circular_columns(self.flat[name], self._of(name)))
        for name in run.mirrored:
            unsigned = directions.unsigned(posterior[name], name in run.reordered)
            self._revise(name, directions.worse_columns(unsigned, self._of(name), run.walkers))

        self.is_parameter = np.zeros(stops[-1], bool)
        self.frozen = np.zeros((chains, stops[-1]), bool)
        """For each chain and row, whether a parameter that should have moved never did."""
        for name in (*run.free, *run.constrained, *run.discrete):
            span, draws = self.spans[name], self.flat[name]
            self.is_parameter[span] = True
            if length >= LONG_ENOUGH_TO_MOVE and name not in run.discrete:
                still = draws.min(axis=1) == draws.max(axis=1)
                whole = still.all(axis=1, keepdims=True) & (draws.shape[-1] > 1)
                self.frozen[:, span] = still if name in run.free else whole
        for key in "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd":
            self.columns[key][self.frozen.any(axis=0)] = np.nan

    def _of(self, name: str) -> dict[str, np.ndarray]:
        return {key: column[self.spans[name]] for key, column in self.columns.items()}

    def _revise(self, name: str, columns: Mapping[str, np.ndarray]) -> None:
        for key, column in columns.items():
            self.columns[key][self.spans[name]] = column

    @cached_property
    def labels(self) -> list[str]:
        return [element(name, index) for name in self.flat for index in product(*self._axes[name])]

    def draws_of(self, row: int) -> np.ndarray:
        name, span = next(item for item in self.spans.items() if row < item[1].stop)
        return self.flat[name][:, :, row - span.start]

    def text(self, every_row: bool) -> str:
        """The table as printed. A long one shows each variable's first rows and its worst."""
        shown = np.ones(len(self.labels), bool)
        if len(shown) > PRINTED_ROWS and not every_row:
            ess = np.nan_to_num(
                np.fmin(self.columns["ess_bulk"], self.columns["ess_tail"]), nan=1e99
            )
            for span in self.spans.values():
                shown[span][PRINTED_OF_EACH:] = False
                shown[span][np.argsort(ess[span])[:1]] = True
            shown[np.flatnonzero(shown)[2 * PRINTED_ROWS :]] = False
        keys = [key for key in COLUMNS if key != "mcse_sd"]
        rows = [["", *keys], *(self._cells(row, keys) for row in np.flatnonzero(shown).tolist())]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        if hidden := int((~shown).sum()):
            lines.append(f"({hidden:,} more rows: see fit.summary(), or pass --all)")
        return "\n".join(lines)

    def _cells(self, row: int, keys: Sequence[str]) -> list[str]:
        values = {key: float(self.columns[key][row]) for key in keys}
        # Digits go as far as the spread of the draws makes them meaningful.
        spread = (values["q95"] - values["q5"]) / 3 or values["sd"] or abs(values["mean"])
        digit = math.floor(math.log10(spread)) - 2 if 0 < spread < math.inf else -2
        digits = {"ess_bulk": 0, "ess_tail": 0, "r_hat": -3, "mcse_mean": digit - 1}
        return [self.labels[row], *(_number(values[key], digits.get(key, digit)) for key in keys)]


def _number(value: float, digit: int) -> str:
    """`value` down to the place of 10^digit."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if -7 <= digit <= 3 and abs(value) < 1e15:
        return f"{value:z.{max(-digit, 0)}f}"
    places = math.floor(math.log10(abs(value))) - digit if value else 0
    return f"{value:.{min(max(places, 1), 15)}e}"


def _flat(draws: np.ndarray) -> np.ndarray:
    return draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:]))


def _batches(variables: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for draws in variables:
        if waiting and (draws.shape[-1] > SMALL or len(waiting) == SMALL):
            yield np.concatenate(waiting, axis=-1)
            waiting = []
        if draws.shape[-1] > SMALL:
            yield draws
        else:
            waiting.append(draws)
    if waiting:
        yield np.concatenate(waiting, axis=-1)
