"""Figures of a chain: its graph, and its approach to the stationary law."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.markov import laws
from sojourn.markov.arrays import Matrix, rows_of
from sojourn.markov.structure import Structure
from sojourn.support.errors import LimitError
from sojourn.support.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWN_STATES, MOST_WRITTEN_MOVES = 50, 40
MOST_LINES, MOST_POINTS = 8, 101
# By default a plot runs until the law is this near its limit, or for so many steps if it cycles.
NEAR, USUAL_STEPS = 1e-3, 30
RADIUS = 0.3
"""Of a state's circle, in inches, as are all lengths in the graph."""


def _plain(name: Any) -> str:
    return str(name).replace("$", r"\$")


def graph(structure: Structure, states: list[Any]) -> "Figure":
    """States on a circle, class by class. Transient ones are grey."""
    if (count := len(states)) > MOST_DRAWN_STATES:
        raise LimitError(
            f"A graph shows up to {MOST_DRAWN_STATES} states, and this chain has {count:,}. "
            "Matplotlib's spy(chain.P) shows which moves a large chain has."
        )
    ring = max(1.4, 0.17 * count)
    reach = ring + 3.5 * RADIUS
    figure = new_figure(2 * reach, 2 * reach)
    axes = figure.add_subplot(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
    axes.set_axis_off()
    from matplotlib.patches import Circle

    turns = structure.class_of.argsort(kind="stable").argsort() / count
    places = -ring * np.exp(-2j * np.pi * turns)
    for place, name, group in zip(places, states, structure.closed_class_of, strict=True):
        colour = f"C{group % 7}" if group >= 0 else "0.6"
        axes.add_patch(Circle((place.real, place.imag), RADIUS, color=colour, alpha=0.35))
        axes.text(place.real, place.imag, _plain(name), ha="center", va="center")
    moves = structure.graph
    for source, target, chance in zip(rows_of(moves), moves.indices, moves.data, strict=True):
        curve = _curve(places[source], places[target])
        style = {"color": "0.25", "linewidth": 0.4 + 2 * chance}
        axes.plot(curve.real[:-1], curve.imag[:-1], **style)
        tail, tip = ((point.real, point.imag) for point in curve[[-4, -1]])
        axes.annotate("", tip, tail, arrowprops={"arrowstyle": "-|>", "shrinkB": 0} | style)
        if moves.nnz <= MOST_WRITTEN_MOVES:
            middle, box = curve[len(curve) * 9 // 20], {"color": "white", "pad": 1}
            axes.text(middle.real, middle.imag, f"{chance:.3g}", ha="center", va="center", bbox=box)
    return figure


def _curve(source: complex, target: complex) -> np.ndarray:
    """From rim to rim: a bow, so that the move back has room, or a loop that points outward."""
    along = np.linspace(0, 1, 100)
    if source == target:
        points = source + RADIUS * source / abs(source) * (1.4 - 0.8 * np.exp(2j * np.pi * along))
    else:
        points = source + (target - source) * (along + 0.4j * along * (1 - along))
    return points[np.minimum(abs(points - source), abs(points - target)) > RADIUS]


def convergence(
    matrix: Matrix, law: np.ndarray, limit: np.ndarray, steps: int, states: list[Any]
) -> "Figure":
    """The states that are likeliest at some time have a line each."""
    times = sorted({steps * point // (MOST_POINTS - 1) for point in range(MOST_POINTS)})
    found = laws.after(matrix, law, times, lambda: limit)
    shown = np.sort(np.argsort(-found.mean(axis=0) - limit, kind="stable")[:MOST_LINES])
    figure, marker = new_figure(9, 3.6), "." if len(times) <= 2 * USUAL_STEPS else ""
    left, right = figure.subplots(1, 2)
    lines = left.plot(np.array(times, float), found[:, shown], marker=marker)
    for line, state in zip(lines, shown, strict=True):
        left.axhline(limit[state], color=line.get_color(), linestyle=":", linewidth=1)
    left.legend(lines, [_plain(states[state]) for state in shown])
    left.set(xlabel="step", ylabel="probability (dotted: long run)")
    distances = [max(laws.distance(row, limit), np.finfo(float).eps) for row in found]
    right.semilogy(np.array(times, float), distances, color="0.25", marker=marker)
    right.set(xlabel="step", ylabel="total variation from the long run")
    return figure
