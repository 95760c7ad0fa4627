"""Matrices with orthonormal columns, for NumPy and JAX alike. Any batch axes lead."""

from typing import Any

import numpy as np

UNROLLED_COLUMNS = 4
"""Up to this many, Gram-Schmidt written out beats a call of LAPACK, and compiles soon enough."""


def factorise(matrix: Any) -> tuple[Any, Any]:
    """A frame, and the upper triangle with a positive diagonal that takes it to `matrix`."""
    xp, p = matrix.__array_namespace__(), matrix.shape[-1]
    if p > UNROLLED_COLUMNS:
        frame, triangle = xp.linalg.qr(matrix)
        signs = xp.where(xp.diagonal(triangle, axis1=-2, axis2=-1) < 0, -1.0, 1.0)
        return frame * signs[..., None, :], triangle * signs[..., None]
    columns, entries = [matrix[..., j] for j in range(p)], []
    for j in range(p):
        length = xp.sqrt(_dot(columns[j], columns[j]))
        columns[j] = columns[j] * (1 / length)[..., None]
        entries += [*[xp.zeros_like(length)] * j, length]
        for later in range(j + 1, p):
            entries.append(_dot(columns[j], columns[later]))
            columns[later] = columns[later] - entries[-1][..., None] * columns[j]
    return xp.stack(columns, -1), xp.stack(entries, -1).reshape(*matrix.shape[:-2], p, p)


def inner(left: Any, right: Any) -> Any:
    """left' right."""
    if left.shape[-1] == 1:
        return _dot(left[..., 0], right[..., 0])[..., None, None]
    return left.mT @ right


def times(tall: Any, square: Any) -> Any:
    return tall * square if square.shape[-1] == 1 else tall @ square


def tangent(frame: Any, vector: Any) -> Any:
    """The part of `vector` along which the columns stay orthonormal."""
    overlap = inner(frame, vector)
    return vector - times(frame, (overlap + overlap.mT) / 2)


def determinant(matrix: Any) -> Any:
    """Small ones are written out, as a call of LAPACK would cost more than the rest of a step."""
    n = matrix.shape[-1]
    if n > 3:
        return matrix.__array_namespace__().linalg.det(matrix)
    if n == 1:
        return matrix[..., 0, 0]
    if n == 2:
        return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]
    (a, b, c), (d, e, f), (g, h, i) = ([matrix[..., j, k] for k in range(3)] for j in range(3))
    return a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)


def departure(matrix: Any) -> Any:
    """How far the columns are from orthonormal."""
    return abs(inner(matrix, matrix) - np.eye(matrix.shape[-1])).max(axis=(-2, -1))


def _dot(left: Any, right: Any) -> Any:
    """A short sum is written out, so that it vectorises along the batch."""
    if left.shape[-1] > UNROLLED_COLUMNS or left.ndim == 1:
        return (left * right).sum(axis=-1)
    first, *others = (left[..., i] * right[..., i] for i in range(left.shape[-1]))
    return sum(others, first)
