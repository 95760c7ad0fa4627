"""RATTLE (Andersen, 1983), with the reverse check of Lelièvre, Rousset and Stoltz (2019)."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sojourn.geometry.curved import Patch
from sojourn.spaces import implicit

RETURNED = 100.0
"""The way back must end within this many times Newton's own tolerance of where the step began."""


class State(NamedTuple):
    """Of each member."""

    point: Array
    normals: Array
    """The constraint's Jacobian, in the coordinates where the mass is one."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rattle:
    root: Any
    """For each member, A with A A' the inverse mass matrix; or its diagonal."""
    patch: Patch = field(metadata={"static": True})

    def enter(self, position: Array) -> State:
        return self._each(self._state, self._rows(position))

    def position(self, state: State) -> Array:
        return state.point.ravel()

    def tangent(self, state: State, vector: Array) -> Array:
        return jax.vmap(implicit.tangent)(state.normals, self._rows(vector)).ravel()

    def outward(self, momentum: Array) -> Array:
        return momentum

    def force(self, state: State, gradient: Array) -> tuple[Array, Array]:
        forces, levels = self._each(self._force, state, self._rows(gradient))
        return forces.ravel(), levels.sum()

    def drift(self, state: State, momentum: Array, time: Array) -> tuple[State, Array, Array]:
        state, momenta, sound = self._each(
            partial(self._drift, time=time), state, self._rows(momentum)
        )
        return state, momenta.ravel(), ~sound.all()

    def _each(self, function: Any, *arguments: Any) -> Any:
        """A lone member goes without `vmap`, under which a loop's every turn is masked."""
        if len(self.root) > 1:
            return jax.vmap(function)(self.root, *arguments)
        result = function(*jax.tree.map(lambda array: array[0], (self.root, *arguments)))
        return jax.tree.map(lambda array: array[None], result)

    def _rows(self, vector: Array) -> Array:
        return vector.reshape(len(self.root), -1)

    def _state(self, root: Array, point: Array) -> State:
        return State(point, _whitened(root, self.patch.space.normals(point)))

    def _force(self, root: Array, state: State, gradient: Array) -> tuple[Array, Array]:
        def stretch(point: Array) -> Array:
            """The flow keeps area as the mass matrix measures it, which is not the surface's."""
            normals = self.patch.space.normals(point)
            return implicit.log_volume(normals) - implicit.log_volume(_whitened(root, normals))

        level, slope = jax.value_and_grad(stretch)(state.point)
        return implicit.tangent(state.normals, _whitened(root, gradient + slope)), level

    def _drift(
        self, root: Array, state: State, momentum: Array, time: Array
    ) -> tuple[State, Array, Array]:
        unit = abs(time) * (root if root.ndim == 1 else jnp.linalg.norm(root, axis=1))

        def land(state: State, momentum: Array, time: Array) -> tuple[Array, Array]:
            aim = state.point + time * _whitened(root.T, momentum)
            return self.patch.space.project(aim, _whitened(root.T, state.normals), unit)

        point, arrived = land(state, momentum, time)
        new = self._state(root, point)
        # The projection moved along the old normals, so the whole move is known from its size.
        directions = _whitened(root.T, state.normals)
        missed = point - state.point - time * _whitened(root.T, momentum)
        pushes = implicit.solve(directions @ directions.T, directions @ missed)
        momentum = implicit.tangent(new.normals, momentum + pushes @ state.normals / time)
        back, returned = land(new, momentum, -time)
        slack = implicit.CONVERGED * unit + implicit.ROUNDING * abs(back)
        return (
            new,
            momentum,
            arrived & returned & (abs(back - state.point) <= RETURNED * slack).all(),
        )


def _whitened(root: Array, rows: Array) -> Array:
    return rows * root if root.ndim == 1 else rows @ root
