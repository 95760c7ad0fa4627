"""Panels for draws that have a picture of their own: a rose of angles, and a map of the sphere."""

from typing import Any

import numpy as np

PETALS, MOST_PETALS = 36, 360


def rose(axes: Any, angles: np.ndarray, mean: float) -> None:
    """On polar axes. A petal's area, not its length, is its share of the draws."""
    petals = int(np.clip(4 * np.pi / max(angles.std(), 1e-9), PETALS, MOST_PETALS))
    counts, edges = np.histogram(angles % (2 * np.pi), petals, (0, 2 * np.pi))
    axes.bar(edges[:-1], np.sqrt(counts), np.diff(edges), align="edge", alpha=0.7)
    axes.axvline(mean, color="black", linewidth=0.8)
    axes.set_yticks([])
    axes.set_xticks(np.arange(4) * np.pi / 2, ["0", "π/2", "±π", "-π/2"])


def globe(axes: Any, vectors: np.ndarray, mean: np.ndarray) -> None:
    """On Mollweide's axes, which keep areas, with a colour for each chain."""
    for chain in vectors:
        axes.plot(*_longitude_and_latitude(chain), ".", ms=1.5, alpha=0.4)
    axes.plot(*_longitude_and_latitude(mean), "+", color="black")
    axes.set_longitude_grid(60)
    axes.set_latitude_grid(30)
    axes.tick_params(labelsize="x-small")
    axes.grid(alpha=0.3)


def _longitude_and_latitude(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
