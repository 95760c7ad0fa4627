"""Matplotlib, which is an extra."""

from typing import TYPE_CHECKING

from sojourn.support.errors import SojournError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise SojournError("Plots need Matplotlib: install sojourn's plot extra.") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")
