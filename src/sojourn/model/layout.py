"""How named parameters sit in one unconstrained vector."""

import math
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sojourn.model.constraints import bind_constraint
from sojourn.model.data import widen
from sojourn.model.model import Model
from sojourn.spaces.base import Shape, Size, Space
from sojourn.spaces.curved import Orthant
from sojourn.spaces.discrete import Integer
from sojourn.spaces.frames import Frames
from sojourn.spaces.implicit import Implicit
from sojourn.spaces.orthonormal import determinant
from sojourn.spaces.vectors import Simplex
from sojourn.support.errors import DataError, ModelError, OptionError
from sojourn.support.text import element, suggestion


class Block(NamedTuple):
    """One parameter, with its sizes resolved."""

    name: str
    space: Space
    shape: Shape
    free_shape: Shape
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def size(self) -> int:
        return math.prod(self.free_shape)

    @property
    def kind(self) -> Hashable:
        return type(self.space), self.space.settings(), self.shape

    def part(self, positions: Any) -> Any:
        """Its coordinates in their own shape, from positions along the last axis."""
        return positions[..., self.span].reshape(positions.shape[:-1] + self.free_shape)

    @property
    def dims(self) -> tuple[str | None, ...]:
        sizes = self.space.batch + self.space.event
        return tuple(size if isinstance(size, str) else None for size in sizes)


