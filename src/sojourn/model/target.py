"""A model bound to its data: the density over one unconstrained vector."""

import copy
from collections.abc import Callable, Container, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from sojourn.model import returns
from sojourn.model.black_box import Host, HostFunction
from sojourn.model.data import by_name
from sojourn.model.form import Form, known
from sojourn.model.layout import Block, Layout
from sojourn.model.model import Model
from sojourn.model.signatures import Leading, takes_everything
from sojourn.model.tracing import Bound, bind
from sojourn.support.errors import DataError, ModelError, OptionError
from sojourn.support.text import listing

EXTRAS = ("derived", "log_likelihood")


class Target:
    """Everything that a run needs of a model and its data, checked before any sampling."""

    def __init__(
        self,
        model: Model,
        data: Any,
        executor: Executor | None = None,
        geodesic: Callable[[list[str]], Container[str]] = lambda _: (),
    ) -> None:
        """`geodesic` picks the parameters whose kernel asks for the geodesic flow."""
        if not isinstance(model, Model):
            raise ModelError("The model must be an sj.Model(log_density, params).")
        if not jax.config.jax_enable_x64:
            raise ModelError("sojourn computes in float64: leave jax_enable_x64 on.")
        if executor is not None and (not model.black_box or model.vectorized):
            raise OptionError("executor is for a model with black_box=True that is not vectorized.")
        self.model, self.data, self.coords = model, by_name(data), model.coords
        if both := [name for name in model.params if name in self.data]:
            raise DataError(
                f"{listing(both)} is named in both params and the data. Rename it in one of them."
            )
        self.layout = Layout(model, self.data, geodesic(list(model.params)))
        self.host = Host(model.vectorized, executor) if model.black_box else None
        self.density = self._scalar(model.log_density, "log_density", Leading.NOTHING)
        self.form = known(Form(self.layout, self.density.trace))
        self.helpers: list[Bound] = []
        """The functions that the user gave to kernels."""
        self.extras: dict[str, Bound] = {}
        self.summed: Block | None = None
        """A parameter that has been summed out of the layout."""
        self.stored_form = self.bare_form = known(Form(self.layout))
        if self.host is None:
            self.bind_extras(np.zeros(0))

    @property
    def kernel_form(self) -> Form:
        return known(Form(self.layout, *(bound.trace for bound in (self.density, *self.helpers))))

    def bind_extras(self, values: np.ndarray) -> None:
        """The shapes that a black box returns are known only from a call, at the given values."""
        for role in EXTRAS:
            if not (function := getattr(self.model, role)):
                continue
            if self.host is None:
                bound = bind(function, role, self.layout, self.data)
            else:
                on_host = HostFunction(
                    function, role, Leading.NOTHING, self.layout, self.data, self.host
                )
                bound = on_host.like(on_host.call(values))
            returns.require_named_arrays(bound.trace.results, role, self.model.params)
            self.extras[role] = bound
        self.stored_form = known(
            Form(self.layout, *(extra.trace for extra in self.extras.values()))
        )

    def without_gradient(self, obstacle: str) -> "Target":
        target, trace = copy.copy(self), self.density.trace
        trace = replace(trace, key=(trace.key, obstacle), obstacle=obstacle)
        target.density, target.form = (
            replace(self.density, trace=trace),
            known(Form(self.layout, trace)),
        )
        return target

    def add_scalar(self, function: Callable[..., Any], role: str, leading: Leading) -> int:
        """Bind a kernel's function that returns a number, and give its place in `helpers`."""
        self.helpers.append(self._scalar(function, role, leading))
        return len(self.helpers) - 1

    def add_update(self, function: Callable[..., Any], role: str, blocks: Sequence[Block]) -> int:
        """The same for one that takes a key and returns new values for `blocks`."""
        shapes = {block.name: block.shape for block in blocks}
        passed = [*self.model.params, *self.data] if takes_everything(function) else []

        def check(results: Any) -> None:
            returns.require_values(results, role, shapes, passed)

        if self.host is None:
            bound = bind(function, role, self.layout, self.data, Leading.KEY)
            check(bound.trace.results)
            again = bind(function, role, self.layout, self.data, Leading.KEY)
            same = map(partial(np.array_equal, equal_nan=True), bound.arrays, again.arrays)
            if again.trace.key != bound.trace.key or not all(same):
                raise ModelError(
                    f"{role} gives other values each time it is read, but it is compiled once, "
                    "which would freeze them. Draw from its key, with jax.random."
                )
        else:
            on_host = HostFunction(function, role, Leading.KEY, self.layout, self.data, self.host)
            bound = on_host.like({name: np.zeros(shape) for name, shape in shapes.items()}, check)
        self.helpers.append(bound)
        return len(self.helpers) - 1

    def _scalar(self, function: Callable[..., Any], role: str, leading: Leading) -> Bound:
        if self.host is not None:
            on_host = HostFunction(function, role, leading, self.layout, self.data, self.host)
            return on_host.like(0.0, lambda result: returns.require_scalar(result, role))
        bound = bind(function, role, self.layout, self.data, leading)
        returns.require_scalar(bound.trace.results, role)
        return bound
