"""Binding the constraint of an `Implicit` to the data that it asks for."""

import inspect
from collections.abc import Container, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from sojourn.model import jaxprs
from sojourn.model.data import widen
from sojourn.model.explain import explain
from sojourn.spaces.implicit import Implicit
from sojourn.support.errors import ModelError

REMEMBERED = 32
_known: dict[Hashable, Implicit] = {}


def bind_constraint(
    space: Implicit, name: str, parameters: Container[str], data: Mapping[str, Any]
) -> Implicit:
    """Traced afresh, with its data as constants, so that no program runs on stale values."""
    arguments = inspect.signature(space.constraint).parameters
    own = name if name in arguments else next(iter(arguments), None)
    given = {}
    for argument in arguments.values():
        if argument.name == own or argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL):
            continue
        if argument.name in data:
            given[argument.name] = widen(data[argument.name])
        elif argument.default is argument.empty:
            what = "another parameter" if argument.name in parameters else "not in the data"
            raise ModelError(
                f"The constraint of {name} asks for {argument.name!r}, which is {what}. "
                f"It takes {name} and data: put all that it constrains into one array."
            )

    def call(point: Any) -> Any:
        if own == next(iter(arguments), None):
            return jnp.asarray(space.constraint(point, **given), float)
        return jnp.asarray(space.constraint(**given, **{name: point}), float)

    try:
        closed = jax.make_jaxpr(call)(space.origin)
    except Exception as error:
        raise explain(error, f"The constraint of {name}", given) from error
    key = frozenset([jaxprs.with_constants(closed)])
    whole = key, space.settings(), space.batch
    if whole not in _known:
        constants = [jnp.array(constant) for constant in closed.consts]
        _known[whole] = space.bound(lambda x: jaxprs.evaluate(closed, [*constants, x], {})[0], key)
        if len(_known) > REMEMBERED:
            _known.pop(next(iter(_known)))
    return _known[whole]
