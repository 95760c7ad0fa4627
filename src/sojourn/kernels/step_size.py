"""Tuning the step size: the one thing that is learned inside a chunk, after every transition."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# The gain falls as the inverse root of 1 + iterations / SETTLING, so that the average converges.
SETTLING = 3.0


class StepRule(NamedTuple):
    """Robbins-Monro on the log step size. With no gain, the step size is frozen."""

    gain: Any = 0.0
    target: Any = 0.0
    smallest: Any = 0.0
    largest: Any = np.inf

    def update(self, step_size: Array, acceptance: Array, clock: Array) -> Array:
        gain = self.gain * lax.rsqrt(1 + clock / SETTLING)
        return jnp.clip(
            step_size * jnp.exp(gain * (acceptance - self.target)), self.smallest, self.largest
        )