class Layout:
    """The parameters in the order of `params`, each flattened row-major."""

    def __init__(
        self, model: Model, data: Mapping[str, Any], geodesic: Container[str] = ()
    ) -> None:
        """`geodesic` names the parameters whose kernel asks for the geodesic flow."""
        self.blocks: list[Block] = []
        self.size = 0
        for name, space in model.params.items():
            shape = tuple(_resolve(size, name, model, data) for size in space.batch + space.event)
            if isinstance(space, Implicit):
                space = bind_constraint(space, name, model.params, data)
            elif isinstance(space, Simplex) and shape[-1] > 1:
                on_sphere = name in geodesic if space.geodesic is None else space.geodesic
                space = Orthant(space.event[0], shape=space.batch) if on_sphere else space
            self.blocks.append(Block(name, space, shape, space.free_shape(shape), self.size))
            self.size = self.blocks[-1].span.stop
        if self.size == 0:
            raise ModelError("The model has nothing to sample: its parameters are all empty.")
        self.stored = sum(math.prod(block.shape) for block in self.blocks)
        """The numbers in the parameters' values."""
        self.key = tuple((block.name, block.kind) for block in self.blocks)
        filled = [block for block in self.blocks if block.size]
        self.frames = [(b, b.space) for b in filled if isinstance(b.space, Frames)]
        self.implicit = [block for block in filled if isinstance(block.space, Implicit)]

    @cached_property
    def movable(self) -> np.ndarray:
        """The coordinates that can follow a gradient freely."""
        return ~self.discrete & ~self.mask(self.implicit)

    @cached_property
    def discrete(self) -> np.ndarray:
        """Which coordinates belong to a discrete space."""
        return self.mask(block for block in self.blocks if block.space.discrete)

    @cached_property
    def integer_ends(self) -> np.ndarray:
        """Each coordinate's lowest and highest value if it is an integer's; infinite if not."""
        ends = np.array([[-np.inf], [np.inf]]).repeat(self.size, axis=1)
        for block in self.blocks:
            if isinstance(space := block.space, Integer):
                ends[:, block.span] = [
                    np.broadcast_to(e, block.shape).ravel() for e in (space.low, space.high)
                ]
        return ends

    def mask(self, blocks: Iterable[Block]) -> np.ndarray:
        chosen = np.zeros(self.size, bool)
        for block in blocks:
            chosen[block.span] = True
        return chosen

    @property
    def stored_discrete(self) -> np.ndarray:
        """Which of the numbers in the parameters' values are discrete."""
        return np.repeat(
            [b.space.discrete for b in self.blocks], [math.prod(b.shape) for b in self.blocks]
        )

    def split(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Copies of the parameters' values, which lie in order along the last axis."""
        values, start = {}, 0
        for block in self.blocks:
            stop = start + math.prod(block.shape)
            column: np.ndarray = rows[..., start:stop].astype(block.space.dtype)
            values[block.name], start = column.reshape(rows.shape[:-1] + block.shape), stop
        return values

    def start(self, boxes: np.ndarray) -> np.ndarray:
        """Positions to start from, given rows of random numbers around zero."""
        if self.movable.all() and not self.frames:
            return boxes
        batch = boxes.shape[:-1]
        parts = [
            b.space.start(boxes[..., b.span].reshape(batch + b.free_shape)) for b in self.blocks
        ]
        return np.concatenate([part.reshape(*batch, -1) for part in parts], axis=-1)

    def reframed(
        self, positions: np.ndarray, change: Callable[[Frames, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Positions with `change` applied to the coordinates of each block of frames."""
        positions = positions.copy() if self.frames else positions
        for block, space in self.frames:
            own = positions[..., block.span]
            own[...] = change(space, block.part(positions)).reshape(own.shape)
        return positions

    def settle(self, positions: np.ndarray) -> np.ndarray:
        """Positions with the coordinates of frames moved onto the frames themselves."""
        return self.reframed(positions, lambda space, free: space.settle(free))

    def surplus(self, positions: Any) -> Any:
        """What the frames' own coordinates add to the log density of each position."""
        parts = (space.surplus(block.part(positions)) for block, space in self.frames)
        return sum(part.reshape(*positions.shape[:-1], -1).sum(axis=-1) for part in parts)

    def pull(self, position: Array) -> Array:
        """What a climb adds to the log density, so that it ends on the frames themselves."""
        return sum(
            (space.pull(block.part(position)) for block, space in self.frames), jnp.zeros(())
        )

    def components(self, positions: np.ndarray) -> np.ndarray:
        """For each position, whether each square frame that has either determinant is mirrored."""
        signs = [
            determinant(space.matrices(block.part(positions))).reshape(len(positions), -1) < 0
            for block, space in self.frames
            if space.is_split(block.free_shape)
        ]
        return np.hstack([np.zeros((len(positions), 0), bool), *signs])

    def relocate(self, position: Array, values: Mapping[str, Array]) -> Array:
        """`position` with some new values; not finite where one is outside its space."""
        parts = []
        for block in self.blocks:
            part = position[block.span]
            if block.name in values:
                value = jnp.asarray(values[block.name], float).reshape(block.shape)
                part = block.space.relocate(part.reshape(block.free_shape), value).ravel()
            parts.append(part)
        return jnp.concatenate(parts)

    def constrain(self, position: Array) -> tuple[dict[str, Array], Array | float]:
        """The parameters at `position`, and the log Jacobian determinant.

        Neighbours of one kind are transformed together, which keeps compilation short for
        models with hundreds of separate scalars.
        """
        runs = [list(run) for _, run in groupby(self.blocks, lambda block: block.kind)]
        pieces = lax.split(position, [run[-1].span.stop - run[0].start for run in runs])
        values: dict[str, Array] = {}
        total: Array | float = 0.0
        for run, piece in zip(runs, pieces, strict=True):
            batch = (len(run),) if len(run) > 1 else ()
            value, log_jacobian = run[0].space.constrain(piece.reshape(batch + run[0].free_shape))
            names = [block.name for block in run]
            values.update(zip(names, jnp.unstack(value) if batch else [value], strict=True))
            total += log_jacobian
        return values, total

    def unconstrain(self, values: Any, option: str) -> np.ndarray:
        """The position of the given parameters, with NaN for those that are left out."""
        if not isinstance(values, Mapping):
            raise OptionError(f"{option} must be a dict of values by parameter name.")
        blocks = {block.name: block for block in self.blocks}
        position = np.full(self.size, np.nan)
        for name, given in values.items():
            if name not in blocks:
                raise OptionError(
                    f"{option} names {name!r}, which is not a parameter. "
                    + suggestion(str(name), blocks)
                )
            block = blocks[name]
            try:
                value = np.broadcast_to(np.asarray(given, dtype=float), block.shape)
            except (TypeError, ValueError):
                raise OptionError(
                    f"{option}[{name!r}] must be numbers of shape {block.shape}; got {given!r}."
                ) from None
            with np.errstate(all="ignore"):
                free = block.space.unconstrain(value)
            if not np.isfinite(free).all():
                raise OptionError(
                    f"{option}[{name!r}] is outside its space: "
                    f"it must be {block.space.requirement}; got {given!r}."
                )
            position[block.span] = free.ravel()
        return position

    def names(self, chosen: np.ndarray, roughly: bool = False) -> list[str]:
        """The parameters that a mask over coordinates touches; single elements where it can.

        `roughly` lets a parameter's name stand for any more than a few of its elements.
        """
        names = []
        for block in self.blocks:
            hit = chosen[block.span]
            whole = hit.all() or block.space.event or not block.shape
            if hit.any() and (whole or (roughly and hit.sum() > 3)):
                names.append(block.name)
            elif hit.any():
                indices = np.argwhere(hit.reshape(*block.shape, -1).any(axis=-1))
                names += [element(block.name, index) for index in indices]
        return names


def _resolve(size: Size, parameter: str, model: Model, data: Mapping[str, Any]) -> int:
    if isinstance(size, int):
        return size
    labels = model.coords.get(size)
    if size not in data:
        if labels is None:
            raise DataError(
                f"The size {size!r} of {parameter} is in neither the data nor coords. "
                + suggestion(size, [*data, *model.coords])
            )
        return len(labels)
    value = widen(data[size])
    if isinstance(value, np.ndarray) and value.ndim and labels is not None:
        return len(labels)  # a column of group indices that shares its dimension's name
    if isinstance(value, np.ndarray) and value.shape == () and float(value).is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        shown = f"an array of shape {np.shape(value)}" if np.ndim(value) else repr(data[size])
        raise DataError(f"The size {size!r} of {parameter} must be a whole number; it is {shown}.")
    if labels is not None and len(labels) != value:
        raise DataError(f"{size} is {value} in the data, but coords gives it {len(labels)} labels.")
    return value
