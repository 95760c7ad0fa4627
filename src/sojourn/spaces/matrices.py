"""Spaces of positive definite matrices, against Lebesgue measure on the free triangle."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from sojourn.spaces.base import MEMBERSHIP_TOLERANCE, Shape, ShapeLike, Size, Space
from sojourn.support.errors import ModelError


class Correlation(Space):
    """`k` x `k` correlation matrices, sampled by the atanh of canonical partial correlations."""

    requirement = "symmetric and positive definite, with ones on the diagonal"

    def __init__(self, k: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (k, k))

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], _pairs(shape[-1]))

    def constrain(self, free: Array) -> tuple[Array, Array]:
        return _correlation(free, _side(free.shape[-1]))

    def unconstrain(self, value: Any) -> Any:
        return _partial_correlations(value)


class Covariance(Space):
    """`k` x `k` covariance matrices, sampled as log standard deviations and a correlation matrix.

    Apart from the correlations, the scales can differ by any factor at no cost to the sampler.
    """

    requirement = "symmetric and positive definite"

    def __init__(self, k: Size, *, shape: ShapeLike = ()) -> None:
        super().__init__(shape, (k, k))

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], shape[-1] + _pairs(shape[-1]))

    def constrain(self, free: Array) -> tuple[Array, Array]:
        k = _side(free.shape[-1]) - 1
        log_sd = free[..., :k]
        correlation, log_jacobian = _correlation(free[..., k:], k)
        value = correlation * jnp.exp(log_sd[..., :, None] + log_sd[..., None, :])
        return value, log_jacobian + ((k + 1) * log_sd + math.log(2)).sum()

    def unconstrain(self, value: Any) -> Any:
        xp = value.__array_namespace__()
        sd = xp.sqrt(xp.diagonal(value, axis1=-2, axis2=-1))
        correlation = value / (sd[..., :, None] * sd[..., None, :])
        return xp.concatenate([xp.log(sd), _partial_correlations(correlation)], axis=-1)


def _pairs(k: int) -> int:
    if k < 1:
        raise ModelError("A Correlation or Covariance needs at least one row.")
    return k * (k - 1) // 2


def _side(pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * pairs)) // 2


def _correlation(free: Array, k: int) -> tuple[Array, Array]:
    """The C-vine of Lewandowski, Kurowicka and Joe (2009)."""
    rows, columns = np.tril_indices(k, -1)
    below = jnp.zeros((*free.shape[:-1], k, k)).at[..., rows, columns].set(free)
    # log(1 - tanh^2): the share of its row's variance that a partial correlation leaves.
    log_left = 2 * (math.log(2) - jnp.logaddexp(below, -below))
    factor = (jnp.tanh(below) + np.eye(k)) * jnp.exp((jnp.cumsum(log_left, -1) - log_left) / 2)
    lower = jnp.tril(factor @ factor.mT, -1)
    return lower + lower.mT + np.eye(k), (log_left * (k - np.arange(k)) / 2).sum()


def _partial_correlations(matrix: Any) -> Any:
    xp, k = matrix.__array_namespace__(), matrix.shape[-1]
    rows, columns = np.tril_indices(k, -1)
    mirrored = xp.where(np.eye(k, dtype=bool), 1.0, matrix.mT)
    symmetric = (abs(matrix - mirrored) <= MEMBERSHIP_TOLERANCE).all()
    try:
        factor = xp.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        factor = np.full(matrix.shape, np.nan)  # as JAX gives
    left = xp.cumsum(factor[..., ::-1] ** 2, axis=-1)[..., ::-1]
    free = xp.arctanh(factor[..., rows, columns] / xp.sqrt(left[..., rows, columns]))
    return xp.where(symmetric, free, np.nan)
