"""The model as the user states it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.spaces.base import Space
from sojourn.support.errors import ModelError


class Model:
    """A log density, and the space that each of its parameters lives in.

    Every function receives, by name, the parameters and data that its signature asks for.

    Args:
        log_density: Returns one number: the log density on the declared spaces, up to a
            constant. It is written with `jax.numpy`, and needs no Jacobian.
        params: The space of each parameter, by name.
        derived: Returns a dict of further quantities to store with each draw.
        log_likelihood: Returns the pointwise log likelihood, or a dict of such arrays, for LOO.
        coords: Labels along each named dimension. Their number gives the dimension's size.
        black_box: The functions are ordinary Python or NumPy, which JAX cannot trace.
        vectorized: A black box's `log_density` takes each parameter with a leading axis over
            many points, and returns a number for each.
    """

    def __init__(
        self,
        log_density: Callable[..., Any],
        params: Mapping[str, Space],
        *,
        derived: Callable[..., Mapping[str, Any]] | None = None,
        log_likelihood: Callable[..., Any] | None = None,
        coords: Mapping[str, Iterable[Any]] | None = None,
        black_box: bool = False,
        vectorized: bool = False,
    ) -> None:
        if vectorized and not black_box:
            raise ModelError("vectorized is for black_box=True. JAX vectorises a function itself.")
        if not callable(log_density):
            raise ModelError("Model takes the log density first, as a function, and then params.")
        for role, function in ("derived", derived), ("log_likelihood", log_likelihood):
            if function is not None and not callable(function):
                raise ModelError(f"{role} must be a function; got {type(function).__name__}.")
        if not isinstance(params, Mapping) or not params:
            raise ModelError("params must be a dict of spaces, such as {'mu': sj.Real()}.")
        for name, space in params.items():
            if not isinstance(name, str):
                raise ModelError(f"The name of a parameter must be a string; got {name!r}.")
            if not isinstance(space, Space):
                raise ModelError(
                    f"The space of {name} must be an instance such as sj.Real() or sj.Positive(3), "
                    f"with its brackets; got {space!r}."
                )
        self.log_density = log_density
        self.params = dict(params)
        self.black_box, self.vectorized = bool(black_box), bool(vectorized)
        self.derived = derived
        self.log_likelihood = log_likelihood
        self.coords = {name: _labels(name, labels) for name, labels in (coords or {}).items()}

    def __repr__(self) -> str:
        return f"Model({getattr(self.log_density, '__name__', 'log_density')}, {self.params})"


def _labels(name: str, labels: Iterable[Any]) -> np.ndarray:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise ModelError(f"coords[{name!r}] must be a list of labels; got {labels!r}.")
    array = np.array(labels if hasattr(labels, "__array__") else list(labels))
    if array.ndim != 1:
        raise ModelError(f"coords[{name!r}] must be a flat list of labels.")
    if array.dtype == object:
        array = np.array([str(label) for label in array])
    if len(np.unique(array)) != len(array):
        raise ModelError(f"coords[{name!r}] repeats a label: give each label once.")
    return array
