"""Hamiltonian Monte Carlo (Duane, Kennedy, Pendleton and Roweth, 1987; Neal, 2011)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.base import Density, Geometry, Point
from sojourn.kernels import hamiltonian
from sojourn.kernels.base import Info, Method, choose
from sojourn.kernels.hamiltonian import Hamiltonian
from sojourn.kernels.randomness import Key, uniform
from sojourn.kernels.refinement import refine
from sojourn.support.options import require_whole


class Pace(NamedTuple):
    """How a trajectory is cut into steps."""

    duration: Any = 1e30
    """The mean time that a trajectory covers; by default, whatever `most_steps` reach."""
    spread: Any = 0.0
    """The time is uniform within this share of `duration`, which breaks resonances."""
    fewest_steps: Any = 1
    most_steps: Any = 1
    shrink: Any = 0.0
    """The step is shortened at random by up to this share."""
    rigid: Any = False
    """Whether steps keep their size, rather than shorten to end the trajectory on time."""

    def draw(self, key: Key, step_size: Array) -> tuple[Array, Array]:
        """The number of steps and their size. Neither depends on the state."""
        time = self.duration * (1 + self.spread * (2 * uniform(key, 1) - 1))
        steps = jnp.clip(jnp.ceil(time / step_size), self.fewest_steps, self.most_steps)
        fitted = jnp.minimum(time / steps, step_size * (1 - self.shrink * uniform(key, 2)))
        return steps.astype(int), jnp.where(self.rigid, step_size, fitted)


class Tuning(NamedTuple):
    geometry: Geometry
    step_size: Any
    max_halvings: Any
    pace: Pace


def transition(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    start = hamiltonian.launch(key, point, tuning.geometry)
    steps, step_size = tuning.pace.draw(key, tuning.step_size)
    end, reached, halvings, nan_at = refine(tuning, density, start, steps, step_size, start.energy)
    acceptance = hamiltonian.acceptance(end.energy, start.energy)
    accepted = reached & (uniform(key, 3) < acceptance)
    pace = tuning.pace
    stats = {
        **hamiltonian.faults(end, start.energy),
        "energy": jnp.where(accepted, end.energy, start.energy),
        "acceptance_rate": acceptance * (halvings == 0),
        "n_steps": end.steps,
        "halvings": halvings,
        "tree_depth": 64 - lax.clz(steps),  # of the smallest tree that holds as many steps
        "reached_max_treedepth": (steps == pace.most_steps) & (steps > pace.fewest_steps),
    }
    return choose(accepted, end.phase.point, point), Info(stats, nan_at)


METHOD = Method(transition, tuple(hamiltonian.STATS.items()), uses_gradient=True)


@dataclass(frozen=True, eq=False)
class HMC(Hamiltonian):
    """Hamiltonian Monte Carlo: follow the flow for a while, then accept or reject its end.

    What is `None` is tuned, and jittered against resonance. What is given is used as given.

    Args:
        step_size: The leapfrog step, in unconstrained coordinates.
        steps: Steps in a trajectory.
        metric: "auto", "identity", "diagonal", "low_rank", "dense", or a mass matrix.
        geodesic: Whether curved spaces and simplexes move by the exact geodesic flow, or by
            leapfrog in the space around them. By default, by what is faster for their size.
        target_accept: The mean acceptance that the step size is tuned to.
    """

    step_size: float | None = None
    steps: int | None = None
    metric: Any = "auto"
    geodesic: bool | None = None
    _: KW_ONLY
    target_accept: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("steps", self.steps)
