"""One Hamiltonian path, for plots and checks."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.geometry.base import Geometry, Phase, evaluate
from sojourn.geometry.curved import Curved
from sojourn.geometry.euclidean import Euclidean
from sojourn.geometry.metric import Metric
from sojourn.kernels.hamiltonian import Hamiltonian
from sojourn.kernels.hmc import HMC
from sojourn.kernels.nuts import MAX_DEPTH
from sojourn.model.form import Form
from sojourn.model.layout import Block, Layout
from sojourn.model.model import Model
from sojourn.model.target import Target
from sojourn.spaces.curved import Circle
from sojourn.support.errors import OptionError
from sojourn.support.text import listing
from sojourn.warmup.compose import Plan
from sojourn.warmup.curved.learner import CurvedLearner
from sojourn.warmup.curved.patches import geodesic_names, patches
from sojourn.warmup.options import fixed_metric, metric_capacity

# A step that is not given is halved from 1 until it changes the energy by less than this.
ENERGY_ERROR, MOST_HALVINGS = 0.01, 60


class Trajectory(NamedTuple):
    """Each has a leading axis over the start and the steps after it."""

    positions: Any
    momenta: Any
    energies: np.ndarray


def trajectory(
    model: Model, start: Any, momentum: Any, kernel: Hamiltonian | None = None, data: Any = None
) -> Trajectory:
    """Follow the leapfrog from one point, with no randomness and no warm-up.

    Curved spaces take the geodesic flow unless the kernel has `geodesic=False`. On an implicit
    surface the path ends at a step that fails, whose energy is infinite.

    Args:
        model: The log density and its spaces.
        start: A dict of values by parameter, or one vector of unconstrained coordinates.
        momentum: The same, always in unconstrained coordinates. On a curved space it is a vector
            of the space around it, whose tangent part is used; for an angle, one number.
        kernel: Gives the step size, the number of steps and a mass matrix. Without them, the step
            is a safe one, the path ends when it turns back, and the mass is the identity.
        data: As for `sample`.

    Returns:
        Positions in the form of `start`, momenta in the form of `momentum`, and the energies.
    """
    kernel = kernel or HMC()
    target = Target(model, data, geodesic=partial(geodesic_names, kernel))
    if not isinstance(kernel, Hamiltonian):
        raise OptionError(f"A trajectory is for sj.HMC(...) or sj.NUTS(...); got {kernel!r}.")
    Plan(kernel, target, 1)  # refuses a model that has no gradient
    layout, arrays = target.layout, [target.density.arrays]
    geometry, mass = geometry_of(kernel, layout)
    lift, step = _programs(target.form)
    position = _vector(
        layout, layout.unconstrain(start, "start") if _named(start) else start, "start"
    )
    _require_on_surfaces(layout, position)
    given = _with_angles_in_the_plane(layout, momentum, position) if _named(momentum) else momentum
    noise = mass.whiten_gradients(_vector(layout, given, "momentum"))
    path = [lift(arrays, geometry, position, noise)]
    first, energy = path[0]
    outward = geometry.outward if isinstance(geometry, Curved) else jnp.asarray
    momenta: Any = [np.asarray(outward(first.momentum))]
    if not np.isfinite(energy):
        raise OptionError("The log density is not finite at start.")

    sizes = 0.5 ** np.arange(MOST_HALVINGS)
    safe = (h for h in sizes if abs(step(arrays, geometry, first, h)[1] - energy) < ENERGY_ERROR)
    step_size, steps = kernel.step_size or next(safe, sizes[-1]), getattr(kernel, "steps", None)
    for _ in range(steps or 2**MAX_DEPTH - 1):
        path.append(step(arrays, geometry, path[-1][0], float(step_size)))
        end = path[-1][0]
        momenta.append(np.asarray(outward(end.momentum)))
        if end.failed or (
            not steps and not mass.whiten(end.point.position - position) @ momenta[-1] > 0
        ):
            break

    positions: Any = np.array([phase.point.position for phase, _ in path])
    momenta = mass.unwhiten_gradients(np.array(momenta))
    energies = np.array([energy for _, energy in path])
    if kernel.geodesic is not False:  # the flow leaves this constant
        energies += sum(s.uniform_level(b.part(position)).sum() for b, s in layout.frames)
    if _named(momentum):
        momenta = {b.name: _named_momenta(b, momenta, positions) for b in layout.blocks}
    if _named(start):
        values = jax.vmap(lambda position: layout.constrain(position)[0])(positions)
        positions = {block.name: np.asarray(values[block.name]) for block in layout.blocks}
    return Trajectory(positions, momenta, energies)


def geometry_of(kernel: Hamiltonian, layout: Layout) -> tuple[Geometry, Metric]:
    """With the metric whose units its momenta are in."""
    option = "identity" if isinstance(kernel.metric, str) else kernel.metric
    metric, blocks = fixed_metric(option, layout.size), [b for b in layout.blocks if b.size]
    assert metric is not None
    if curved := list(patches(replace(kernel, metric=option), blocks)):  # type: ignore[type-var]
        learner = CurvedLearner(option, np.ones(layout.size), 0, curved, False)
        return learner.geometry(0.0), metric
    return Euclidean(metric.factor(metric_capacity(option, layout.size)), 0.0), metric


def _require_on_surfaces(layout: Layout, position: np.ndarray) -> None:
    layout.unconstrain({block.name: block.part(position) for block in layout.implicit}, "start")


def _turning(block: Block, positions: np.ndarray) -> np.ndarray:
    """The direction in the plane in which each angle grows."""
    return block.part(positions)[..., ::-1] * [-1, 1]


def _with_angles_in_the_plane(layout: Layout, momentum: Any, position: np.ndarray) -> Any:
    return dict(momentum) | {
        b.name: np.asarray(momentum[b.name], float)[..., None] * _turning(b, position)
        for b in layout.blocks
        if isinstance(b.space, Circle) and b.name in momentum
    }


def _named_momenta(block: Block, momenta: np.ndarray, positions: np.ndarray) -> np.ndarray:
    if isinstance(block.space, Circle):
        return (block.part(momenta) * _turning(block, positions)).sum(axis=-1)
    return block.part(momenta)


def _named(value: Any) -> bool:
    return isinstance(value, Mapping)


def _vector(layout: Layout, value: Any, option: str) -> np.ndarray:
    if _named(value):
        value = [
            np.ravel(value.get(block.name, np.full(block.free_shape, np.nan)))
            for block in layout.blocks
        ]
        value = np.concatenate(value)
    vector = np.asarray(value, dtype=float).ravel()
    if len(vector) != layout.size:
        raise OptionError(f"{option} has {len(vector)} coordinates, and the model {layout.size}.")
    if (missing := ~np.isfinite(vector)).any():
        raise OptionError(f"{option} needs a finite value for {listing(layout.names(missing))}.")
    return vector


@lru_cache(maxsize=32)
def _programs(form: Form) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def lift(arrays: Any, geometry: Geometry, position: Array, noise: Array) -> tuple[Phase, Array]:
        phase = geometry.lift(evaluate(form.density(arrays), position), noise)
        return phase, geometry.energy(phase)

    def step(arrays: Any, geometry: Geometry, phase: Phase, size: Array) -> tuple[Phase, Array]:
        phase = geometry.step(phase, size, form.density(arrays))
        return phase, geometry.energy(phase)

    return jax.jit(lift), jax.jit(step)
