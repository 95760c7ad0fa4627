"""What a kernel's options come to, for a given number of coordinates."""

from contextlib import suppress
from typing import Any

import numpy as np

from sojourn.geometry.metric import BLOCK, Metric
from sojourn.support.errors import LimitError, OptionError
from sojourn.support.limits import DENSE_METRIC_DIMENSIONS

# The directions of a learned metric hold at most about this many numbers.
DIRECTION_NUMBERS = 2**19
FEWEST_WALKERS = 16


def metric_capacity(option: Any, size: int, copy: bool = False) -> int:
    """The most directions that the metric may have. It fixes the shape of the compiled code.

    One `copy` of several has fewer, as it is copied out of their stack for each transition.
    """
    full = option == "dense" if isinstance(option, str) else np.ndim(option) == 2
    if not full:
        return min(size, max((DIRECTION_NUMBERS >> 7 * copy) // size, 2 * BLOCK))
    if size > DENSE_METRIC_DIMENSIONS:
        raise LimitError(
            f"A dense metric is limited to {DENSE_METRIC_DIMENSIONS:,} dimensions, and the model "
            f'has {size:,}. Use metric="auto" or "low_rank".'
        )
    return size


def fixed_metric(option: Any, size: int) -> Metric | None:
    """The metric that the option gives outright, or None if it is to be learned."""
    if isinstance(option, str):
        return Metric.diagonal(np.ones(size)) if option == "identity" else None
    try:
        mass = np.asarray(option, dtype=float)
    except (TypeError, ValueError):
        raise OptionError(f"metric must be a name or a mass matrix; got {option!r}.") from None
    if mass.shape not in ((size,), (size, size)):
        raise OptionError(
            f"The model has {size} unconstrained coordinates, so a mass matrix has shape "
            f"{(size, size)}, or {(size,)} for its diagonal; got {mass.shape}."
        )
    diagonal = mass if mass.ndim == 1 else np.diag(mass)
    if np.isfinite(mass).all() and (diagonal > 0).all():
        if mass.ndim == 1:
            return Metric.diagonal(mass**-0.5)
        with np.errstate(all="ignore"):
            metric = Metric.from_precision(mass)
        asymmetry = np.abs((mass - mass.T) * metric.scale * metric.scale[:, None]).max()
        if asymmetry < 1e-6 and np.isfinite(metric.stretch).all():
            return metric
    raise OptionError("The mass matrix must be symmetric and positive definite.")


def proposal_metric(scale: Any, size: int) -> Metric:
    """The metric whose inverse is the covariance of the steps that `scale` asks for."""
    try:
        given = np.asarray(scale, dtype=float)
    except (TypeError, ValueError):
        raise OptionError(f"scale must be numbers; got {scale!r}.") from None
    if given.shape not in ((), (size,), (size, size)):
        raise OptionError(
            f"Metropolis moves {size} unconstrained coordinates here, so scale is one number, "
            f"{size} of them, or a covariance of shape {(size, size)}; got shape {given.shape}."
        )
    if given.ndim < 2 and (given > 0).all() and np.isfinite(given).all():
        return Metric.diagonal(np.broadcast_to(given, size).copy())
    if given.ndim == 2 and np.isfinite(given).all() and np.allclose(given, given.T, atol=0):
        with suppress(np.linalg.LinAlgError):
            return Metric.from_root(np.linalg.cholesky(given).T)
    raise OptionError("scale must be positive and finite, or a positive definite covariance.")


def walker_count(walkers: int | None, size: int) -> int:
    if walkers is not None and walkers < 2 * size:
        raise OptionError(
            f"{walkers} walkers cannot explore {size} coordinates: use at least {2 * size}."
        )
    return walkers or max(3 * size, FEWEST_WALKERS)
