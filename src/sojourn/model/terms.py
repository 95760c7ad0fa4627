"""Splitting a log density into a term for each element of one array, such as a mixture's labels.

Every sum over the array's axes is given a weight for each element. The derivative of the log
density with respect to a weight is then that element's term. This is a guess, right where the
elements are independent given the rest; kernels use it only to propose, so a wrong one costs time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from sojourn.model import jaxprs

# Counts become floats once they are weighted. These operations take them as they are.
ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "neg": lax.neg,
}
RESHAPING = ("broadcast_in_dim", "reshape", "squeeze", "slice", "transpose")


def element_terms(
    level: Callable[[Array], Array], shape: tuple[int, ...]
) -> Callable[[Array], Array]:
    """Maps the flat array to its terms. Each is known up to a constant of that element."""
    size = int(np.prod(shape))
    closed = jax.make_jaxpr(level)(jnp.zeros(size))

    def terms(own: Array) -> Array:
        def weighted(weights: Array) -> Array:
            inputs = [*((constant, False) for constant in closed.consts), (own, True)]
            return _run(closed.jaxpr, inputs, weights.reshape(shape))[0][0]

        return jax.grad(weighted)(jnp.ones(size))

    return terms


def _run(jaxpr: Any, inputs: Sequence[tuple[Any, bool]], weights: Array) -> list[tuple[Any, bool]]:
    """Each value comes with whether it depends on the array."""
    jaxpr = jaxprs.bare(jaxpr)
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

    def read(atoms: Sequence[Any]) -> list[tuple[Any, bool]]:
        return [(a.val, False) if isinstance(a, Literal) else known[a] for a in atoms]

    for equation in jaxpr.eqns:
        operands = read(equation.invars)
        depends = any(flag for _, flag in operands)
        if depends and equation.primitive.name == "jit":
            called = equation.params["jaxpr"]
            results = _run(called, [*((c, False) for c in called.consts), *operands], weights)
        else:
            values = [value for value, _ in operands]
            result = _apply(equation, values, weights if depends else None)
            results = [
                (r, depends) for r in (result if equation.primitive.multiple_results else [result])
            ]
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _apply(equation: JaxprEqn, values: list[Any], weights: Array | None) -> Any:
    name, params = equation.primitive.name, equation.params
    types = [getattr(atom.aval, "dtype", None) for atom in equation.invars]
    if weights is None:
        return jaxprs.bind(equation, *values)
    if (summed := _summed(equation)) and (
        spread := _along(weights, jnp.shape(values[summed[0]]), summed[1])
    ) is not None:
        floats = [v if name == "scatter-add" and i == 1 else 1.0 * v for i, v in enumerate(values)]
        floats[summed[0]] *= spread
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
