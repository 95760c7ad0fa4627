"""Kernels that the user writes: a proposal, or an exact draw from a conditional law."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.geometry.base import Point
from sojourn.kernels.base import Info, Kernel, Method, Stat, choose
from sojourn.kernels.metropolis import acceptance, metropolis_hastings
from sojourn.kernels.randomness import Key, fork, uniform
from sojourn.model.density import Density
from sojourn.support.errors import OptionError


@dataclass(frozen=True)
class UserUpdate:
    """Calls one of the density's helpers for new values of some parameters."""

    helper: int
    names: tuple[str, ...]
    nudges: bool = False
    """Whether a value that has been rounded onto the edge of its space is put back inside."""

    def __call__(self, key: Key, whole: Array, density: Density) -> Array:
        """The new position of the whole model; not finite if it is outside the space."""
        values, _ = density.layout.constrain(whole)
        results = density.helpers[self.helper](values, lax.bitcast_convert_type(key, np.uint32))
        moved = density.layout.relocate(whole, {name: results[name] for name in self.names})
        if self.nudges:
            inside = {name: _nudged(results[name], values[name]) for name in self.names}
            moved = jnp.where(
                jnp.isfinite(moved).all(), moved, density.layout.relocate(whole, inside)
            )
        return jnp.where(jnp.isfinite(moved).all(), moved, jnp.nan)


def _nudged(value: Array, towards: Array) -> Array:
    return value + jnp.sign(towards - value) * jnp.maximum(1e-15 * abs(value), 1e-300)


@dataclass(frozen=True)
class Hastings:
    update: UserUpdate
    log_proposal: int | None
    """Its place among the density's helpers."""

    def __call__(self, key: Key, point: Point, _: None, density: Density) -> tuple[Point, Info]:
        def propose(key: Key, position: Array, _: Array) -> tuple[Array, Array]:
            whole = density.whole(position)
            moved = self.update(key, whole, density)
            (old, old_jacobian), (new, new_jacobian) = map(density.layout.constrain, (whole, moved))
            # The proposal is on the declared spaces, so the coordinates' Jacobians must go.
            correction = jnp.asarray(old_jacobian - new_jacobian)
            if self.log_proposal is not None:
                log_q = density.helpers[self.log_proposal]
                marker = [0 * moved[:1]] if density.on_host else []
                correction += log_q(new, *old.values(), *marker) - log_q(
                    old, *new.values(), *marker
                )
            return density.own(moved), correction

        return metropolis_hastings(key, point, 1, density, propose)

    @property
    def method(self) -> Method:
        return Method(self)


@dataclass(frozen=True)
class ExactDraw:
    update: UserUpdate

    def __call__(self, key: Key, point: Point, _: None, density: Density) -> tuple[Point, Info]:
        whole = density.whole(point.position)
        moved = self.update(fork(key, 0), whole, density)
        level, log_ratio, evaluations = density.of_whole(moved), jnp.zeros(()), 1
        stated = level
        if density.stated is not None:
            # The user draws from the model's own conditional, so here that is only a proposal.
            stated, evaluations = density.stated(moved), 3
            log_ratio = (level - stated) - (point.log_density - density.stated(whole))
        chance = acceptance(level, log_ratio)
        new = Point(density.own(moved), level, point.gradient)
        impossible = ~(jnp.isfinite(stated) & jnp.isfinite(moved[0]))
        stats = {"acceptance_rate": chance, "n_steps": evaluations, "impossible": impossible}
        nowhere = jnp.full_like(point.position, jnp.nan)
        return choose(uniform(key, 1) < chance, new, point), Info(stats, nowhere)  # type: ignore[arg-type]

    @property
    def method(self) -> Method:
        return Method(self, (("impossible", Stat(bool, "max")),))


@dataclass(frozen=True, eq=False)
class MetropolisHastings(Kernel):
    """Metropolis-Hastings with your proposal, on the declared spaces.

    Args:
        propose: `propose(key, **current)` returns a dict of new values. `key` is a JAX key, or a
            NumPy `Generator` for a black box. A value outside its space is rejected.
        log_proposal: `log_proposal(new, old)` takes two dicts, and gives log q(new | old).
            `None` means that the proposal is symmetric.
    """

    propose: Callable[..., Mapping[str, Any]]
    log_proposal: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require_function("propose", self.propose)
        if self.log_proposal is not None:
            require_function("log_proposal", self.log_proposal)


@dataclass(frozen=True, eq=False)
class Conditional(Kernel):
    """An exact draw of a `Gibbs` block, given all else.

    Args:
        draw: `draw(key, **rest)` returns a dict of new values. `key` is a JAX key, or a NumPy
            `Generator` for a black box.
    """

    draw: Callable[..., Mapping[str, Any]]

    def __post_init__(self) -> None:
        require_function("draw", self.draw)


def require_function(name: str, value: Any) -> None:
    if not callable(value):
        raise OptionError(f"{name} must be a function; got {value!r}.")
