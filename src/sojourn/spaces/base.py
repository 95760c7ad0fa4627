"""What every space provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from jax import Array

from sojourn.support.errors import ModelError

Size = int | str
ShapeLike = Size | Sequence[Size]
Shape = tuple[int, ...]

# Values typed to a few decimals, or computed in single precision, still count as on the space.
MEMBERSHIP_TOLERANCE = 1e-6
START_RADIUS = 2.0
"""Starts are uniform within this distance of zero, in each unconstrained coordinate."""


class Space(ABC):
    """A set with its natural measure, reached smoothly from unconstrained coordinates.

    A value has shape `batch + event`. A size is a number, or a name that is resolved when the
    model meets its data, so the methods receive or read off concrete shapes.
    """

    requirement: str
    """What a member looks like, to complete the sentence "it must be ..."."""
    dtype: type = np.float64

    def __init__(self, shape: ShapeLike = (), event: ShapeLike = ()) -> None:
        self.batch = _sizes(shape)
        self.event = _sizes(event)

    @property
    def discrete(self) -> bool:
        return self.dtype is np.int64

    def free_shape(self, shape: Shape) -> Shape:
        """The shape of the unconstrained coordinates of a value of this shape."""
        return shape

    @abstractmethod
    def constrain(self, free: Array) -> tuple[Array, Array | float]:
        """The value at `free`, and the log Jacobian determinant summed over all leading axes."""

    @abstractmethod
    def unconstrain(self, value: Any) -> Any:
        """The inverse of `constrain`, for a float array of NumPy's or of JAX's.

        It is not finite where `value` is outside the space.
        """

    def relocate(self, free: Array, value: Array) -> Array:
        """The coordinates of a new value, keeping whatever part of `free` no value depends on."""
        return self.unconstrain(value)

    def scatter(self, value: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Coordinates of `value`, with whatever part no value depends on drawn from its law."""
        return self.unconstrain(value)

    def start(self, box: np.ndarray) -> np.ndarray:
        """Coordinates to start from, given random numbers around zero. Any batch axes lead."""
        return box

    def settings(self) -> tuple[Hashable, ...]:
        """Whatever, beyond shape, tells this space from another of its class."""
        return ()

    def __repr__(self) -> str:
        arguments = [repr(item) for item in (*self.event[:1], *self.settings())]
        if self.batch:
            arguments.append(f"shape={self.batch}")
        return f"{type(self).__name__}({', '.join(arguments)})"


def _sizes(shape: ShapeLike) -> tuple[Size, ...]:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    for size in sizes:
        whole = isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 0
        if not whole and not isinstance(size, str):
            raise ModelError(f"A size must be a whole number or a name; got {size!r}.")
    return tuple(size if isinstance(size, str) else int(size) for size in sizes)  # type: ignore[arg-type]
