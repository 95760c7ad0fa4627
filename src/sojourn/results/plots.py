"""One figure of a result: a trace and a density for each quantity, and all their pairs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.results.curved_plots import globe, rose
from sojourn.results.table import Table
from sojourn.support.errors import OptionError
from sojourn.support.figures import new_figure
from sojourn.support.text import suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sojourn.results.fit import Fit

USUAL_QUANTITIES, MOST_QUANTITIES = 5, 12
MOST_PICTURES, PICTURE_HEIGHT = 4, 3.0
MOST_POINTS = 4000
"""In each panel. Divergences are drawn however many points there are."""
CHAIN_COLOURS = ["tab:blue", "tab:olive", "tab:green", "tab:purple", "tab:cyan", "tab:gray"]
DIVERGENCE: dict[str, Any] = {"color": "crimson", "linestyle": "", "zorder": 3}


def plot(fit: "Fit", names: str | Sequence[str] | None) -> "Figure":
    if fit.draws < 2:
        raise OptionError("There are too few draws to plot.")
    table = fit.table
    rows = _usual_rows(table) if names is None else _named_rows(table, names)
    draws = [table.draws_of(row).astype(float) for row in rows]
    labels = [table.labels[row].replace("$", r"\$") for row in rows]
    diverging, count = fit.stats["diverging"], len(rows)
    every = max(1, diverging.size // MOST_POINTS)

    pictured = _pictured(fit, rows)
    height = 0.8 + 1.7 * count
    figure = new_figure(5 + 1.7 * count, height + PICTURE_HEIGHT * bool(pictured))
    whole = figure.add_gridspec(
        1 + bool(pictured), height_ratios=[height, PICTURE_HEIGHT][: 1 + bool(pictured)]
    )
    grid = whole[0].subgridspec(count, count + 1, width_ratios=[2.5, *[1] * count])
    if pictured:
        cells = whole[1].subgridspec(1, len(pictured))
        for place, (name, member) in enumerate(pictured):
            _picture(figure, cells[place], fit, name, member, every)
    for i, (values, label) in enumerate(zip(draws, labels, strict=True)):
        last = i == count - 1
        trace = figure.add_subplot(grid[i, 0], ylabel=label, xlabel="draw" if last else "")
        trace.set_prop_cycle(color=CHAIN_COLOURS)
        trace.plot(np.arange(fit.draws)[::every], values[:, ::every].T, linewidth=0.5, alpha=0.7)
        trace.plot(np.nonzero(diverging)[1], values[diverging], marker=".", **DIVERGENCE)
        for j, other in enumerate(draws[:i]):
            pair = figure.add_subplot(grid[i, j + 1], xlabel=labels[j] if last else "")
            pair.plot(other[:, ::every].ravel(), values[:, ::every].ravel(), ".", ms=1.5, alpha=0.3)
            pair.plot(other[diverging], values[diverging], marker=".", ms=4, **DIVERGENCE)
        _density(
            figure.add_subplot(grid[i, i + 1], xlabel=label if last else "", yticks=[]), values
        )
    verdict = "good" if fit.converged else "bad"
    marked = f"; {diverging.sum():,} divergences in red" if diverging.any() else ""
    figure.suptitle(f"Verdict: {verdict}{marked}")
    return figure


def _pictured(fit: "Fit", rows: Sequence[int]) -> list[tuple[str, int]]:
    """The angles, and the unit vectors in three dimensions, that have a row among `rows`."""
    members = []
    for name, family in fit.provenance.curved.items():
        if family == "circle" or (family == "sphere" and fit[name].shape[-1] == 3):
            span, width = fit.table.spans[name], 1 if family == "circle" else 3
            members += [
                (name, (r - span.start) // width) for r in rows if span.start <= r < span.stop
            ]
    return list(dict.fromkeys(members))[:MOST_PICTURES]


def _picture(figure: "Figure", cell: Any, fit: "Fit", name: str, member: int, every: int) -> None:
    table, mean = fit.table, fit.mean_direction(name).mean
    if name in table.angles:
        axes = figure.add_subplot(cell, projection="polar")
        rose(axes, table.flat[name][..., member], mean.ravel()[member])
        label = table.labels[table.spans[name].start + member]
    else:
        axes = figure.add_subplot(cell, projection="mollweide")
        axes.set_prop_cycle(color=CHAIN_COLOURS)
        vectors = table.flat[name][:, ::every, 3 * member : 3 * member + 3]
        globe(axes, vectors, mean.reshape(-1, 3)[member])
        first = table.labels[table.spans[name].start + 3 * member]
        label = first.rpartition(",")[0] + "]" if mean.ndim > 1 else name
    axes.set_title(label.replace("$", r"\$"))


def _density(axes: Any, values: np.ndarray) -> None:
    """A histogram for each chain, over all but the extreme tails."""
    finite = values[np.isfinite(values)]
    axes.set_prop_cycle(color=CHAIN_COLOURS)
    if finite.size:
        edges = np.histogram_bin_edges(finite, 30, tuple(np.quantile(finite, [0.002, 0.998])))
        for chain in values:
            axes.stairs(np.histogram(chain, edges)[0] / len(chain) / np.diff(edges), edges)


def _usual_rows(table: Table) -> list[int]:
    """The slowest to mix of each variable, then the next slowest, with parameters first."""
    ess = np.where(table.frozen.any(axis=0), 0, table.columns["ess_bulk"])
    turn = np.empty(len(ess))
    for span in table.spans.values():
        turn[span] = ess[span].argsort().argsort()
    order = np.lexsort((ess, turn, ~table.is_parameter, np.isnan(ess)))
    return sorted(order[:USUAL_QUANTITIES].tolist())


def _named_rows(table: Table, names: str | Sequence[str]) -> list[int]:
    rows: list[int] = []
    for name in [names] if isinstance(names, str) else names:
        if name in table.spans:
            rows += range(table.spans[name].start, table.spans[name].stop)
        elif name in table.labels:
            rows.append(table.labels.index(name))
        else:
            raise OptionError(f"There is no {name!r} to plot. {suggestion(name, table.spans)}")
    if not 0 < len(rows) <= MOST_QUANTITIES:
        raise OptionError(
            f"One figure shows 1 to {MOST_QUANTITIES} quantities, and these are {len(rows):,}. "
            f"Name single rows, such as {table.labels[rows[0] if rows else 0]!r}."
        )
    return rows
