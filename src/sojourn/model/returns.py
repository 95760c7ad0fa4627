"""Checking what the user's functions return."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sojourn.support.errors import ModelError
from sojourn.support.text import listing, suggestion

Shapes = Mapping[str, tuple[int, ...]]


def outline(results: Any) -> Any:
    """The shapes and types of what a black box returned, as a trace would give them."""
    if isinstance(results, Mapping):
        return {name: outline(value) for name, value in results.items()}
    if results is None or (array := np.asarray(results)).dtype.kind not in "biuf":
        return results
    return jax.ShapeDtypeStruct(array.shape, float if array.dtype.kind == "f" else array.dtype)


def require_scalar(result: Any, role: str) -> None:
    if not isinstance(result, jax.ShapeDtypeStruct):
        what = "nothing" if result is None else f"a {type(result).__name__}"
        raise ModelError(f"{role} must return one number, but it returns {what}.")
    if result.shape != ():
        raise ModelError(
            f"{role} must return one number, but it returns an array of shape {result.shape}. "
            "Call .sum() on each term that is a vector, before adding the terms."
        )
    if result.dtype != np.float64 and not jnp.issubdtype(result.dtype, jnp.integer):
        raise ModelError(f"{role} must return a float64, but it returns {result.dtype}.")


def require_named_arrays(results: Any, role: str, params: Mapping[str, Any]) -> None:
    if role == "log_likelihood" and isinstance(results, jax.ShapeDtypeStruct):
        return
    if not isinstance(results, dict) or not all(
        isinstance(name, str) and isinstance(value, jax.ShapeDtypeStruct)
        for name, value in results.items()
    ):
        either = "an array or " if role == "log_likelihood" else ""
        raise ModelError(f"{role} must return {either}a dict of arrays by name.")
    if role == "derived" and (both := [name for name in results if name in params]):
        raise ModelError(f"derived returns {listing(both)}, which is a parameter. Rename it.")


def require_values(results: Any, role: str, shapes: Shapes, passed: list[str]) -> None:
    """Check a dict of new values. It may also hand back, unused, the others that were `passed`."""
    if not isinstance(results, dict):
        raise ModelError(f"{role} must return a dict with new values of {listing(list(shapes))}.")
    if unknown := [str(name) for name in results if name not in shapes and name not in passed]:
        raise ModelError(
            f"{role} returns {listing(unknown)}, which is not in its block. "
            + suggestion(unknown[0], shapes)
        )
    for name, shape in shapes.items():
        if name not in results:
            raise ModelError(
                f"{role} returns no value for {name}. Return one, or give {name} a block of its "
                "own in sj.Gibbs."
            )
        if (given := getattr(results[name], "shape", "no numbers")) != shape:
            raise ModelError(f"{role} returns {name} with shape {given}; it must be {shape}.")
