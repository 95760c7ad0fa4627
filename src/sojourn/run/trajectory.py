"""One Hamiltonian path, for plots and checks."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from sojourn.geometry.base import Phase, evaluate
from sojourn.geometry.euclidean import Euclidean
from sojourn.geometry.metric import Metric
from sojourn.kernels.hamiltonian import Hamiltonian
from sojourn.kernels.hmc import HMC
from sojourn.kernels.nuts import MAX_DEPTH
from sojourn.model.form import Form
from sojourn.model.layout import Layout
from sojourn.model.model import Model
from sojourn.model.target import Target
from sojourn.support.errors import OptionError
from sojourn.support.text import listing
from sojourn.warmup.compose import Plan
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

    Args:
        model: The log density and its spaces.
        start: A dict of values by parameter, or one vector of unconstrained coordinates.
        momentum: The same, always in unconstrained coordinates.
        kernel: Gives the step size, the number of steps and a mass matrix. Without them, the step
            is a safe one, the path ends when it turns back, and the mass is the identity.
        data: As for `sample`.

    Returns:
        Positions in the form of `start`, momenta in the form of `momentum`, and the energies.
    """
    kernel, target = kernel or HMC(), Target(model, data)
    if not isinstance(kernel, Hamiltonian):
        raise OptionError(f"A trajectory is for sj.HMC(...) or sj.NUTS(...); got {kernel!r}.")
    Plan(kernel, target, 1)  # refuses a model that has no gradient
    layout, arrays = target.layout, [target.density.arrays]
    metric = fixed_metric(kernel.metric, layout.size) or Metric.diagonal(np.ones(layout.size))
    geometry = Euclidean(metric.factor(metric_capacity(kernel.metric, layout.size)), 0.0)
    lift, step = _programs(target.form)
    position = _vector(
        layout, layout.unconstrain(start, "start") if _named(start) else start, "start"
    )
    noise = metric.whiten_gradients(_vector(layout, momentum, "momentum"))
    path = [lift(arrays, geometry, position, noise)]
    first, energy = path[0]
    if not np.isfinite(energy):
        raise OptionError("The log density is not finite at start.")

    sizes = 0.5 ** np.arange(MOST_HALVINGS)
    safe = (h for h in sizes if abs(step(arrays, geometry, first, h)[1] - energy) < ENERGY_ERROR)
    step_size, steps = kernel.step_size or next(safe, sizes[-1]), getattr(kernel, "steps", None)
    for _ in range(steps or 2**MAX_DEPTH - 1):
        path.append(step(arrays, geometry, path[-1][0], float(step_size)))
        end = path[-1][0]
        if not steps and not metric.whiten(end.point.position - position) @ end.momentum > 0:
            break

    positions: Any = np.array([phase.point.position for phase, _ in path])
    momenta: Any = metric.unwhiten_gradients(np.array([phase.momentum for phase, _ in path]))
    if _named(start):
        values = jax.vmap(lambda position: layout.constrain(position)[0])(positions)
        positions = {block.name: np.asarray(values[block.name]) for block in layout.blocks}
    if _named(momentum):
        momenta = {
            b.name: momenta[:, b.span].reshape(len(path), *b.free_shape) for b in layout.blocks
        }
    return Trajectory(positions, momenta, np.array([energy for _, energy in path]))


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
    def lift(
        arrays: Any, geometry: Euclidean, position: Array, noise: Array
    ) -> tuple[Phase, Array]:
        phase = geometry.lift(evaluate(form.density(arrays), position), noise)
        return phase, geometry.energy(phase)

    def step(arrays: Any, geometry: Euclidean, phase: Phase, size: Array) -> tuple[Phase, Array]:
        phase = geometry.step(phase, size, form.density(arrays))
        return phase, geometry.energy(phase)

    return jax.jit(lift), jax.jit(step)
