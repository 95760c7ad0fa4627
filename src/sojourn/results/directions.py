"""Summaries and diagnostics that do not depend on where a circle is cut, or on a column's sign."""

from typing import Any, NamedTuple

import numpy as np

from sojourn.results.diagnostics import describe

PRINTED_NUMBERS = 9


class Direction(NamedTuple):
    """The centre of a curved parameter's draws, for each member of its batch."""

    mean: np.ndarray
    """The point of the space that is nearest to the mean of the draws."""
    resultant: np.ndarray
    """From 0 for draws that have no preferred direction, to 1 for draws that are all alike."""


def wrapped(angles: Any) -> Any:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def mean_direction(draws: np.ndarray, family: str) -> Direction:
    """Of draws whose first two axes are the chain and the draw."""
    if family == "circle":
        cosine, sine = np.cos(draws).mean(axis=(0, 1)), np.sin(draws).mean(axis=(0, 1))
        return Direction(wrapped(np.arctan2(sine, cosine)), np.hypot(cosine, sine))
    mean = draws.mean(axis=(0, 1))
    left, lengths, right = np.linalg.svd(mean[..., None] if family == "sphere" else mean, False)
    if family == "rotation":
        sign = np.sign(np.linalg.det(left @ right))
        left[..., -1] *= sign[..., None]
        lengths[..., -1] *= sign
    return Direction((left @ right).reshape(mean.shape), lengths.mean(axis=-1))


def aligned(draws: np.ndarray, family: str) -> np.ndarray:
    """Each column with the sign that puts it on one side of its principal axis."""
    columns = draws[..., None, :] if family == "sphere" else draws.mT
    axis = columns[0, -1]
    for _ in range(20):  # the power method
        axis = (np.einsum("cd...n,...n->cd...", columns, axis)[..., None] * columns).mean((0, 1))
        axis /= np.linalg.norm(axis, axis=-1, keepdims=True)
    axis *= np.sign(np.take_along_axis(axis, abs(axis).argmax(axis=-1, keepdims=True), -1))
    columns = columns * np.where((columns * axis).sum(axis=-1, keepdims=True) < 0, -1, 1)
    return columns[..., 0, :] if family == "sphere" else columns.mT


def uncut(angles: np.ndarray) -> np.ndarray:
    """The same angles, on a circle that is cut opposite their circular mean."""
    centre = mean_direction(angles, "circle").mean
    return centre + wrapped(angles - centre)


def circular_columns(angles: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The mean and its error, for `columns` that describe the uncut angles."""
    centre, resultant = mean_direction(angles, "circle")
    across = np.sin(angles - centre).std(axis=(0, 1))
    with np.errstate(all="ignore"):
        error = columns["mcse_mean"] / columns["sd"] * across / resultant
    return {"mean": centre, "mcse_mean": np.minimum(error, np.pi / np.sqrt(3))}


def unsigned(draws: np.ndarray, reordered: bool) -> np.ndarray:
    """What no change of the columns' signs, or of their order too, has any effect on."""
    return np.sort(abs(draws), axis=-1) if reordered else abs(draws)


def worse_columns(
    draws: np.ndarray, columns: dict[str, np.ndarray], walkers: int
) -> dict[str, np.ndarray]:
    """Random signs would make any chain look well mixed, so `draws` without them count too."""
    other = describe(draws.reshape(*draws.shape[:2], len(columns["mean"])), walkers)
    least = {key: np.fmin(columns[key], other[key]) for key in ("ess_bulk", "ess_tail")}
    return least | {"r_hat": np.fmax(columns["r_hat"], other["r_hat"])}


def sentence(name: str, direction: Direction, axial: bool) -> str:
    mean, resultant = direction
    low, high = resultant.min(), resultant.max()
    length = f"{low:.3f}" if resultant.size == 1 else f"{low:.3f} to {high:.3f}"
    shown = f"see fit.mean_direction({name!r})"
    if mean.size <= PRINTED_NUMBERS:
        shown = str((mean.round(3) + 0.0).tolist())
    return f"Mean {'axis' if axial else 'direction'} of {name}: {shown}; resultant length {length}."
