"""What HMC and NUTS share: their options, their tuning, and following the flow."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.base import Density, Geometry, Phase, Point
from sojourn.kernels.base import Kernel, Stat
from sojourn.kernels.randomness import Key, fork, normal
from sojourn.support.errors import OptionError
from sojourn.support.options import require_positive

METRIC_NAMES = ("auto", "identity", "diagonal", "low_rank", "dense")
# An energy error past this is a divergence. Such a state's weight, exp(-1000), is zero in float64.
DIVERGENCE = 1000.0

STATS = {
    "diverging": Stat(bool, "max"),
    "nan": Stat(bool, "max"),
    "wall": Stat(bool, "max"),
    "energy": Stat(float, "last"),
    "halvings": Stat(int, "max"),
    "tree_depth": Stat(int, "max"),
    "reached_max_treedepth": Stat(bool, "max"),
}
FAILURES = "projection_failures"
"""The further statistic of a geometry whose steps can fail."""


class Hamiltonian(Kernel):
    metric: Any
    geodesic: bool | None
    step_size: float | None
    target_accept: float | None

    def __post_init__(self) -> None:
        require_positive("step_size", self.step_size)
        require_positive("target_accept", self.target_accept)
        if self.target_accept is not None and self.target_accept >= 1:
            raise OptionError(f"target_accept must be below 1; got {self.target_accept}.")
        if self.geodesic not in (None, True, False):
            raise OptionError(f"geodesic must be True, False or None; got {self.geodesic!r}.")
        if isinstance(self.metric, str) and self.metric not in METRIC_NAMES:
            raise OptionError(
                f"metric must be a mass matrix or one of {METRIC_NAMES}; got {self.metric!r}."
            )


class Tuned(Protocol):
    """What the tuning of any Hamiltonian kernel has."""

    @property
    def geometry(self) -> Geometry: ...

    @property
    def max_halvings(self) -> Any:
        """The most times that the step may be halved within one leg."""


class Leg(NamedTuple):
    """Where a run of steps ended."""

    phase: Phase
    energy: Array
    steps: Array


def launch(key: Key, point: Point, geometry: Geometry) -> Leg:
    """A fresh momentum. It takes the key's child 0, and leaves the others to the kernel."""
    phase = geometry.lift(point, normal(fork(key, 0), point.position.size))
    return Leg(phase, geometry.energy(phase), jnp.zeros((), int))


def follow(
    geometry: Geometry,
    density: Density,
    leg: Leg,
    steps: Array,
    step_size: Array,
    origin: Array,
    tolerance: Array | float = np.inf,
) -> tuple[Leg, Array]:
    """Add `steps` steps, and say whether they were smooth.

    They are not, and stop at once, if the energy strays from `origin` to a divergence, or if its
    range over the leg passes `tolerance`.
    """
    stop = leg.steps + steps

    def step(state: tuple[Leg, Array, Array, Array]) -> tuple[Leg, Array, Array, Array]:
        leg, lowest, highest, _ = state
        phase = geometry.step(leg.phase, step_size, density)
        energy = geometry.energy(phase)
        lowest, highest = jnp.minimum(lowest, energy), jnp.maximum(highest, energy)
        smooth = sound(energy, origin) & (highest - lowest < tolerance)
        return Leg(phase, energy, leg.steps + 1), lowest, highest, smooth

    first = leg, leg.energy, leg.energy, jnp.array(True)
    leg, _, _, smooth = lax.while_loop(lambda s: (s[0].steps < stop) & s[3], step, first)
    return leg, smooth


def sound(energy: Array, origin: Array) -> Array:
    return (energy - origin < DIVERGENCE) & (energy > -jnp.inf)


def acceptance(energy: Array, origin: Array) -> Array:
    return jnp.where(sound(energy, origin), jnp.exp(jnp.minimum(origin - energy, 0)), 0)


def faults(end: Leg, origin: Array) -> dict[str, Array]:
    """Why the trajectory broke off, if it did. A density of zero is a wall, which is legal."""
    wall = end.phase.point.log_density == -jnp.inf
    nan = ~wall & ~(end.energy > -jnp.inf)
    found = {"diverging": ~wall & ~nan & ~sound(end.energy, origin), "nan": nan, "wall": wall}
    if (failed := end.phase.failed) is None:
        return found
    return {name: fault & ~failed for name, fault in found.items()} | {FAILURES: failed}
