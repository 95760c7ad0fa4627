"""What a model computes, apart from its data: the part that compiled programs are built from."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
from jax import Array

from sojourn.model.black_box import HostTrace
from sojourn.model.density import Density, unconstrained
from sojourn.model.layout import Layout


class Form:
    """Traces over a layout, without their arrays. Equal forms share one compiled program."""

    def __init__(self, layout: Layout, *traces: Any) -> None:
        self.layout = layout
        self.traces = traces
        self.on_host = any(isinstance(trace, HostTrace) for trace in traces)
        self.key: Hashable = layout.key, *(trace.key for trace in traces)
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self.key == other.key

    @cached_property
    def operations(self) -> float:
        """In one gradient: the pass forward, about as much again backward, and the transforms."""
        return 2 * sum(trace.operations for trace in self.traces) + 20 * self.layout.size

    def density(self, arrays: Sequence[Sequence[Array]]) -> Density:
        """The first trace as a log density over unconstrained coordinates, the rest as helpers."""
        first = known(Form(self.layout, self.traces[0]))
        level, differentiated = _levels(first)
        helpers = [partial(f, own) for f, own in zip(self.traces[1:], arrays[1:], strict=True)]
        return Density(
            self.layout,
            partial(level, arrays[0]),
            helpers,
            self.on_host,
            partial(differentiated, arrays[0]),
        )

    def quantities(self, arrays: Sequence[Sequence[Array]], position: Array) -> list[Any]:
        """The parameters at `position`, followed by the result of each trace."""
        values, _ = self.layout.constrain(position)
        marker = [0 * position[:1]] if self.on_host else []  # NaN for a row of padding
        pairs = zip(self.traces, arrays, strict=True)
        return [values, *(trace(own, values, *marker) for trace, own in pairs)]


@lru_cache(maxsize=64)
def known(form: Form) -> Form:
    """The first form that was equal to this one, so that later comparisons are by identity."""
    return form


@lru_cache(maxsize=32)
def _levels(form: Form) -> tuple[Callable[..., Array], Callable[..., tuple[Array, Array]]]:
    def log_density(arrays: Sequence[Array], position: Array) -> Array:
        return unconstrained(partial(form.traces[0], arrays), form.layout, position, form.on_host)

    return jax.jit(log_density), jax.jit(jax.value_and_grad(log_density, argnums=1))
