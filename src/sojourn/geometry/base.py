"""The interface between Hamiltonian kernels and the geometry that they move in."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from jax import Array

Density = Callable[[Array], tuple[Array, Array]]
"""Maps a position to the log density and its gradient."""


class Point(NamedTuple):
    """A position with what the density gives there. When the density changes, evaluate again."""

    position: Any
    log_density: Any
    gradient: Any


def evaluate(density: Density, position: Array) -> Point:
    return Point(position, *density(position))


class Phase(NamedTuple):
    """A point with a momentum."""

    point: Point
    momentum: Array
    """In coordinates of the geometry's choosing."""
    cache: Any
    """What the geometry has worked out at this point and needs again, such as a factorisation."""
    failed: Any = None
    """Whether the step that led here could not be solved or undone, if steps can fail so."""


class Geometry(Protocol):
    """A kinetic energy and an integrator for it. Implementations are pytrees of their tuning."""

    def lift(self, point: Point, noise: Array) -> Phase:
        """Attach the momentum that standard normal `noise`, shaped like the position, maps to."""

    def step(self, phase: Phase, step_size: Array, density: Density) -> Phase:
        """One volume-preserving step, which `-step_size` undoes.

        A step that cannot be completed returns a phase of infinite energy.
        """

    def energy(self, phase: Phase) -> Array:
        """The Hamiltonian, with any term that the metric's volume adds."""

    def heading(self, phase: Phase) -> Array:
        """The direction of travel, in coordinates where a dot product measures turning."""
