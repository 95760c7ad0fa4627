"""Proposing every element of an integer array at once, from a term of the density for each.

If the elements are independent given all else, as a mixture's labels are, the proposal is always
accepted, and a sweep costs a few evaluations however long the array is. If not, it is still exact.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from sojourn.kernels.randomness import Key, pick, uniform

Terms = Callable[[Array], tuple[Array, Array]]
FLOOR = -700.0
"""Every value keeps this log chance of being proposed, so that a chain can leave any state."""


def from_table(
    key: Key, position: Array, terms: Terms, low: Array, count: Array, values: int
) -> tuple[Array, Array]:
    """An independent proposal: each element's terms at each value, with all elements there."""
    ranks = jnp.arange(values)
    table = lax.map(lambda rank: terms(low + jnp.minimum(rank, count - 1))[1], ranks)
    highest = jnp.where(table < jnp.inf, table, -jnp.inf).max(axis=0)
    # A value that gives NaN is proposed often, so that it comes to light.
    table = jnp.maximum(jnp.where(table - highest <= 0, table - highest, 0), FLOOR)
    table = jnp.where(ranks[:, None] < count, table, -jnp.inf)
    old, new = jnp.round(position) - low, pick(key, table)
    correction = jnp.where(ranks[:, None] == old, table, 0) - jnp.where(
        ranks[:, None] == new, table, 0
    )
    return position + (new - old), correction.sum()


def by_element(key: Key, position: Array, terms: Terms, tried: Array) -> tuple[Array, Array]:
    """Each element takes its symmetric step, or not, by its own terms.

    The way back tries the old values where the step was taken, and the same values elsewhere.
    """

    def log_chances(here: Array, there: Array) -> Array:
        before, after = lax.map(terms, jnp.stack([here, there]))[1]
        return jnp.where(after < before, after - before, 0)  # a NaN is taken, and so comes to light

    def log_chance_of(taken: Array, chances: Array) -> Array:
        return jnp.where(taken, chances, jnp.log(-jnp.expm1(chances))).sum()

    forth = log_chances(position, tried)
    taken = jnp.log(uniform(key, jnp.arange(position.size))) < forth
    candidate = jnp.where(taken, tried, position)
    back = log_chances(candidate, jnp.where(taken, position, tried))
    return candidate, log_chance_of(taken, back) - log_chance_of(taken, forth)
