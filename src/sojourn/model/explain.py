"""Saying why a user's function could not be traced, and how to fix it."""

import linecache
import os
import sysconfig
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jax import errors

from sojourn.support.errors import ModelError
from sojourn.support.text import listing

NEEDS_VALUES = (
    errors.ConcretizationTypeError,
    errors.TracerArrayConversionError,
    errors.TracerIntegerConversionError,
    errors.NonConcreteBooleanIndexError,
)

# The first kind that matches is the most specific.
FIXES = {
    errors.TracerBoolConversionError: (
        "branches on a parameter, with if, while, and, or, min or max. "
        "Write jnp.where(condition, a, b), jnp.minimum or jnp.maximum instead"
    ),
    errors.TracerArrayConversionError: (
        "calls NumPy or SciPy on a parameter, and they cannot be differentiated. "
        "Use jax.numpy and jax.scipy instead, such as jnp.exp for np.exp, and "
        "jnp.asarray(table)[k] to index a NumPy array by a parameter"
    ),
    errors.NonConcreteBooleanIndexError: (
        "selects elements by a condition on a parameter. Write jnp.where(condition, x, 0) instead"
    ),
    errors.TracerIntegerConversionError: (
        "uses a parameter as a Python index or count. Index JAX arrays, and loop with jax.lax.scan"
    ),
    errors.ConcretizationTypeError: (
        "turns a parameter into a Python number, with float, int or the math module. "
        "Use jax.numpy instead, such as jnp.log for math.log"
    ),
}
LIBRARIES = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    str(Path(errors.__file__).parents[1]) + os.sep,
    str(Path(__file__).parents[1]) + os.sep,
)


def explain(error: Exception, role: str, data: Mapping[str, Any]) -> ModelError:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    place = where((frame.filename, frame.lineno or 0) for frame in frames)
    for kind, fix in FIXES.items():
        if isinstance(error, kind):
            return ModelError(f"{role} {fix}. Or leave it as it is, with black_box=True.{place}")
    texts = [
        name
        for name, value in data.items()
        if isinstance(value, str | np.ndarray) and np.asarray(value).dtype.kind in "OU"
    ]
    hint = f"\nIn the data, {listing(texts)} holds text, not numbers." if texts else ""
    return ModelError(f"{role} raised {type(error).__name__}: {error}{place}{hint}")


def where(frames: Iterable[tuple[str, int]]) -> str:
    """The user's own line, from a stack of (file, line) that has the innermost frame first."""
    for file, line in frames:
        if not file.startswith(LIBRARIES):
            return f"\n  at {file}, line {line}: {linecache.getline(file, line).strip()}".rstrip(
                ": "
            )
    return ""
