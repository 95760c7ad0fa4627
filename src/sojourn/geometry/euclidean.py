"""Flat space with a constant metric, integrated by leapfrog."""

from typing import Any, NamedTuple

from jax import Array

from sojourn.geometry.base import Density, Phase, Point, evaluate
from sojourn.geometry.metric import BlockFactor, MatrixFactor


class Euclidean(NamedTuple):
    """H = -log p(x) + |u|^2 / 2, where u = A' momentum and A A' is the inverse mass matrix.

    With `frequency` zero, a step of size h is the textbook leapfrog: kick h / 2, drift h, kick
    h / 2. With frequency w, the kicks are tan(w h / 2) / w and the drift is sin(w h) / w. That is
    as reversible and volume-preserving, and of the same order, but exact for a normal density of
    curvature w^2 in the metric, wherever its centre. The energy error then comes only from what
    the metric has not learned, which allows longer steps.
    """

    factor: MatrixFactor | BlockFactor
    frequency: Any

    def lift(self, point: Point, noise: Array) -> Phase:
        return Phase(point, noise, self.factor.transposed_times(point.gradient))

    def step(self, phase: Phase, step_size: Array, density: Density) -> Phase:
        position, momentum = self.depart(phase, step_size)
        return self.arrive(evaluate(density, position), momentum, step_size)

    def depart(self, phase: Phase, step_size: Array) -> tuple[Array, Array]:
        """The first kick and the drift: the new position, and the momentum halfway."""
        kick, drift = self.coefficients(step_size)
        momentum = phase.momentum + kick * phase.cache
        return phase.point.position + drift * self.factor.times(momentum), momentum

    def arrive(self, point: Point, momentum: Array, step_size: Array) -> Phase:
        """The second kick."""
        force = self.factor.transposed_times(point.gradient)
        return Phase(point, momentum + self.coefficients(step_size)[0] * force, force)

    def coefficients(self, step_size: Array) -> tuple[Array, Array]:
        # Pade's approximation of the tangent: exactness needs only that kick and drift share it.
        square = (self.frequency * step_size / 2) ** 2
        kick = step_size / 2 * ((15 - square) / (15 - 6 * square))
        return kick, 2 * kick / (1 + (self.frequency * kick) ** 2)

    def energy(self, phase: Phase) -> Array:
        return 0.5 * (phase.momentum @ phase.momentum) - phase.point.log_density

    def heading(self, phase: Phase) -> Array:
        return phase.momentum
