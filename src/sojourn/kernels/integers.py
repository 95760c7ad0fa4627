"""Moves for integers: one element at a time, all at once where they are independent, and swaps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.kernels import together
from sojourn.kernels.base import Info, Method, merged
from sojourn.kernels.metropolis import broken, metropolis_hastings
from sojourn.kernels.randomness import Key, fork, pick, uniform, whole_below
from sojourn.model.density import Density
from sojourn.model.terms import element_terms

# Of the steps, these shares have the tuned length and any length up to the reach. The rest go
# anywhere in the range, where that is finite.
TUNED, FAR = 0.6, 0.15
LARGEST_TRANSFER = 100.0


class Tuning(NamedTuple):
    low: Any
    high: Any
    scale: Any
    reach: Any
    step_size: Any
    sites: Any
    """Updates of single elements."""
    swaps: Any
    together: Any
    """Proposals of all elements at once."""

    @property
    def values(self) -> Any:
        """Each element's number of them; infinite if an end is open."""
        return self.high - self.low + 1


def steps(key: Key, values: Array, tuning: Tuning, index: Any) -> Array:
    """A symmetric step for the elements at `index`."""
    keys = fork(key, index)
    kind, share, count = uniform(keys, 0), uniform(keys, 1), tuning.values[index]
    tuned = -tuning.step_size * tuning.scale[index] * jnp.log(share)
    length = jnp.ceil(jnp.where(kind < TUNED, tuned, tuning.reach[index] ** share - 1))
    anywhere = tuning.low[index] + jnp.floor(share * count) - jnp.round(values)
    step = jnp.where(uniform(keys, 2) < 0.5, -length, length)
    return jnp.where((kind > TUNED + FAR) & (count < jnp.inf), anywhere, step)


def step_sites(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    size = point.position.size
    first = whole_below(key, 0, size)

    def propose(key: Key, position: Array, number: Array) -> tuple[Array, float]:
        site = (first + number) % size
        return position.at[site].add(steps(key, position[site], tuning, site)), 0.0

    return metropolis_hastings(fork(key, 1), point, tuning.sites, density, propose)


def enumerate_sites(
    key: Key, point: Point, tuning: Tuning, density: Density, values: int
) -> tuple[Point, Info]:
    """Draw elements in turn from their exact conditional laws, over at most `values` values."""
    size, offsets = point.position.size, np.arange(values)
    first = whole_below(key, 0, size)

    def update(number: Array, state: tuple[Point, Array]) -> tuple[Point, Array]:
        (position, level, gradient), nan_at = state
        site = (first + number) % size
        rank, count = jnp.round(position[site]) - tuning.low[site], tuning.values[site]
        options = position[site] + jnp.where(
            offsets < count, (rank + offsets) % count - rank, jnp.nan
        )
        others = density.levels(lambda option: position.at[site].set(option), options[1:])
        faults = broken(options[1:, None], others)
        faulty = position.at[site].set(options[1 + faults.argmax()])
        levels = jnp.append(level, jnp.where(others < jnp.inf, others, -jnp.inf))
        chosen = pick(fork(key, 1 + number), levels)
        point = Point(position.at[site].set(options[chosen]), levels[chosen], gradient)
        return point, jnp.where(faults.any(), faulty, nan_at)

    sites = jnp.asarray(tuning.sites).astype(int)
    point, nan_at = lax.fori_loop(0, sites, update, (point, jnp.full(size, jnp.nan)))
    return point, Info({"acceptance_rate": jnp.ones(()), "n_steps": sites * (values - 1)}, nan_at)


def swap(key: Key, position: Array, _: Array) -> tuple[Array, float]:
    """Exchange two elements, which trades one of two rival predictors for the other; or move an
    amount from one to the other, which keeps a fixed total."""
    i, j = whole_below(key, 0, position.size), whole_below(key, 1, position.size)
    moved = jnp.ceil(LARGEST_TRANSFER ** (uniform(key, 2) ** 3) - 0.5)
    amount = jnp.where(
        uniform(key, 3) < 0.5, jnp.round(position[j]) - jnp.round(position[i]), moved
    )
    return position.at[i].add(amount).at[j].add(-amount), 0.0


@dataclass(frozen=True)
class Integers:
    """The record is the acceptance rate of the proposals of all elements at once."""

    values: int | None
    """The most values that any element has, if they are few enough to enumerate."""
    shape: tuple[int, ...] | None
    """The array's shape, if its elements may be proposed all at once."""

    def __call__(
        self, key: Key, point: Point, tuning: Tuning, density: Density
    ) -> tuple[Point, Info]:
        if self.values:
            point, info = enumerate_sites(fork(key, 0), point, tuning, density, self.values)
        else:
            point, info = step_sites(fork(key, 0), point, tuning, density)
        infos, record = [info], jnp.zeros(1)
        if point.position.size > 1:
            point, swapped = metropolis_hastings(fork(key, 1), point, tuning.swaps, density, swap)
            infos.append(swapped)
        if self.shape is not None:
            point, joint = self._together(fork(key, 2), point, tuning, density)
            infos, record = [*infos, joint], joint.stats["acceptance_rate"][None]
        stats, nan_at, _ = merged(infos)
        return point, Info(
            dict(stats, acceptance_rate=info.stats["acceptance_rate"]), nan_at, record
        )

    def _together(
        self, key: Key, point: Point, tuning: Tuning, density: Density
    ) -> tuple[Point, Info]:
        assert self.shape is not None
        terms = element_terms(density.level, self.shape)

        def propose(key: Key, position: Array, _: Array) -> tuple[Array, Array]:
            if self.values:
                return together.from_table(
                    key, position, terms, tuning.low, tuning.values, self.values
                )
            every = jnp.arange(position.size)
            tried = position + steps(fork(key, 0), position, tuning, every)
            inside = (jnp.round(tried) >= tuning.low) & (jnp.round(tried) <= tuning.high)
            return together.by_element(
                fork(key, 1), position, terms, jnp.where(inside, tried, position)
            )

        point, info = metropolis_hastings(key, point, tuning.together, density, propose)
        info.stats["n_steps"] *= 1 + (self.values or 4)
        return point, info

    @property
    def method(self) -> Method:
        return Method(self, record_size=1)
