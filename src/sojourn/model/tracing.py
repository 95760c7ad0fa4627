"""Tracing one of the user's functions, with the parameters and data that it asks for."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr

from sojourn.model import jaxprs
from sojourn.model.data import is_numeric, widen
from sojourn.model.explain import NEEDS_VALUES, explain
from sojourn.model.fingerprint import fingerprint
from sojourn.model.layout import Layout
from sojourn.model.signatures import Leading, wanted_names
from sojourn.support.errors import ModelError

# JAX remembers the trace of a loop's body or a jitted helper, whatever that closes over. A new
# value in its tracing context makes it trace them again.
_ROUND, _rounds = jax.make_user_context(), itertools.count()
REMEMBERED_TRACES = 64
_known: dict[Hashable, tuple["Trace", list[Any]]] = {}


@dataclass(frozen=True)
class Trace:
    """What a function computes, apart from the arrays that it computes on.

    Traces compare by `key`, so a compiled program is found again for new data of the same shape.
    """

    role: str
    jaxpr: Jaxpr
    results: Any
    """The shapes and types of what it returns."""
    key: Hashable
    obstacle: str | None
    """Why it has no gradient, if it has none."""

    @cached_property
    def operations(self) -> float:
        return jaxprs.operations(self.jaxpr)

    def __call__(
        self,
        arrays: Sequence[Any],
        values: Mapping[str, Any],
        *extra: Any,
        rules: Mapping[str, jaxprs.Rule] | None = None,
    ) -> Any:
        """`extra` is a key's two words, or the new values beside the old ones in `values`."""
        flat = jaxprs.evaluate(self.jaxpr, [*arrays, *values.values(), *extra], rules or {})
        return jax.tree.unflatten(jax.tree.structure(self.results), flat)


@dataclass(frozen=True)
class Bound:
    """A trace with the arrays that the function closed over or took from the data."""

    trace: Any
    """A `Trace`, or what stands in for a black box's."""
    arrays: list[Any]
    data: dict[str, Any]
    owner: Any = None
    """Whatever must live as long as the arrays are in use."""


def bind(
    function: Callable[..., Any],
    role: str,
    layout: Layout,
    data: Mapping[str, Any],
    leading: Leading = Leading.NOTHING,
) -> Bound:
    """Trace `function` afresh, unless it is certain that nothing it depends on has changed."""
    wanted = wanted_names(function, role, leading, [block.name for block in layout.blocks], data)
    used = {name: widen(data[name]) for name in wanted if name in data}
    leaves, tree = jax.tree.flatten(used)
    outline = [(leaf.shape, leaf.dtype.str) if is_numeric(leaf) else [leaf] for leaf in leaves]
    state = fingerprint((function, outline))
    key = state, role, layout.key, tree
    if state is None or (known := _known.get(key)) is None:
        try:
            trace, constants, passed = _trace(
                function, role, leading, layout, set(wanted), tree, leaves
            )
        except ModelError:
            raise
        except Exception as error:
            raise explain(error, role, used) from error
        known = trace, _placed([np.array(c) if isinstance(c, np.ndarray) else c for c in constants])
        if state is not None and passed is leaves:
            _known[key] = known
            if len(_known) > REMEMBERED_TRACES:
                _known.pop(next(iter(_known)), None)
        leaves = passed
    return Bound(known[0], [*known[1], *_placed(list(filter(is_numeric, leaves)))], used)


def _placed(arrays: list[Any]) -> list[Any]:
    return jax.device_put(arrays, jax.devices("cpu")[0]) if arrays else []


