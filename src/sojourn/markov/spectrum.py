"""The absolute spectral gap: one minus the largest modulus of an eigenvalue, apart from one 1.

The eigenvalues of a chain are those of its classes. A first estimate has a small absolute error.
Where that leaves few digits of the gap, the eigenvalues nearest to 1 are found again as the largest
of (I - P)^-1, which the solvers apply with a small relative error.
"""

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from sojourn.markov import solvers
from sojourn.markov.arrays import (
    FEW_STATES,
    Matrix,
    among,
    as_sparse,
    divide_rows,
    rows_of,
    with_values,
    without_diagonal,
)
from sojourn.markov.passage import with_exits
from sojourn.markov.solvers import detailed_balance
from sojourn.markov.structure import Structure
from sojourn.support.errors import LimitError

REVERSIBLE_SLACK = 1e-9
"""Flows count as equal within this share, which leaves room for probabilities read from text."""
# The error of a stable eigenvalue, and one that is as near to that as iteration gets.
ROUNDING, NEARLY_EXACT = 1e-14, 1e-12
# An estimate is refined if its error may be more than this share of it, and refused at the second.
SOUGHT, ACCEPTED = 1e-8, 1e-2
# Above this gap the eigenvalues do not stand out in the inverse, so it cannot refine them.
SMALL_GAP = 0.01
# Arnoldi's method runs on this power of the matrix, which spreads out the largest moduli.
POWER, RESTARTS = 32, 8
# Up to this many states, Arnoldi's method would need about as many solutions as the whole inverse.
WHOLE_INVERSE = 20


def is_reversible(block: Matrix) -> bool:
    """Of one communicating class."""
    moves = without_diagonal(as_sparse(block))
    return detailed_balance.balance(moves, REVERSIBLE_SLACK) is not None


def gap(matrix: Matrix, structure: Structure) -> float:
    if len(structure.closed) > 1 or structure.periods[0] > 1:
        return 0.0
    alone = (structure.sizes == 1)[structure.class_of] & ~structure.recurrent
    gaps = [without_diagonal(matrix).sum(axis=1)[alone].min(initial=1)]
    for number in np.flatnonzero(structure.sizes > 1):
        states = structure.members(number)
        outside = 1.0 * (structure.class_of != number)
        leaks = None if structure.is_closed[number] else matrix[states] @ outside
        gaps.append(_class_gap(among(matrix, states), leaks))
    return float(max(min(gaps), 0))


def _class_gap(block: Matrix, leaks: np.ndarray | None) -> float:
    """`leaks` is each state's chance of leaving a class that is not closed."""
    law, reversible = solvers.balance(block), is_reversible(block)
    scaled = _scaled(as_sparse(block), law, reversible)
    if sparse.issparse(block) and len(law) > FEW_STATES:
        root = np.sqrt(law) if leaks is None else np.zeros(len(law))
        estimate, error = _sparse_estimate(scaled, root, reversible)
    else:
        estimate, error = _dense_estimate(scaled.toarray(), leaks is None, reversible)
    if error > SOUGHT * estimate and estimate - error < SMALL_GAP:
        refined = _nearest_gap(block, leaks, law)
        # The eigenvalue nearest to 1 is the largest if the class leaks, or if the chain is
        # reversible and stays put too often to have one near -1. Otherwise it needs confirming.
        if leaks is None and not (reversible and refined <= 2 * block.diagonal().min()):
            if reversible:
                refined = _least_gap(block, block, law)
            elif error > NEARLY_EXACT:
                least = _least_gap(block, _reversed(as_sparse(block), law), law)
                refined = refined if least >= (1 - ACCEPTED) * refined else np.nan
        if abs(refined - estimate) <= error:
            return refined
    if error > max(ACCEPTED * estimate, NEARLY_EXACT):
        raise LimitError(
            "The spectral gap cannot be found to two digits: the largest eigenvalues of a class of "
            f"{len(law):,} states are too crowded, or too sensitive to rounding. Use mixing_time()."
        )
    return estimate


def _reversed(block: sparse.csr_array, law: np.ndarray) -> sparse.csr_array:
    flows = with_values(block, block.data * law[rows_of(block)]).T.tocsr()
    return divide_rows(flows, flows.sum(axis=1))


def _least_gap(block: Matrix, reverse: Matrix, law: np.ndarray) -> float:
    """From the chain that steps forward and then back: a lower bound, exact if P is reversible."""
    if sparse.issparse(block) and (np.diff(reverse.indptr) ** 2.0).sum() > solvers.MOST_MOVES:
        return np.nan
    both = block @ reverse
    if len(Structure(both).sizes) > 1:
        return np.nan
    squared = _nearest_gap(both, None, law)
    return squared / (1 + np.sqrt(1 - squared))


