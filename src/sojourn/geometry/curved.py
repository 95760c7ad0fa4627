"""Flat coordinates beside curved ones: kicks along the manifold, and a drift that stays on it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from sojourn.geometry.base import Density, Phase, Point, evaluate
from sojourn.geometry.euclidean import Euclidean
from sojourn.model.density import Spans, take
from sojourn.spaces.base import Shape


@dataclass(frozen=True)
class Patch:
    """The coordinates of one curved parameter, among those that a kernel moves."""

    space: Any = field(compare=False)
    kind: Hashable
    start: int
    free_shape: Shape
    optional: bool = field(default=False, compare=False)
    """Whether warm-up may give up the geodesic flow on it."""

    def __deepcopy__(self, _: Any) -> "Patch":
        return self  # a copy of its kind would not find its compiled programs again

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.free_shape))


class Flow(Protocol):
    """Motion on one patch. Vectors are flat, and momenta are in units where the mass is one."""

    @property
    def patch(self) -> Patch: ...

    def enter(self, position: Array) -> Any:
        """The state that the other methods take."""

    def position(self, state: Any) -> Array: ...

    def tangent(self, state: Any, vector: Array) -> Array:
        """The momentum along the manifold, in an order of the flow's own choosing."""

    def outward(self, momentum: Array) -> Array:
        """A momentum in the order of the coordinates."""

    def force(self, state: Any, gradient: Array) -> tuple[Array, Any]:
        """The force along the manifold, and what the metric's volume adds to the log density."""

    def drift(self, state: Any, momentum: Array, time: Array) -> tuple[Any, Array, Any]:
        """The new state and momentum, and whether it failed; None if it never can."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curved:
    """The splitting of Byrne and Girolami (2013), with `flat` on the coordinates in `spans`.

    A phase's cache holds the force, the flows' states, and their addition to the log density.
    """

    flat: Euclidean
    flows: tuple[Flow, ...]
    spans: Spans = field(metadata={"static": True})
    can_fail: bool = field(metadata={"static": True})

    def lift(self, point: Point, noise: Array) -> Phase:
        states = [flow.enter(point.position[flow.patch.span]) for flow in self.flows]
        pairs = zip(self.flows, states, strict=True)
        curved = [flow.tangent(state, noise[flow.patch.span]) for flow, state in pairs]
        momentum = self._joined(self._flat(noise), curved)
        failed = jnp.array(False) if self.can_fail else None
        return Phase(point, momentum, self._cache(point, states), failed)

    def step(self, phase: Phase, step_size: Array, density: Density) -> Phase:
        kick, drift = self.flat.coefficients(step_size)
        force, states, _ = phase.cache
        momentum = phase.momentum + kick * force
        pairs = zip(self.flows, states, strict=True)
        drifted = [flow.drift(state, momentum[flow.patch.span], drift) for flow, state in pairs]
        states, momenta, failures = map(list, zip(*drifted, strict=True))
        flat = self._flat(momentum)
        moved = self._flat(phase.point.position) + drift * self.flat.factor.times(flat)
        curved = [flow.position(state) for flow, state in zip(self.flows, states, strict=True)]
        point = evaluate(density, self._joined(moved, curved))
        cache, known = self._cache(point, states), [one for one in failures if one is not None]
        failed = jnp.stack(known).any() if self.can_fail else None
        return Phase(point, self._joined(flat, momenta) + kick * cache[0], cache, failed)

    def energy(self, phase: Phase) -> Array:
        energy = self.flat.energy(phase) - phase.cache[2]
        return energy if phase.failed is None else jnp.where(phase.failed, jnp.inf, energy)

    def heading(self, phase: Phase) -> Array:
        """Summed, these give the chord of the path, so a turn shows within half a great circle."""
        return phase.momentum

    def outward(self, momentum: Array) -> Array:
        """A phase's momentum in the order of the coordinates."""
        curved = [flow.outward(momentum[flow.patch.span]) for flow in self.flows]
        return self._joined(self._flat(momentum), curved)

    def _cache(self, point: Point, states: Sequence[Any]) -> tuple[Array, Sequence[Any], Array]:
        pairs = zip(self.flows, states, strict=True)
        forces, levels = zip(
            *(flow.force(state, point.gradient[flow.patch.span]) for flow, state in pairs),
            strict=True,
        )
        flat = self.flat.factor.transposed_times(self._flat(point.gradient))
        return self._joined(flat, forces), states, sum(levels, jnp.zeros(()))

    def _flat(self, vector: Array) -> Array:
        return take(vector, self.spans) if self.spans else vector[:0]

    def _joined(self, flat: Array, curved: Sequence[Array]) -> Array:
        parts = {flow.patch.start: part for flow, part in zip(self.flows, curved, strict=True)}
        for start, stop in self.spans:
            parts[start], flat = flat[: stop - start], flat[stop - start :]
        return jnp.concatenate([parts[start] for start in sorted(parts)])
