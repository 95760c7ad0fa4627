"""What each of the user's functions asks for."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from sojourn.support.errors import ModelError
from sojourn.support.text import suggestion


class Leading(Enum):
    """The arguments that a function takes by position, before those that it asks for by name."""

    NOTHING = ()
    KEY = ("key",)
    PAIR = ("new", "old")


def wanted_names(
    function: Callable[..., Any],
    role: str,
    leading: Leading,
    parameters: list[str],
    data: Mapping[str, Any],
) -> list[str]:
    known = dict.fromkeys([*parameters, *(name for name in data if isinstance(name, str))])
    arguments = list(inspect.signature(function).parameters.values())
    first, rest = arguments[: len(leading.value)], arguments[len(leading.value) :]
    positional = [a for a in first if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    if len(positional) < len(leading.value) or any(
        argument.name != name and argument.name in (*known, *leading.value)
        for argument, name in zip(first, leading.value, strict=True)
    ):
        raise ModelError(f"{role} must take {' and then '.join(leading.value)} first.")
    wanted = []
    for argument in rest:
        name = argument.name
        if argument.kind is argument.VAR_KEYWORD:
            return [name for name in known if name not in leading.value]
        if argument.kind in (argument.VAR_POSITIONAL, argument.POSITIONAL_ONLY):
            raise ModelError(f"{role} must take its arguments by name, but {name} has no keyword.")
        if name in known:
            wanted.append(name)
        elif argument.default is argument.empty:
            raise ModelError(
                f"{role} asks for {name!r}, which is neither a parameter nor in the data. "
                + suggestion(name, known)
            )
    return wanted


def takes_everything(function: Callable[..., Any]) -> bool:
    return any(a.kind is a.VAR_KEYWORD for a in inspect.signature(function).parameters.values())
