"""A function of one position, compiled to map over any number of them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.model.compiling import native
from sojourn.model.form import Form

# Buffers hold about this many numbers, so that they stay in the cache.
BUFFER_NUMBERS = 2**16
FEWEST_ROWS, MOST_ROWS = 4, 512


def rows_for(width: int) -> int:
    return min(max(BUFFER_NUMBERS // width, FEWEST_ROWS), MOST_ROWS)


class RowProgram:
    """With `batched`, a black box gets the rows in batches, and skips those that are padding."""

    def __init__(
        self,
        function: Callable[[Any, Array], Array],
        width: int,
        form: Form,
        most: int = MOST_ROWS,
        batched: bool = True,
    ) -> None:
        self.capacity = min(rows_for(max(width, form.layout.size)), most)

        def apply(arrays: Any, positions: Array, count: Array) -> Array:
            def write(row: Array, rows: Array) -> Array:
                record = function(arrays, lax.dynamic_index_in_dim(positions, row, keepdims=False))
                return lax.dynamic_update_index_in_dim(rows, record, row, 0)

            if batched and form.on_host:
                return jax.vmap(function, (None, 0))(arrays, positions)
            return lax.fori_loop(0, count, write, jnp.zeros((self.capacity, width)))

        self._apply = native(apply, form.operations)

    def __call__(self, arrays: Any, positions: np.ndarray) -> np.ndarray:
        parts = []
        for start in range(0, max(len(positions), 1), self.capacity):
            part = positions[start : start + self.capacity]
            padded = np.empty((self.capacity, positions.shape[1]))
            padded[: len(part)], padded[len(part) :, 0] = part, np.nan
            parts.append(np.asarray(self._apply(arrays, padded, len(part)))[: len(part)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
