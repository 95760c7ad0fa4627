"""The law after a number of steps, and how many steps bring it near the stationary one."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from sojourn.markov.arrays import Matrix, as_dense, require_cells
from sojourn.support.errors import LimitError
from sojourn.support.progress import Progress

# A square of this many states takes 128 MB and a few seconds.
MOST_SQUARED_STATES = 4000
# Work is counted in the multiplications of a vector times a matrix, about a nanosecond each. A call
# costs this many, and a product of two matrices does this many in the time of one.
CALL_WORK, PRODUCT_SPEED = 3000, 30
MOST_WORK = 10**11
# Past that limit, this much is spent on the chance that the chain has settled by then.
TRIAL_WORK = 3 * 10**9
SETTLED = 1e-12
# Squaring this often passes the largest float.
MOST_SQUARINGS = 1023


def distance(laws: np.ndarray, limit: np.ndarray) -> float:
    """In total variation; of several laws, the greatest."""
    return float(abs(laws - limit).sum(axis=-1).max() / 2)


def after(
    matrix: Matrix, law: np.ndarray, steps: list[int], limit: Callable[[], np.ndarray]
) -> np.ndarray:
    """A row for each number of steps. `limit` gives the long-run law from this start."""
    count, last = len(law), max(steps, default=0)
    require_cells(len(steps) * count, f"{len(steps):,} laws", "Ask for fewer steps at a time.")
    squaring = last.bit_length() * (_squaring_work(count) + len(steps) * count**2 / PRODUCT_SPEED)
    if count <= MOST_SQUARED_STATES and squaring < last * _step_work(matrix):
        return _by_squaring(matrix, law, steps)
    too_long = last * _step_work(matrix) > MOST_WORK
    settled = limit() if too_long else None
    found = dict.fromkeys(steps, settled)
    for step, now in _walk(matrix, law, TRIAL_WORK // _step_work(matrix) if too_long else last):
        if step in found:
            found[step] = now / now.sum()
        if settled is not None and distance(now, settled) < SETTLED:
            break
    else:
        if too_long:
            raise LimitError(
                f"The limit for this chain is {MOST_WORK // _step_work(matrix):,} steps, and it is "
                f"not stationary after {step:,}. Go in stages, each from the law of the last."
            )
    return np.array([found[step] for step in steps]).reshape(len(steps), count)


def _by_squaring(matrix: Matrix, law: np.ndarray, steps: list[int]) -> np.ndarray:
    laws = np.tile(law, (len(steps), 1))
    for bit, power in zip(range(max(steps).bit_length()), _squares(matrix), strict=False):
        due = np.array([step >> bit & 1 for step in steps], bool)
        laws[due] = laws[due] @ power
    return laws


def _squares(matrix: Matrix) -> Iterator[np.ndarray]:
    """P, P^2, P^4, ... Left alone, the rounding in a row's sum would double with each."""
    power = as_dense(matrix)
    while True:
        yield power
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)


def _walk(matrix: Matrix, law: np.ndarray, last: int) -> Iterator[tuple[int, np.ndarray]]:
    forward, step = matrix.T, 0
    with Progress(None) as progress:
        while step < last:
            yield step, law
            law, step = forward @ law, step + 1
            progress.show(lambda: ("stepping", step, last))  # noqa: B023 (called at once)
        yield step, law


def _step_work(matrix: Matrix) -> int:
    # A dense product runs several entries at a time.
    return CALL_WORK + (
        matrix.nnz + matrix.shape[0] if sparse.issparse(matrix) else matrix.size // 4
    )


def _squaring_work(count: int) -> int:
    return 3 * CALL_WORK + count**3 // PRODUCT_SPEED


def mixing_time(
    matrix: Matrix, law: np.ndarray | None, limit: Callable[[], np.ndarray], tolerance: float
) -> float:
    """The first step that is within `tolerance` of the limit, from `law` or from every state."""
    count = matrix.shape[0]
    squarable = count <= MOST_SQUARED_STATES
    if law is None and not squarable:
        raise LimitError(
            f"The mixing time from the worst start follows all {count:,} starts at once, and the "
            f"limit is {MOST_SQUARED_STATES:,}. Name one with start=, or use spectral_gap()."
        )
    settled = limit()
    if law is None:
        return _bisected(matrix, np.eye(count), settled, tolerance)
    work = _squaring_work(count) if squarable else 5 * TRIAL_WORK
    for step, now in _walk(matrix, law, work // _step_work(matrix)):
        if distance(now, settled) <= tolerance:
            return step
    if not squarable:
        raise LimitError(
            f"After {step:,} steps, the limit for this chain, the distance is still "
            f"{distance(now, settled):.3g}. Use 1 / spectral_gap() as the scale of the mixing time."
        )
    return _bisected(matrix, law, settled, tolerance)


def _bisected(matrix: Matrix, laws: np.ndarray, limit: np.ndarray, tolerance: float) -> float:
    """The distance never grows, so the last step above the tolerance is found bit by bit."""
    if distance(laws, limit) <= tolerance:
        return 0
    powers: list[np.ndarray] = []
    for power in _squares(matrix):
        if distance(power if laws.ndim == 2 else laws @ power, limit) <= tolerance:
            break
        if len(powers) == MOST_SQUARINGS:
            return math.inf
        powers.append(power)
        require_cells(len(powers) * power.size, "The matrix's powers", "Use spectral_gap().")
    steps = 0
    while powers:
        power = powers.pop()
        further = power if laws.ndim == 2 and not steps else laws @ power
        if distance(further, limit) > tolerance:
            laws, steps = further, steps + 2 ** len(powers)
    return steps + 1
