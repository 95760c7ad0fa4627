"""A fitted stand-in for the density, with a component for each mode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.geometry.metric import Metric


class Mixture(NamedTuple):
    """Each component is a Student t over the `smooth` coordinates, times a table of chances for
    each of the `tabled` ones, which are integers of few values. Any others are left out."""

    smooth: Any
    centres: Any
    metrics: Metric
    """Stacked, as all that follows is, with a leading axis over the components."""
    log_weights: Any
    log_constants: Any
    """The logs of the t's normalising factors."""
    freedom: Any
    """The degrees of freedom, which all share."""
    tabled: Any
    lows: Any
    tables: Any
    """Log chances, by component, value and coordinate."""

    def whitened(self, position: Array) -> Any:
        """For each component, the smooth coordinates in its own units."""
        return jax.vmap(Metric.whiten)(self.metrics, position[self.smooth] - self.centres)

    def smooth_levels(self, position: Array) -> Array:
        """The log of each component's weight times its t."""
        squares = (self.whitened(position) ** 2).sum(axis=1)
        power = (self.freedom + len(self.smooth)) / 2
        return self.log_weights + self.log_constants - power * jnp.log1p(squares / self.freedom)

    def levels(self, position: Array) -> Array:
        """The log of each component's weight times its whole density."""
        hit = (
            np.arange(self.tables.shape[1])[:, None] == jnp.round(position[self.tabled]) - self.lows
        )
        return self.smooth_levels(position) + jnp.where(hit, self.tables, 0).sum(axis=(1, 2))

    def placed(self, position: Array, component: Any, whitened: Array, ranks: Array) -> Array:
        """`position` moved to the given place in a component's own units."""
        metric = jax.tree.map(lambda stack: stack[component], self.metrics)
        position = position.at[self.smooth].set(self.centres[component] + metric.unwhiten(whitened))
        within = position[self.tabled] - jnp.round(position[self.tabled])
        return position.at[self.tabled].set(self.lows + ranks + within)
