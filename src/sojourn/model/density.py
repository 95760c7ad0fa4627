"""The log density as a kernel sees it: over its own coordinates, with the others held fixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.model.layout import Layout

Spans = tuple[tuple[int, int], ...]
"""Stretches of a position, in order, each as its start and its stop."""

# Central differences step by this share of a coordinate, or of `SMALL` if that is larger.
DIFFERENCE, SMALL = 1e-6, 0.01


@dataclass(frozen=True)
class Density:
    layout: Layout
    of_whole: Callable[[Array], Array]
    """The log density at a position of the whole model."""
    helpers: Sequence[Callable[..., Any]] = ()
    """The functions that the user gave to kernels, with their data bound."""
    on_host: bool = False
    differentiated: Callable[[Array], tuple[Array, Array]] | None = None
    """The value and gradient of `of_whole`, where a trace of them is at hand."""
    stated: Callable[[Array], Array] | None = None
    """The model's own density, if `of_whole` is a tempered or reweighted one."""
    spans: Spans | None = None
    """The kernel's own coordinates, if they are not all."""
    rest: Any = None
    """A position of the whole model, which gives the others."""

    def whole(self, own: Array) -> Array:
        return own if self.spans is None else put(self.rest, self.spans, own)

    def own(self, whole: Array) -> Array:
        return whole if self.spans is None else take(whole, self.spans)

    def on_spaces(self, function: Callable[..., Array], position: Array) -> Array:
        return unconstrained(function, self.layout, position, self.on_host)

    def level(self, own: Array) -> Array:
        return self.of_whole(self.whole(own))

    def __call__(self, own: Array) -> tuple[Array, Array]:
        """The log density with its gradient."""
        return (self.differentiated or jax.value_and_grad(self.level))(own)

    def levels(self, position_for: Callable[[Any], Array], items: Any) -> Array:
        """At one position for each of `items`. A black box gets them as one batch."""

        def level(item: Any) -> Array:
            return self.level(position_for(item))

        return jax.vmap(level)(items) if self.on_host else lax.map(level, items)

    def differenced(self, own: Array) -> tuple[Array, Array]:
        """The log density with a rough gradient, to guide warm-up where there is no true one."""
        smooth = np.flatnonzero(~self.layout.discrete)
        if not len(smooth):
            return self.level(own), jnp.zeros_like(own)
        step = DIFFERENCE * jnp.maximum(jnp.abs(own), SMALL)
        places, signs = np.r_[0, smooth, smooth], np.repeat([0.0, 1, -1], [1, *[len(smooth)] * 2])
        levels = self.levels(lambda at: own.at[at[0]].add(at[1] * step[at[0]]), (places, signs))
        up, down = levels[1:].reshape(2, -1)
        slopes = jnp.where(jnp.isfinite(up - down), (up - down) / (2 * step[smooth]), 0)
        return levels[0], jnp.zeros_like(own).at[smooth].set(slopes)

    def given(self, position: Array, spans: Spans) -> "Density":
        """The density of some coordinates, with the rest as they are in `position`."""
        if spans == ((0, self.layout.size),):
            return self
        return replace(self, spans=spans, rest=position, differentiated=None)

    def changed(self, of_whole: Callable[[Array], Array]) -> "Density":
        stated = self.stated or self.of_whole
        return replace(self, of_whole=of_whole, stated=stated, differentiated=None)


def unconstrained(
    function: Callable[..., Array], layout: Layout, position: Array, on_host: bool
) -> Array:
    """A log density on the declared spaces, as one of their unconstrained coordinates."""
    values, log_jacobian = layout.constrain(position)
    # A black box is not called outside its space, on an edge that it has been rounded to, nor at a
    # position that is not finite.
    if on_host:
        edges = [
            b.space.unconstrain(1.0 * values[b.name]).sum()
            for b in layout.blocks
            if not b.space.discrete
        ]
        on_edge = jnp.isfinite(position[0]) & ~jnp.isfinite(sum(edges))
        log_jacobian = jnp.where(on_edge, -jnp.inf, log_jacobian)
    marker = [log_jacobian + 0 * position[:1]] if on_host else []
    level = jnp.asarray(function(values, *marker) + log_jacobian, float)
    return (
        jnp.where(log_jacobian == -jnp.inf, -jnp.inf, level)
        if on_host or layout.discrete.any() or layout.frames
        else level
    )


def extent(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def take(position: Any, spans: Spans) -> Any:
    parts = [position[..., start:stop] for start, stop in spans]
    return parts[0] if len(parts) == 1 else position.__array_namespace__().concatenate(parts, -1)


def put(position: Array, spans: Spans, own: Array) -> Array:
    parts, done, used = [], 0, 0
    for start, stop in spans:
        parts += [position[done:start], own[used : used + stop - start]]
        done, used = stop, used + stop - start
    return jnp.concatenate([part for part in (*parts, position[done:]) if part.size])


def spans_of(chosen: np.ndarray) -> Spans:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return tuple(zip(edges[::2], edges[1::2], strict=True))
