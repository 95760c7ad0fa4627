"""Counter-based random numbers: any draw is a hash of its seed, chain, iteration and use.

The hash is SplitMix64 (Steele, Lea and Flood, 2014). It is a few integer operations, so it costs
almost nothing to run or to compile inside a loop, unlike JAX's own generator on the CPU.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Key = Any
"""An unsigned 64-bit integer."""

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# The Taylor series of the sine, which on [-pi / 2, pi / 2] is exact to rounding at this length.
SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


@jax.jit
def fork(key: Key, index: Any) -> Key:
    """The key's child with the given index. Children are independent of one another."""
    bits = key + (lax.convert_element_type(index, np.uint64) + np.uint64(1)) * GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jax.jit
def uniform(key: Key, index: Any) -> Array:
    """The key's uniform number with the given index, strictly between 0 and 1."""
    return ((fork(key, index) >> np.uint64(12)).astype(np.int64) + 0.5) * 2.0**-52


@partial(jax.jit, static_argnums=1)
def normal(key: Key, size: int) -> Array:
    """Standard normals by Box and Muller's method, with a sine that compilers can vectorise."""
    index = 2 * lax.iota(np.int64, size)
    radius = jnp.sqrt(-2 * jnp.log(uniform(key, index)))
    angle = math.pi * (uniform(key, index + 1) - 0.5)
    square, series = angle * angle, jnp.asarray(SINE_SERIES[-1])
    for coefficient in reversed(SINE_SERIES[:-1]):
        series = series * square + coefficient
    return radius * angle * series


def whole_below(key: Key, index: Any, count: Any) -> Array:
    """The key's whole number with the given index, uniform from 0 to `count` - 1."""
    return (uniform(key, index) * count).astype(int)


def pick(key: Key, log_weights: Array) -> Array:
    """An index along the first axis, with chances in proportion to the weights, for each column."""
    weights = jnp.exp(log_weights - log_weights.max(axis=0))
    columns = jnp.arange(math.prod(weights.shape[1:])).reshape(weights.shape[1:])
    before = np.tri(len(weights), dtype=bool).reshape(weights.shape[:1] * 2 + (1,) * columns.ndim)
    running = jnp.where(before, weights, 0).sum(axis=1)  # a cumulative sum compiles to slower code
    return (running < uniform(key, columns) * running[-1]).sum(axis=0)


def gamma(key: Key, shape: Any) -> Array:
    """A gamma variate of scale one (Marsaglia and Tsang, 2000)."""
    # The method needs a shape of 1, and a power of a uniform number takes the extra 1 off again.
    excess = shape + 2 / 3

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        own = fork(key, 1 + state[0])
        noise = normal(fork(own, 0), 1)[0]
        cube = (1 + noise * lax.rsqrt(9 * excess)) ** 3
        bound = noise**2 / 2 + excess * (1 - cube + jnp.log(cube))
        return state[0] + 1, jnp.where(jnp.log(uniform(own, 1)) < bound, excess * cube, 0)

    value = lax.while_loop(lambda state: state[1] == 0, attempt, (jnp.array(0), jnp.zeros(())))[1]
    return value * uniform(key, 0) ** (1 / shape)
