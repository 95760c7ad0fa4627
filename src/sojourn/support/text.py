"""Small pieces of English for messages."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def listing(items: Sequence[str], most: int = 4) -> str:
    """'a', 'a and b', 'a, b, c, d and 7 more'."""
    shown = list(items[:most])
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = [str(other) for other in known]
    same_letters = [other for other in names if other.lower() == name.lower()]
    if close := same_letters or difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"The known names are {listing(names, 12)}." if names else "No names are known."


def element(name: str, index: Iterable[object]) -> str:
    """'theta[2, 0]', or the bare name of a scalar."""
    inside = ", ".join(map(str, index))
    return f"{name}[{inside}]" if inside else name


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def assignments(values: Mapping[str, Any], exact: bool = False) -> str:
    """'a = 1 and b = [2, 3]' for NumPy values; `exact` gives enough to run a function on again."""
    import numpy as np

    options: dict[str, Any] = {"precision": 6, "threshold": 6}
    if exact:
        options = {"floatmode": "unique", "threshold": 200}
    shown = [
        f"{n} = {np.array2string(np.asarray(v), separator=', ', **options)}"
        for n, v in values.items()
    ]
    return " ".join(listing(shown, 50 if exact else 12).split())