def _trace(
    function: Callable[..., Any],
    role: str,
    leading: Leading,
    layout: Layout,
    wanted: set[str],
    tree: Any,
    leaves: list[Any],
) -> tuple[Trace, list[Any], list[Any]]:
    """The trace, its constants, and the leaves of the data among which are its other arrays."""
    names = [block.name for block in layout.blocks]
    shapes = [jax.ShapeDtypeStruct(block.shape, block.space.dtype) for block in layout.blocks]
    words = [jax.ShapeDtypeStruct((2,), np.uint32)]
    extra = {Leading.NOTHING: [], Leading.KEY: words, Leading.PAIR: shapes}[leading]

    def attempt(leaves: list[Any], abstract: bool) -> tuple[Trace, list[Any], list[Any]]:
        places = [place for place, leaf in enumerate(leaves) if abstract and is_numeric(leaf)]

        def call(arrays: list[Any], values: list[Any], extra: list[Any]) -> Any:
            traced = dict(zip(places, arrays, strict=True))
            given = jax.tree.unflatten(tree, [traced.get(*item) for item in enumerate(leaves)])
            named = dict(zip(names, values, strict=True))
            first: list[Any] = []
            if leading is Leading.KEY:
                first = [jax.random.wrap_key_data(extra[0], impl="threefry2x32")]
            elif leading is Leading.PAIR:
                first = [dict(zip(names, extra, strict=True)), named]
            return function(*first, **given, **{n: v for n, v in named.items() if n in wanted})

        inputs = [leaves[place] for place in places], shapes, extra
        closed, results = jax.make_jaxpr(call, return_shape=True)(*inputs)
        derivative, obstacle = None, None
        if nested := jaxprs.calls_of_user_code(closed):
            with _ROUND(next(_rounds)):
                closed, results = jax.make_jaxpr(call, return_shape=True)(*inputs)
                if role == "log_density" and nested & jaxprs.OWN_DERIVATIVES:
                    derivative, obstacle = _derivative(call, inputs)
        _refuse_narrow_constants(closed, role)
        # A frozenset remembers its hash.
        key = frozenset([(jaxprs.structure(closed), jax.tree.structure(results), derivative)])
        trace = Trace(role, closed.jaxpr, results, key, obstacle)
        return trace, closed.consts, leaves if abstract else []

    try:
        return attempt(leaves, abstract=True)
    except NEEDS_VALUES:
        return attempt([_indexable(leaf) for leaf in leaves], abstract=False)
    except TypeError:
        if not any(is_numeric(leaf) and leaf.dtype == bool for leaf in leaves):
            raise
        return attempt([_countable(leaf) for leaf in leaves], abstract=True)


def _derivative(call: Callable[..., Any], inputs: Any) -> tuple[Hashable, str | None]:
    """A key for the gradient's trace, or else why there is none."""
    gradient = jax.grad(
        lambda *inputs: jax.numpy.sum(call(*inputs), dtype=float), 1, allow_int=True
    )
    try:
        return jaxprs.with_constants(jax.make_jaxpr(gradient)(*inputs)), None
    except (ValueError, NotImplementedError) as error:
        return None, f"JAX cannot differentiate log_density ({str(error).partition('.')[0]})"


class _Concrete(np.ndarray):
    """Data whose values the function needs. It can still be indexed by a loop's counter."""

    def __getitem__(self, index: Any) -> Any:
        if any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(index)):
            return jax.numpy.asarray(self)[index]
        return super().__getitem__(index)


def _indexable(leaf: Any) -> Any:
    return leaf.copy().view(_Concrete) if is_numeric(leaf) else leaf


def _countable(leaf: Any) -> Any:
    """Booleans as zeros and ones, for a function that negates or subtracts them."""
    return leaf.astype(np.int64) if is_numeric(leaf) and leaf.dtype == bool else leaf


def _refuse_narrow_constants(closed: Any, role: str) -> None:
    nested = [called for eqn in jaxprs.equations(closed) for called in jaxprs.inner(eqn)]
    for jaxpr in closed, *nested:
        for constant in getattr(jaxpr, "consts", ()):
            if isinstance(constant, jax.Array) and constant.dtype == np.float32:
                raise ModelError(
                    f"{role} uses a JAX array of shape {constant.shape} in float32, which has "
                    "lost precision. Import sojourn before making JAX arrays, so that they are "
                    "float64, or make the array with NumPy."
                )
