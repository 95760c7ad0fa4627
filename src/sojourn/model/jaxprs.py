"""Reading and rewriting traced functions, through JAX's extension interface."""

import hashlib
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

Rule = Callable[..., Any]
"""Takes an equation and its operands, and returns what replaces its result."""

CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call")
CALLBACKS = ("pure_callback", "io_callback")
OWN_DERIVATIVES = {*CUSTOM_DERIVATIVES, *CALLBACKS, "while"}
"""Primitives whose derivative, or lack of one, cannot be told from the function's own trace."""
CONTROL_FLOW, CHECKPOINTS = ("scan", "while", "cond"), ("checkpoint", "remat2")
JAX_FOLDER = os.path.dirname(jax.__file__)

# Rough costs of one element, in additions.
ELEMENT_COSTS = {
    **dict.fromkeys(["exp", "log", "log1p", "expm1", "logistic", "tanh", "erf", "gather"], 12),
    **dict.fromkeys(["pow", "lgamma", "digamma", "sin", "cos", "erfc", "erf_inv", "atan2"], 40),
    **dict.fromkeys(["div", "sqrt", "rsqrt"], 3),
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "convert_element_type", "split"], 0),
}
FACTORISATIONS = ("cholesky", "triangular_solve", "lu", "eigh", "qr", "svd")
# Operations on fewer elements than a vector register holds cost as much as a full one.
VECTOR_WIDTH = 8
ASSUMED_WHILE_TRIPS = 20


def inner(equation: JaxprEqn) -> Iterator[Any]:
    """The functions that an equation calls: loop bodies, branches, jitted functions."""
    for value in equation.params.values():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, Jaxpr | ClosedJaxpr):
                yield item


def bare(jaxpr: Any) -> Jaxpr:
    return getattr(jaxpr, "jaxpr", jaxpr)


def equations(jaxpr: Any) -> Iterator[JaxprEqn]:
    """Every equation, at any depth."""
    for equation in bare(jaxpr).eqns:
        yield equation
        for called in inner(equation):
            yield from equations(called)


def calls_of_user_code(jaxpr: Any) -> set[str]:
    """The primitives through which a trace may call functions that the user wrote."""

    def is_own(called: Any) -> bool:
        return not (bare(called).debug_info.func_filename or "").startswith(JAX_FOLDER)

    return {
        name
        for equation in equations(jaxpr)
        if (name := equation.primitive.name) in (*CONTROL_FLOW, *CHECKPOINTS, *CALLBACKS)
        or (name in ("jit", *CUSTOM_DERIVATIVES) and any(map(is_own, inner(equation))))
    }


def with_constants(jaxpr: Any) -> Hashable:
    return structure(jaxpr), *map(digest, getattr(jaxpr, "consts", ()))


def structure(jaxpr: Any) -> Hashable:
    """A key that is equal for two traces only if they compute the same function of their inputs.

    The outermost constants count as inputs. Rules for derivatives do not count at all, as JAX
    makes them anew in each trace: where they matter, take the structure of the derivative too.
    """
    jaxpr = bare(jaxpr)
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    numbers = {var: number for number, var in enumerate(inputs)}

    def atoms(items: Sequence[Any]) -> Hashable:
        return tuple(digest(a.val) if isinstance(a, Literal) else numbers[a] for a in items)

    key: list[Hashable] = [tuple(var.aval for var in inputs)]
    for equation in jaxpr.eqns:
        params = equation.params
        if equation.primitive.name in CUSTOM_DERIVATIVES:
            params = {"call_jaxpr": params["call_jaxpr"]}
        key.append((equation.primitive, atoms(equation.invars), *map(_param, params.values())))
        for var in equation.outvars:
            numbers[var] = len(numbers)
    return (*key, atoms(jaxpr.outvars))


def _param(value: Any) -> Hashable:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return with_constants(value)
    if type(value) is tuple:
        return tuple(map(_param, value))
    return value if isinstance(value, Hashable) else object()


def digest(value: Any) -> Hashable:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    content = array.tobytes()
    return (
        array.dtype,
        array.shape,
        content if array.ndim == 0 else hashlib.sha256(content).digest(),
    )


def operations(jaxpr: Any) -> float:
    """A count of arithmetic, in additions: the deterministic stand-in for running time."""
    total = 0.0
    for equation in bare(jaxpr).eqns:
        name = equation.primitive.name
        shapes = [getattr(var.aval, "shape", ()) for var in (*equation.outvars, *equation.invars)]
        sizes = [math.prod(shape) for shape in shapes]
        if name.startswith("scatter"):
            total += ELEMENT_COSTS["gather"] * sizes[3]
        elif called := [operations(function) for function in inner(equation)]:
            trips = ASSUMED_WHILE_TRIPS if name == "while" else equation.params.get("length", 1)
            total += trips * sum(called)
        elif name == "dot_general":
            contracted = equation.params["dimension_numbers"][0][0]
            total += sizes[0] * math.prod(shapes[1][axis] for axis in contracted)
        elif name in FACTORISATIONS:
            total += max(sizes) * max(shapes[-1][-2:])
        else:
            size = max(sizes) if name.startswith("reduce") else max(sizes[:1], default=0)
            total += ELEMENT_COSTS.get(name, 1) * max(size, VECTOR_WIDTH)
    return total


def evaluate(jaxpr: Any, inputs: Sequence[Any], rules: Mapping[str, Rule]) -> list[Any]:
    """Run a trace on its constants and arguments, with `rules` in place of some primitives."""
    jaxpr = bare(jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        operands = read(equation.invars)
        if rule := rules.get(equation.primitive.name):
            result = rule(equation, *operands)
        elif rules and equation.primitive.name in CHECKPOINTS:
            result = evaluate(equation.params["jaxpr"], operands, rules)
        else:
            result = bind(equation, *operands, **_rewritten_calls(equation, rules))
        results = result if equation.primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def bind(equation: JaxprEqn, *operands: Any, **changes: Any) -> Any:
    """Apply an equation's primitive as it was traced, but for `changes` to its parameters."""
    primitive = equation.primitive
    return primitive.bind(*operands, **primitive.get_bind_params({**equation.params, **changes}))


def _rewritten_calls(equation: JaxprEqn, rules: Mapping[str, Rule]) -> dict[str, Any]:
    def rewrite(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(rewrite, value))
        if isinstance(value, ClosedJaxpr) and any(
            other.primitive.name in rules for other in equations(value)
        ):
            trace = jax.make_jaxpr(lambda *args: evaluate(value, [*value.consts, *args], rules))
            return trace(*value.in_avals)
        return value

    if equation.primitive.name not in ("jit", *CONTROL_FLOW, *CUSTOM_DERIVATIVES):
        return {}
    return {name: rewrite(value) for name, value in equation.params.items()}
