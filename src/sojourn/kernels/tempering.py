"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet, 2022).

Rung k has the density reference^(1 - b) target^b, for powers b from 0 to 1. Even and odd pairs of
neighbours try to swap by turns, so a replica keeps its direction along the ladder until refused.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

from sojourn.geometry.base import Point
from sojourn.geometry.mixture import Mixture
from sojourn.kernels import jumps
from sojourn.kernels.base import Info, Kernel, Move, Stat, merged, pytree, shared_stats, static
from sojourn.kernels.gibbs import require_kernel
from sojourn.kernels.hastings import require_function
from sojourn.kernels.randomness import Key, fork, gamma, normal, pick, uniform
from sojourn.model.density import Density
from sojourn.model.layout import Layout
from sojourn.spaces.discrete import Permutation
from sojourn.support.options import require_whole

# Which end of the ladder a replica was at last, if it has been at the reference.
UNSEEN, RISING, FALLING = range(3)


@pytree
class FittedReference:
    """A mixture, and uniform over permutations. It is drawn from directly."""

    mixture: Mixture
    uniform_frames: bool = static(default=False)
    """Whether frames are uniform, and so left out of the mixture."""
    tether: Any = None
    """The centre and the precision of a normal factor on the coordinates of implicit surfaces.
    With one, it can be neither drawn from nor normalised, so the kernel moves under it."""

    @property
    def drawn(self) -> bool:
        return self.tether is None

    normalised = drawn

    def level(self, position: Array, density: Density) -> Array:
        return self.log_density(position, density.layout)

    def log_density(self, position: Array, layout: Layout) -> Array:
        orders = (b.shape for b in layout.blocks if isinstance(b.space, Permutation))
        log_orders = sum(math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1) for shape in orders)
        level = logsumexp(self.mixture.levels(position)) - log_orders
        for block, space in layout.frames if self.uniform_frames else ():
            level += space.uniform_level(block.part(position)).sum()
        if self.tether is not None:
            level -= self.tether[1] @ (position - self.tether[0]) ** 2 / 2
        return level

    def draw(self, key: Key, layout: Layout) -> Array:
        mixture, size = self.mixture, layout.size
        variance = mixture.freedom / 2 / gamma(fork(key, 0), mixture.freedom / 2)
        whitened = jnp.sqrt(variance) * normal(fork(key, 1), len(mixture.smooth))
        shares = uniform(fork(key, 2), jnp.arange(size))
        component = pick(fork(key, 4), mixture.log_weights)
        ranks = pick(fork(key, 3), mixture.tables[component])
        position = mixture.placed(shares - 0.5, component, whitened, ranks)
        for block in layout.blocks:
            if isinstance(block.space, Permutation):
                order = jnp.argsort(shares[block.span].reshape(block.shape))
                position = position.at[block.span].set(order.ravel())
        for number, (block, space) in enumerate(layout.frames if self.uniform_frames else ()):
            shape = space.noise_shape(block.free_shape)
            noise = normal(fork(key, 5 + number), math.prod(shape)).reshape(shape)
            position = position.at[block.span].set(space.draw(noise, block.free_shape).ravel())
        return position


@pytree
class GivenReference:
    """The user's density on the declared spaces. The kernel moves under it."""

    helper: int = static()
    drawn: ClassVar[bool] = False
    normalised: ClassVar[bool] = True

    def level(self, position: Array, density: Density) -> Array:
        return density.on_spaces(density.helpers[self.helper], position)


class _Rung(NamedTuple):
    key: Key
    move: Move
    power: Array
    position: Array
    memory: Array


