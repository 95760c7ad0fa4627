"""One face for SciPy's distributions: frozen or new-style, scalar or multivariate, or a list."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from sojourn.integration.checks import require_function
from sojourn.support.errors import ModelError


def law_of(distribution: Any, name: str) -> "Law":
    if isinstance(distribution, (list, tuple)) and distribution:
        return Independent([Law(part, name) for part in distribution])
    return Law(distribution, name)


def _method(distribution: Any, *names: str) -> Callable[..., Any] | None:
    return next(
        (getattr(distribution, name) for name in names if hasattr(distribution, name)), None
    )


class Law:
    """Draws have shape (n, *shape). `coordinates` is how many uniforms make one, or else 0."""

    def __init__(self, distribution: Any, name: str) -> None:
        self._distribution, self._name = distribution, name
        self._quantile = _method(distribution, "ppf", "icdf")
        if not _method(distribution, "rvs", "sample"):
            raise ModelError(
                f"{name} must be a SciPy distribution, such as scipy.stats.norm(0, 1), or a list "
                f"of independent ones; got {type(distribution).__name__}."
            )
        try:
            one = (
                self._quantile(0.5)
                if self._quantile
                else self._sample(2, np.random.default_rng(0))[0]
            )
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"{name} cannot be drawn from ({error}). Give it its parameters, as in "
                "scipy.stats.gamma(2)."
            ) from error
        if np.isnan(one).any():
            raise ModelError(f"{name} has parameters that are out of range: its draws are NaN.")
        self.shape: tuple[int, ...] = np.shape(one)
        self._factor = self._normal_factor()
        known = self._quantile or self._factor is not None
        self.coordinates = math.prod(self.shape) if known else 0

    def _normal_factor(self) -> np.ndarray | None:
        """For a multivariate normal, its principal axes, the longest first."""
        if not hasattr(self._distribution, "cov_object"):
            return None
        variances, turn = np.linalg.eigh(self._distribution.cov)
        return (turn * np.sqrt(np.maximum(variances, 0)))[:, ::-1]

    def _sample(self, count: int, rng: np.random.Generator, batch: tuple[int, ...] = ()) -> Any:
        if hasattr(self._distribution, "rvs"):
            return self._distribution.rvs(
                size=(count, *batch) if batch else count, random_state=rng
            )
        return self._distribution.sample(count, rng=rng)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        draws = self._sample(count, rng, self.shape if self._quantile else ())
        return np.reshape(draws, (count, *self.shape))

    def from_uniforms(self, uniforms: np.ndarray) -> np.ndarray:
        """Draws from rows of `coordinates` numbers in (0, 1)."""
        if not self._quantile:
            from scipy.special import ndtri

            assert self._factor is not None
            draws = self._distribution.mean + ndtri(uniforms) @ self._factor.T
            return draws.reshape(-1, *self.shape)
        draws = self._quantile(uniforms.reshape(-1, *self.shape))
        # A frozen discrete law gives its quantiles as floats, which could not index an array.
        whole = not hasattr(self._distribution, "logpdf") and (draws == np.round(draws)).all()
        return draws.astype(int) if whole else draws

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        if (method := _method(self._distribution, "logpdf", "logpmf")) is None:
            raise ModelError(f"{self._name} needs a logpdf or a logpmf.")
        # The new-style laws have both, and an infinite density at an atom.
        if hasattr(self._distribution, "icdf") and self._distribution.pmf(draws[:1]).any():
            method = self._distribution.logpmf
        if isinstance(self._distribution, _laws_of_columns()):
            return np.reshape(method(np.moveaxis(draws, 0, -1)), -1)
        return np.reshape(method(draws), (len(draws), -1)).sum(axis=1)


@cache
def _laws_of_columns() -> tuple[type, ...]:
    """Their densities want the draws along the last axis, unlike what they draw."""
    from scipy import stats

    examples = stats.dirichlet([1, 1]), stats.wishart(1, 1), stats.invwishart(1, 1)
    return tuple(map(type, examples))


class Independent(Law):
    """The parts side by side, as the columns of one array."""

    def __init__(self, parts: Sequence[Law]) -> None:
        self._parts = parts
        sizes = [math.prod(part.shape) for part in parts]
        self._cuts, self.shape = np.cumsum(sizes)[:-1], (sum(sizes),)
        self.coordinates = sum(sizes) if all(part.coordinates for part in parts) else 0

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([part.draw(count, rng).reshape(count, -1) for part in self._parts])

    def from_uniforms(self, uniforms: np.ndarray) -> np.ndarray:
        pairs = zip(self._parts, np.hsplit(uniforms, self._cuts), strict=True)
        return np.hstack([part.from_uniforms(own).reshape(own.shape) for part, own in pairs])

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        pairs = zip(self._parts, np.hsplit(draws, self._cuts), strict=True)
        return np.sum(
            [part.log_density(own.reshape(-1, *part.shape)) for part, own in pairs], axis=0
        )


def taking_draws(function: Callable[..., Any], law: Law, name: str) -> Callable[..., Any]:
    """A scalar law's draws have shape (n,), but a function for `integrate` says x[:, 0]."""
    require_function(function, name)
    if law.shape:
        return function

    def either_way(draws: np.ndarray) -> Any:
        try:
            return function(draws)
        except IndexError:
            return function(draws[:, None])

    return either_way