def _scaled(block: sparse.csr_array, law: np.ndarray, reversible: bool) -> sparse.csr_array:
    """The same eigenvalues in a matrix nearer to symmetric. With a drift, P's own are unstable."""
    if reversible:
        return block.sqrt().multiply(block.T.sqrt()).tocsr()
    root = np.sqrt(np.maximum(law, np.finfo(float).tiny))
    return with_values(block, block.data * root[rows_of(block)] / root[block.indices])


def _dense_estimate(scaled: np.ndarray, closed: bool, reversible: bool) -> tuple[float, float]:
    """The gap and its error, which for a matrix that is not symmetric shows in a second attempt."""
    if reversible:
        spectra = [np.linalg.eigvalsh(scaled)]
    else:
        spectra = [np.linalg.eigvals(scaled), np.linalg.eigvals(np.roll(scaled.T, 1, (0, 1)))]
    gaps = [1 - np.sort(abs(values))[-2 if closed else -1] for values in spectra]
    return gaps[0], ROUNDING + 10 * abs(gaps[0] - gaps[-1])


def _sparse_estimate(
    scaled: sparse.csr_array, root: np.ndarray, reversible: bool
) -> tuple[float, float]:
    """`root` is the eigenvector of the eigenvalue 1, which is taken out."""

    def advance(vector: np.ndarray) -> np.ndarray:
        for _ in range(POWER):
            vector = scaled @ (vector - root * (root @ vector)) / scale
        return vector

    scale, start = 1.0, np.random.default_rng(0).standard_normal(len(root))
    for _ in range(2):  # the rate of decay, so that the power has an eigenvalue near 1
        start = advance(start / np.linalg.norm(start))
        if not (size := np.linalg.norm(start)):
            return 1.0, 0.0
        scale *= size ** (1 / POWER)
    operator = linalg.LinearOperator(scaled.shape, advance, dtype=float)
    solve = linalg.eigsh if reversible else linalg.eigs
    found = 0.5, 0.5
    with suppress(linalg.ArpackNoConvergence):  # crowded eigenvalues allow the first tolerance only
        for tolerance in ACCEPTED, SOUGHT:
            (value,), vectors = solve(operator, 1, v0=start, tol=tolerance, maxiter=RESTARTS)
            vector = vectors.ravel()
            residual = np.linalg.norm(advance(vector) / value - vector)
            found = 1 - scale * abs(value) ** (1 / POWER), ROUNDING + residual / POWER
            start = vector.real + vector.imag
            if residual < SOUGHT:
                break
    return found


def _nearest_gap(block: Matrix, leaks: np.ndarray | None, law: np.ndarray) -> float:
    """The gap of the eigenvalue nearest to 1, or NaN if it does not stand out."""
    count = len(law)
    if leaks is None:  # I - P is singular: hold the commonest state at zero, and centre
        inside = np.delete(np.arange(count), law.argmax())
        moves = with_exits(block, inside, np.where(np.arange(count) == law.argmax(), 0, -1))
    else:
        inside, law = np.arange(count), np.zeros(count)
        moves = sparse.hstack(
            [as_sparse(without_diagonal(block)), as_sparse(leaks[:, None])], "csr"
        )
    steps = solvers.leave(moves)[:, 0]
    if not np.isfinite(longest := steps.max()):
        return 0.0

    def inverse(vector: np.ndarray) -> np.ndarray:
        costs, result = (vector - law @ vector)[inside], np.zeros(count)
        lift = 2 * abs(costs).max() or 1.0  # the solvers take positive costs
        result[inside] = (solvers.leave(moves, costs + lift)[:, 0] - lift * steps) / longest
        return result - law @ result

    if count <= WHOLE_INVERSE:
        values = np.linalg.eigvals(np.column_stack([inverse(unit) for unit in np.eye(count)]))
        values = values[[abs(values).argmax()]]
    else:
        operator = linalg.LinearOperator((count, count), inverse, dtype=float)
        start = np.random.default_rng(0).standard_normal(count)
        try:
            values = linalg.eigs(operator, 1, v0=start, ncv=10, tol=SOUGHT, maxiter=RESTARTS)[0]
        except linalg.ArpackNoConvergence:
            return np.nan
    shortfalls = 1 / values / longest
    return ((2 * shortfalls.real - abs(shortfalls) ** 2) / (1 + abs(1 - shortfalls))).min()
