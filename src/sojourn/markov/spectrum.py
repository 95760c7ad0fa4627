"""The absolute spectral gap: one minus the largest modulus of an eigenvalue, apart from one 1.

The eigenvalues of a chain are those of its classes. A first estimate has a small absolute error.
Where that leaves few digits of the gap, the eigenvalues nearest to 1 are found again as the largest
of (I - P)^-1, which the solvers apply with a small relative error.
"""

from typing import NoReturn

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from sojourn.markov import solvers
from sojourn.markov.arrays import (
    FEW_STATES,
    Matrix,
    among,
    as_sparse,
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
DENSE_ERROR = 1e-14
# An estimate is refined if its error may be more than this share of it, and refused at the second.
SOUGHT, ACCEPTED = 1e-8, 1e-2
# Arnoldi's method runs on this power of the matrix, which spreads out the largest moduli.
POWER, RESTARTS = 32, 8
# With this chance of staying in every state, an eigenvalue near the unit circle is near 1.
HOLDING = 0.01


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
        outside = np.where(structure.class_of == number, -1, 0)
        leaks = None if structure.is_closed[number] else matrix[states] @ (outside + 1.0)
        gaps.append(_class_gap(among(matrix, states), leaks))
    return float(max(min(gaps), 0))


def _class_gap(block: Matrix, leaks: np.ndarray | None) -> float:
    """`leaks` is each state's chance of leaving a class that is not closed."""
    law, reversible = solvers.balance(without_diagonal(block)), is_reversible(block)
    scaled = _scaled(as_sparse(block), law, reversible)
    if sparse.issparse(block) and len(law) > FEW_STATES:
        root = np.sqrt(law) if leaks is None else np.zeros(len(law))
        estimate, error = _sparse_estimate(scaled, root, reversible)
    else:
        estimate, error = _dense_estimate(scaled.toarray(), leaks is None, reversible)
    if error <= SOUGHT * estimate or error <= ACCEPTED * estimate > 1e-4:
        return estimate
    refined = _nearest_gap(block, leaks, law)
    if reversible and leaks is None and 2 * block.diagonal().min() < refined:
        # An eigenvalue near -1 is near 1 in the chain that takes two steps at a time.
        squared = _nearest_gap(block @ block, None, law)
        refined = squared / (1 + np.sqrt(1 - squared))
    lazy = block.diagonal().min() >= HOLDING
    certain = reversible or leaks is not None or (lazy and refined < HOLDING**2)
    if abs(refined - estimate) <= error and (certain or error <= 100 * DENSE_ERROR):
        return refined
    if error > max(ACCEPTED * estimate, 100 * DENSE_ERROR):
        _refuse(len(law))
    return estimate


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
    return gaps[0], DENSE_ERROR + 10 * abs(gaps[0] - gaps[-1])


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
    try:
        (value,), vector = solve(operator, 1, v0=start, tol=1e-2, maxiter=RESTARTS)
    except linalg.ArpackNoConvergence:
        return 0.5, 0.5
    vector = vector.ravel()
    residual = np.linalg.norm(advance(vector) / value - vector)
    return 1 - scale * abs(value) ** (1 / POWER), DENSE_ERROR + residual / POWER


def _nearest_gap(block: Matrix, leaks: np.ndarray | None, law: np.ndarray) -> float:
    """The least gap among the few eigenvalues nearest to 1."""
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

    if count <= 20:
        values = np.linalg.eigvals(np.column_stack([inverse(unit) for unit in np.eye(count)]))
        values = values[abs(values) > 1e-3 * abs(values).max()]
    else:
        operator = linalg.LinearOperator((count, count), inverse, dtype=float)
        start = np.random.default_rng(0).standard_normal(count)
        try:
            values = linalg.eigs(operator, 1, v0=start, ncv=10, tol=1e-8, maxiter=RESTARTS)[0]
        except linalg.ArpackNoConvergence:
            return np.nan
    shortfalls = 1 / values / longest
    return ((2 * shortfalls.real - abs(shortfalls) ** 2) / (1 + abs(1 - shortfalls))).min()


def _refuse(count: int) -> NoReturn:
    raise LimitError(
        f"The spectral gap cannot be found to two digits: the largest eigenvalues of a class of "
        f"{count:,} states are too crowded, or too sensitive to rounding. Use mixing_time()."
    )
