"""A Monte Carlo estimate, with its error and a verdict."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.support.text import count, element

# A longer list of components scrolls the verdict off the screen.
MOST_SHOWN = 12
# Outside these powers of ten, a row of zeros is harder to read than an exponent.
PLAIN_EXPONENTS = range(-4, 7)
FLOAT_DIGITS = 15


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimate:
    """`value` and `error` (one standard error) are floats, or arrays of one shape.

    `problems` says why `converged` is false, and `notes` holds remarks that fail nothing.
    """

    value: Any
    error: Any
    evaluations: int
    converged: bool
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __float__(self) -> float:
        return float(np.asarray(self.value).item())

    def __repr__(self) -> str:
        values, errors = np.broadcast_arrays(self.value, self.error)
        lines = [
            (f"{element('value', index)} = " if index else "")
            + with_error(float(values[index]), float(errors[index]))
            for index, _ in zip(np.ndindex(values.shape), range(MOST_SHOWN), strict=False)
        ]
        if values.size > MOST_SHOWN:
            lines.append(f"and {values.size - MOST_SHOWN:,} more")
        verdict = "good" if self.converged else "BAD"
        lines.append(f"Verdict: {verdict}, after {count(self.evaluations, 'evaluation')}.")
        lines += [f"- {problem}" for problem in self.problems]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(lines)


def with_error(value: float, error: float) -> str:
    """'3.1416 +/- 0.0012': two digits of the error, and the value to the same place."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.{FLOAT_DIGITS}g} +/- {error:g}"
    lead = math.floor(math.log10(max(abs(value), error)))
    last = max(math.floor(math.log10(error)) - 1, lead - FLOAT_DIGITS + 1)
    if lead in PLAIN_EXPONENTS:
        return f"{value:.{max(-last, 0)}f} +/- {float(f'{error:.2g}'):g}"
    return f"{value:.{lead - last}e} +/- {error:.2g}"
