"""Catching an index that is out of range, which JAX would clamp or drop without a word.

The function runs twice: as written, and with every out-of-range access spoiled. Only an access
that reaches the result is an error, so reads that `jnp.where` guards stay legal, as do those with
`mode="clip"` or a fill value.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from sojourn.model import jaxprs
from sojourn.model.data import is_numeric
from sojourn.model.explain import where
from sojourn.model.form import Form
from sojourn.model.layout import Layout
from sojourn.model.tracing import Bound, Trace
from sojourn.support.errors import DataError
from sojourn.support.text import listing

# The two runs may be fused differently, and so differ by rounding.
ROUNDING = 1e-11
Mode = lax.GatherScatterMode


def check_indices(bound: Bound, layout: Layout, position: np.ndarray) -> None:
    """At `position`, and with the integer parameters at each of their ends, as they often index."""
    if not isinstance(bound.trace, Trace):
        return
    _check_at(bound, layout, position)
    for end, limits in zip(("low", "high"), layout.integer_ends, strict=True):
        if (closed := np.isfinite(limits)).any():
            when = (
                f" It does so with {listing(layout.names(closed))} at the {end} end of the space."
            )
            _check_at(bound, layout, np.where(closed, limits, position), when)


def _check_at(bound: Bound, layout: Layout, position: np.ndarray, when: str = "") -> None:
    sites = [eqn for eqn in jaxprs.equations(bound.trace.jaxpr) if eqn.primitive.name in SPOILERS]
    form = Form(layout, bound.trace)
    if not sites or not _program(form)(bound.arrays, position)[0]:
        return
    site = next((site for site in sites if _is_mistake(site, bound, form, position)), None)
    if site is None:
        return
    # Inside one of JAX's own functions, only the call that leads there knows the user's line.
    callers = [
        eqn
        for eqn in jaxprs.equations(bound.trace.jaxpr)
        if any(
            site is inside for called in jaxprs.inner(eqn) for inside in jaxprs.equations(called)
        )
    ]
    stacks: list[Any] = [eqn.source_info.traceback for eqn in (site, *reversed(callers))]
    frames = [frame for stack in stacks if stack for frame in stack.frames]
    shape = getattr(site.invars[0].aval, "shape", ())
    raise DataError(
        f"{bound.trace.role} uses an index that is out of range for an array of shape {shape}."
        + when
        + _suspects(bound.data, shape)
        + " Indices count from 0: subtract 1 from those that count from 1, as Stan's and R's do."
        + where((frame.file_name, frame.line_num) for frame in frames)
    )


def _is_mistake(site: JaxprEqn, bound: Bound, form: Form, position: np.ndarray) -> bool:
    """Dropping a write, clipping and filling are often meant, so they need further evidence."""
    mode = site.params.get("mode")
    if site.primitive.name.startswith("scatter") or mode == Mode.CLIP:
        shape = getattr(site.invars[0].aval, "shape", ())
        if not any(low >= 1 and high in shape for low, high in _ranges(bound.data).values()):
            return False
    matters, gives_nan = _compile(form, site)(bound.arrays, position)
    fills = site.primitive.name == "gather" and mode == Mode.FILL_OR_DROP
    return bool(matters and (gives_nan or not fills))


def _ranges(data: Mapping[str, Any]) -> dict[str, tuple[int, int]]:
    return {
        name: (value.min(), value.max())
        for name, value in data.items()
        if is_numeric(value) and value.dtype.kind == "i" and value.size
    }


def _suspects(data: Mapping[str, Any], shape: Sequence[int]) -> str:
    ranges = _ranges(data)
    size = min(shape, default=0)
    outside = {name: (low, high) for name, (low, high) in ranges.items() if max(high, ~low) >= size}
    from_one = {name: ends for name, ends in outside.items() if ends[1] in shape}
    return "".join(f" {n} runs from {a} to {b}." for n, (a, b) in (from_one or outside).items())


@lru_cache(maxsize=32)
def _program(form: Form) -> Callable[..., Any]:
    return _compile(form, None)


def _compile(form: Form, only: JaxprEqn | None) -> Callable[..., Any]:
    def rule(equation: JaxprEqn, *operands: Array) -> Any:
        result = jaxprs.bind(equation, *operands)
        if only is not None and equation is not only:
            return result
        outside = SPOILERS[equation.primitive.name](equation, *operands)
        return jnp.where(outside, _other(result), result)

    def differs(arrays: Sequence[Array], position: Array) -> tuple[Array, Array]:
        run = partial(form.traces[0], arrays, form.layout.constrain(position)[0])
        plain, spoiled = map(jax.tree.leaves, (run(), run(rules=dict.fromkeys(SPOILERS, rule))))
        same = [jnp.allclose(*two, ROUNDING, 0, True) for two in zip(plain, spoiled, strict=True)]
        return ~jnp.array(same).all(), jnp.array([jnp.isnan(leaf).any() for leaf in plain]).any()

    return jax.jit(differs)


def _other(value: Array) -> Array:
    """A different value that keeps a positive number positive and a probability a probability."""
    if jnp.issubdtype(value.dtype, jnp.inexact):
        return 0.5 * jnp.nan_to_num(value) + 0.37
    return (value == 0).astype(value.dtype)


def _gather(equation: JaxprEqn, operand: Array, indices: Array) -> Array | bool:
    params = equation.params
    fills_nan = params["fill_value"] is None or np.isnan(params["fill_value"])
    # Under vmap, plain indexing becomes a gather that clips.
    clips = params["mode"] == Mode.CLIP and "vmap" not in str(equation.source_info.name_stack)
    if clips or (params["mode"] == Mode.FILL_OR_DROP and not fills_nan):
        return False
    return lax.gather(
        jnp.zeros(operand.shape, bool),
        indices,
        params["dimension_numbers"],
        params["slice_sizes"],
        mode="fill",
        fill_value=True,
    )


def _window(shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Array]) -> Array | bool:
    ends = zip(shape, sizes, starts, strict=True)
    return jnp.array([(at < 0) | (at + size > n) for n, size, at in ends]).any()


def _scatter(equation: JaxprEqn, operand: Array, indices: Array, _: Array) -> Array | bool:
    """Whether the indices look as if they count from 1."""
    params = equation.params
    if params["mode"] == Mode.CLIP or indices.size == 0:
        return False
    axes = params["dimension_numbers"].scatter_dims_to_operand_dims
    rows = indices.reshape(-1, len(axes))
    return ((rows.min(0) >= 1) & (rows.max(0) == np.take(operand.shape, axes))).any()


SPOILERS: dict[str, Callable[..., Array | bool]] = {
    "gather": _gather,
    "dynamic_slice": lambda eqn, x, *starts: _window(x.shape, eqn.params["slice_sizes"], starts),
    "scatter": _scatter,
    "scatter-add": _scatter,
}
