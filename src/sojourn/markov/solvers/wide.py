"""Compiled loops of sparse elimination, on positive numbers of unlimited range.

A way across many states can be less likely than the least float and still decide the answer. So a
wide number stands for real * UNIT ** imag. It is stored as a complex number only so that NumPy and
SciPy can hold and rearrange it: complex arithmetic on it means nothing.
"""

import math

import numpy as np

from sojourn.support.jitted import jitted

BITS = 256
UNIT, BOUND = 2.0**BITS, 2.0 ** (BITS // 2)
ZERO = complex(0, -1e15)
ONE = complex(1, 0)


@jitted
def _scaled(value: float, units: float) -> float:
    return math.ldexp(value, BITS * int(min(max(units, -8), 8)))


@jitted
def _tidy(number: complex) -> complex:
    """The same number with its real part between 1 / BOUND and BOUND, so that products fit."""
    value, units = number.real, number.imag
    if value == 0:
        return ZERO
    while value < 1 / BOUND:
        value, units = value * UNIT, units - 1
    while value > BOUND:
        value, units = value / UNIT, units + 1
    return complex(value, units)


@jitted
def _add_product(total: complex, first: complex, second: complex) -> complex:
    value, units = first.real * second.real, first.imag + second.imag
    if units == total.imag:
        return complex(total.real + value, units)
    if units > total.imag:
        return complex(value + _scaled(total.real, total.imag - units), units)
    return complex(total.real + _scaled(value, units - total.imag), total.imag)


@jitted
def widened(values: np.ndarray) -> np.ndarray:
    return np.array([_tidy(complex(value, 0)) for value in values])


@jitted
def narrowed(numbers: np.ndarray) -> np.ndarray:
    return np.array([_scaled(number.real, number.imag) for number in numbers])


@jitted
def quotients(numbers: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    result = np.empty_like(numbers)
    for k, number in enumerate(numbers):
        result[k] = _tidy(complex(number.real / divisors[k].real, number.imag - divisors[k].imag))
    return result


@jitted
def affine(
    starts: np.ndarray, columns: np.ndarray, entries: np.ndarray, x: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """base + A x, for A in CSR form."""
    result = np.empty_like(base)
    for row, total in enumerate(base):
        for k in range(starts[row], starts[row + 1]):
            total = _add_product(total, entries[k], x[columns[k]])
        result[row] = _tidy(total)
    return result


@jitted
def unconnected(
    starts: np.ndarray, columns: np.ndarray, candidates: np.ndarray, width: int
) -> np.ndarray:
    """Marks states with no move between any two, preferring the earlier candidates."""
    chosen, barred = np.zeros(width, np.bool_), np.zeros(width, np.bool_)
    for state in candidates:
        if barred[state]:
            continue
        targets = columns[starts[state] : starts[state + 1]]
        for target in targets:
            if chosen[target]:
                break
        else:
            chosen[state] = True
            for target in targets:
                barred[target] = True
    return chosen


Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


@jitted
def bypass(moves: Csr, onward: Csr, places: np.ndarray, result: Csr, entering: Csr) -> None:
    """Fills `result` with the moves between kept states, direct or by way of a removed one.

    Kept state i becomes `places[i]`, and removed state i is row `~places[i]` of `onward`, which
    says where the chain goes from there. `entering` gets the moves from kept to removed states.
    """
    totals = np.empty(len(places), np.complex128)
    seen_in = np.full(len(places), -1, np.int32)
    (entries, columns, starts), (shares, targets, onward_starts) = moves, onward
    new_entries, new_columns, new_starts = result
    entries_in, vias, starts_in = entering
    filled = entered = 0
    for state in range(len(starts) - 1):
        row = places[state]
        if row < 0:
            continue
        first, first_entered = filled, entered
        for k in range(starts[state], starts[state + 1]):
            column = places[columns[k]]
            if column >= 0:
                seen_in[column], totals[column], new_columns[filled] = row, entries[k], column
                filled += 1
            else:
                entries_in[entered], vias[entered] = entries[k], ~column
                entered += 1
        seen_in[row], totals[row] = row, ONE  # a way back to the same state is no move
        for k in range(first_entered, entered):
            entry, via = entries_in[k], vias[k]
            for step in range(np.uint64(onward_starts[via]), np.uint64(onward_starts[via + 1])):
                target, share = np.uint32(targets[step]), shares[step]
                if seen_in[target] == row:
                    totals[target] = _add_product(totals[target], entry, share)
                else:
                    seen_in[target], new_columns[filled] = row, target
                    totals[target] = complex(entry.real * share.real, entry.imag + share.imag)
                    filled += 1
        for k in range(first, filled):
            new_entries[k] = _tidy(totals[np.uint32(new_columns[k])])
        new_starts[row + 1], starts_in[row + 1] = filled, entered