@pytree
class Ladder(Move):
    """The point is the replica at the target. The memory is the other replicas, each rung's own
    memory, and each replica's direction. The record is each rung's row, and then each replica's
    log ratio of target to reference."""

    powers: Any
    local: Move
    """Stacked, with a leading axis over the rungs."""
    reference: FittedReference | GivenReference
    jumps: jumps.Tuning | None

    @property
    def kept(self) -> int:  # type: ignore[override]
        return len(self.powers)

    @property
    def stats(self) -> dict[str, Stat]:
        return shared_stats([self.local]) | {"round_trips": Stat(int, "sum")}

    def record_size(self, size: int) -> int:
        return len(self.powers) * (self.local.row_size(size) + 1)

    def memory_size(self, size: int) -> int:
        return len(self.powers) * (size + self.local.memory_size(size) + 1) - size

    def __call__(
        self, key: Key, point: Point, memory: Array, density: Density, clock: Array
    ) -> tuple[Point, Array, Info]:
        rungs, size = len(self.powers), point.position.size
        others, memories, ways = jnp.split(memory, [(rungs - 1) * size, len(memory) - rungs])
        positions = jnp.append(others, point.position).reshape(rungs, size)
        keys = fork(fork(key, 0), jnp.arange(rungs))
        each = _Rung(keys, self.local, self.powers, positions, memories.reshape(rungs, -1))
        bottom = self._bottom(jax.tree.map(lambda a: a[0], each), density, clock)
        higher = jax.tree.map(lambda a: a[1:], each)
        *rest, infos = lax.map(lambda rung: self._rung(rung, density, clock), higher)
        positions, memories, rows, ratios, levels = (
            jnp.concatenate([one[None], many]) for one, many in zip(bottom, rest, strict=True)
        )

        sources = self._swaps(fork(key, 1), ratios, clock)
        positions, ways = positions[sources], ways[sources]
        trips = ways[0] == FALLING
        ways = ways.at[0].set(RISING).at[-1].set(jnp.where(ways[-1] == UNSEEN, UNSEEN, FALLING))
        point = Point(positions[-1], levels[sources[-1]], point.gradient)

        # Only the target's own faults count: a hot rung goes where the target has no mass.
        reports = [jax.tree.map(lambda a: a[-1], infos)]
        reports[0].stats["n_steps"] = infos.stats["n_steps"].sum() + rungs
        if self.jumps is not None:
            point, jumped = jumps.between(fork(key, 2), point, self.jumps, density)
            reports.append(jumped)
        stats, nan_at, _ = merged(reports, shared_stats([self.local]))
        info = Info(dict(stats, round_trips=trips), nan_at, jnp.append(rows, ratios))
        return point, jnp.concatenate([positions[:-1].ravel(), memories.ravel(), ways]), info

    def _rung(self, rung: _Rung, density: Density, clock: Array) -> tuple[Any, ...]:
        """Its new position, memory and row, the log ratio and the target there, and its info."""
        key, move, power, position, memory = rung

        def tempered(position: Array) -> Array:
            base = jnp.where(power < 1, (1 - power) * self.reference.level(position, density), 0)
            return base + power * density.of_whole(position)

        heated = density.changed(tempered)
        point, memory, info = move(key, move.point(heated, position), memory, heated, clock)
        base = self.reference.level(point.position, density)
        level = jnp.where(
            power < 1, (point.log_density - (1 - power) * base) / power, point.log_density
        )
        row = move.row(point, info)
        return point.position, memory, row, level - base, level, Info(info.stats, info.nan_at, None)

    def _bottom(self, rung: _Rung, density: Density, clock: Array) -> tuple[Array, ...]:
        key, move, _, position, memory = rung
        if isinstance(self.reference, FittedReference) and self.reference.drawn:
            position, row = (
                self.reference.draw(key, density.layout),
                jnp.zeros(move.row_size(len(position))),
            )
        else:
            alone = density.changed(lambda position: self.reference.level(position, density))
            point, memory, info = move(key, move.point(alone, position), memory, alone, clock)
            position, row = point.position, move.row(point, info)
        level = density.of_whole(position)
        level = jnp.where(level < jnp.inf, level, -jnp.inf)
        return position, memory, row, level - self.reference.level(position, density), level

    def _swaps(self, key: Key, ratios: Array, clock: Array) -> Array:
        """The rung that each rung takes its replica from."""
        pairs = np.arange(len(ratios) - 1)
        log_chances = -jnp.diff(self.powers) * jnp.diff(ratios)
        swapped = (pairs % 2 == clock % 2) & (jnp.log(uniform(key, pairs)) < log_chances)
        return jnp.arange(len(ratios)) + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0))


@dataclass(frozen=True, eq=False)
class Tempered(Kernel):
    """Parallel tempering around a kernel, for separated modes. It also estimates the evidence.

    Args:
        kernel: What moves each replica; by default, the default for the model.
        reference: The normalised log density of a proper distribution on the declared spaces, such
            as the prior. It takes parameters and data by name, and must be positive wherever the
            model's density is. By default a broad one is fitted.
        rungs: The number of temperatures. By default it is tuned, as their spacing always is.
    """

    kernel: Kernel | None = None
    reference: Callable[..., Any] | None = None
    _: KW_ONLY
    rungs: int | None = None

    def __post_init__(self) -> None:
        require_kernel("Tempered's kernel", self.kernel)
        require_whole("rungs", self.rungs, least=2)
        if self.reference is not None:
            require_function("reference", self.reference)
