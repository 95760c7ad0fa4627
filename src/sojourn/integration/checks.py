"""Checks of the user's functions and of what they return, with messages that give the fix."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.support.errors import ModelError


def describe(point: Any) -> str:
    """A point with all its digits, so that it can be pasted into a call."""
    return np.array2string(
        np.asarray(point),
        separator=", ",
        threshold=50,
        max_line_width=sys.maxsize,
        formatter={"float_kind": lambda value: repr(float(value))},
    )


def checked(result: Any, count: int, name: str) -> np.ndarray:
    """What a function returned for `count` points, as an array of real numbers."""
    try:
        values = np.asarray(result)
    except ValueError:
        values = np.asarray(None)
    if values.dtype.kind == "c":
        raise ModelError(
            f"{name} returned complex numbers. Return the two parts as columns: "
            "np.stack([z.real, z.imag], axis=1)."
        )
    if values.dtype.kind not in "fiub":
        raise ModelError(f"{name} must return an array of numbers; got {type(result).__name__}.")
    if values.shape[:1] != (count,) or not values.size:
        raise ModelError(
            f"{name} was given {count:,} points, one in each row, and must return as many rows; "
            f"it returned shape {values.shape}. Write x[:, 0] for a coordinate, sum with axis=1, "
            "join components with np.stack([...], axis=1), and give a constant as "
            "np.full(len(x), c)."
        )
    if np.ma.is_masked(result):
        return np.ma.filled(result.astype(float), np.nan)
    return values


def require_function(function: Callable[..., Any], name: str) -> None:
    if not callable(function):
        raise ModelError(f"{name} must be a function; got {type(function).__name__}.")
    try:
        inspect.signature(function).bind(None)
    except ValueError:  # some compiled functions have no signature
        pass
    except TypeError:
        raise ModelError(
            f"{name} must take one array, with a point in each row: write x[:, 0] and x[:, 1] for "
            "the coordinates, and bind other arguments with a lambda."
        ) from None
