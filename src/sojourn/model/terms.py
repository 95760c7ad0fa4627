"""Splitting a log density into a term for each element of one array, such as a mixture's labels.

Every sum over the array's axes is given a weight for each element. The derivative of the log
density with respect to a weight is then that element's term. This is a guess, right where the
elements are independent given the rest, so whatever uses it checks it against the density.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from sojourn.model import jaxprs

FEWEST_TOGETHER = 12
"""A shorter array is updated faster element by element than its terms would compile."""
# Counts become floats once they are weighted. These operations take them as they are.
ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "neg": lax.neg,
}
RESHAPING = ("broadcast_in_dim", "reshape", "squeeze", "slice", "transpose")
ELEMENTWISE = {
    *(*ARITHMETIC, "max", "min"),
    *("div", "log", "log1p", "exp", "sqrt", "pow", "integer_pow", "square", "abs", "lgamma"),
    *("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "select_n", "convert_element_type"),
}  # fmt: skip


class _Value(NamedTuple):
    array: Any
    depends: bool = False
    """On the array of integers."""
    element: Any = None
    """What every element is, if all are alike. Work on that is done once, not for each."""


def element_terms(
    level: Callable[[Array], Array], shape: tuple[int, ...]
) -> Callable[[Any], tuple[Array, Array]]:
    """Maps the flat array, or one value for all of it, to what is left of the log density without
    its terms, and those terms.
    """
    size = int(np.prod(shape))
    closed = jax.make_jaxpr(level)(jnp.zeros(size))

    def terms(own: Any) -> tuple[Array, Array]:
        def weighted(weights: Any) -> Array:
            given = _Value(jnp.broadcast_to(own, size), True, None if jnp.ndim(own) else own)
            return _run(closed, [given], weights.reshape(shape))[0].array

        return weighted(np.zeros(size)), jax.grad(weighted)(jnp.ones(size))

    return terms


def _run(closed: Any, inputs: Sequence[_Value], weights: Array) -> list[_Value]:
    jaxpr = jaxprs.bare(closed)
    given = [*map(_Value, closed.consts), *inputs]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atoms: Sequence[Any]) -> list[_Value]:
        return [_Value(a.val) if isinstance(a, Literal) else known[a] for a in atoms]

    for equation in jaxpr.eqns:
        operands = read(equation.invars)
        depends = any(operand.depends for operand in operands)
        if depends and equation.primitive.name == "jit":
            results = _run(equation.params["jaxpr"], operands, weights)
        elif (alike := _if_alike(equation, operands)) is not None:
            results = [alike._replace(depends=depends)]
        else:
            result = _apply(equation, [o.array for o in operands], weights if depends else None)
            many = equation.primitive.multiple_results
            results = [_Value(one, depends) for one in (result if many else [result])]
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _if_alike(equation: JaxprEqn, operands: Sequence[_Value]) -> _Value | None:
    """The result, if it repeats one element or, for a lookup, one row."""
    name, shape = (
        equation.primitive.name,
        getattr(equation.outvars[0].aval, "shape", ()) if equation.outvars else (),
    )
    elements = [o.element if jnp.ndim(o.array) else o.array for o in operands]
    if name == "gather" and elements[1] is not None and jnp.shape(operands[1].array)[-1] == 1:
        if equation.params["dimension_numbers"].operand_batching_dims:
            return None
        index = jnp.reshape(elements[1], (1,) * jnp.ndim(operands[1].array))
        one = jaxprs.bind(equation, operands[0].array, index)
    elif not shape or any(element is None for element in elements):
        return None
    elif name in ELEMENTWISE:
        one = _apply(equation, elements, jnp.ones(0))
    elif name in RESHAPING:
        one = elements[0]
    else:
        return None
    return _Value(
        jnp.broadcast_to(one, shape), element=jnp.reshape(one, ()) if jnp.size(one) == 1 else None
    )


def _apply(equation: JaxprEqn, values: list[Any], weights: Array | None) -> Any:
    name, params = equation.primitive.name, equation.params
    types = [getattr(atom.aval, "dtype", None) for atom in equation.invars]
    if weights is None:
        return jaxprs.bind(equation, *values)
    if (summed := _summed(equation)) and (
        spread := _along(weights, jnp.shape(values[summed[0]]), summed[1])
    ) is not None:
        floats = [v if name == "scatter-add" and i == 1 else 1.0 * v for i, v in enumerate(values)]
        # NumPy's zeros drop the terms outright, as zero times an infinite one would be NaN.
        dropped = isinstance(spread, np.ndarray)
        operand = floats[summed[0]]
        floats[summed[0]] = jnp.zeros_like(operand) if dropped else spread * operand
        if name == "scatter-add":
            return lax.scatter_add(
                floats[0], floats[1], floats[2], params["dimension_numbers"], mode=params["mode"]
            )
        changes = {"preferred_element_type": None} if name == "dot_general" else {}
        return jaxprs.bind(equation, *floats, **changes)
    if any(
        getattr(value, "dtype", kind) != kind for value, kind in zip(values, types, strict=True)
    ):
        if name in ARITHMETIC:
            return ARITHMETIC[name](*(jnp.asarray(value, float) for value in values))
        if name == "dot_general":
            floats = [jnp.asarray(value, float) for value in values]
            return jaxprs.bind(equation, *floats, preferred_element_type=None)
        if name not in (*RESHAPING, "convert_element_type"):
            values = [jnp.asarray(v).astype(kind) for v, kind in zip(values, types, strict=True)]
    if name == "while":  # it has no reverse derivative
        values = lax.stop_gradient(values)
    return jaxprs.bind(equation, *values)


def _summed(equation: JaxprEqn) -> tuple[int, Sequence[int]] | None:
    """The operand that an equation sums over, and along which of its axes."""
    params = equation.params
    match equation.primitive.name:
        case "reduce_sum":
            return 0, params["axes"]
        case "dot_general":
            return 0, params["dimension_numbers"][0][0]
        case "scatter-add":
            window = params["dimension_numbers"].update_window_dims
            rank = len(getattr(equation.invars[2].aval, "shape", ()))
            return 2, [axis for axis in range(rank) if axis not in window]
    return None


def _along(weights: Array, shape: tuple[int, ...], axes: Sequence[int]) -> Array | None:
    """The weights, shaped for the first run of axes that has their shape and is summed over."""
    for first in range(len(shape) - weights.ndim + 1):
        run = range(first, first + weights.ndim)
        if tuple(shape[axis] for axis in run) == weights.shape and set(run) <= set(axes):
            return weights.reshape((1,) * first + weights.shape + (1,) * (len(shape) - run.stop))
    return None
