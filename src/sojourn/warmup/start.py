"""Where each chain begins."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sojourn.model.data import first_non_finite
from sojourn.model.indices import check_indices
from sojourn.model.layout import Layout
from sojourn.spaces.base import START_RADIUS
from sojourn.support.errors import GradientError, ModelError, OptionError
from sojourn.support.text import listing
from sojourn.warmup.probe import Probe, Summits

CLIMB_BUDGET = 1000
DIFFERENCED_BUDGET = 60
"""For a density without a gradient, where each one costs many evaluations."""
# After some failures at the usual radius, the search goes on at radii from 0.01 to 100,000.
USUAL_TRIES, MOST_TRIES = 10, 2000
SEARCH_OPERATIONS = 2e10
"""The search of an expensive model gives up sooner, at a few seconds' worth of arithmetic."""
NEARBY_TRIES = 60
MOST_AFTER_ERRORS = 100
"""A black box that keeps raising an error more likely has a fault than a small support."""


def given_positions(layout: Layout, init: Any, chains: int) -> np.ndarray:
    """Each chain's position as far as `init` gives it, and NaN elsewhere."""
    if init is None or isinstance(init, Mapping):
        return np.tile(layout.unconstrain(init or {}, "init"), (chains, 1))
    if not isinstance(init, list | tuple) or len(init) != chains:
        raise OptionError(
            f"init must be a dict of values by parameter, or a list of {chains}, one a chain."
        )
    return np.array([layout.unconstrain(values, "init") for values in init])


class Starts:
    """Climbs from a random point for each chain. `steep` marks the coordinates whose gradient a
    kernel needs."""

    def __init__(
        self, probe: Probe, given: np.ndarray, seeds: Sequence[int], steep: np.ndarray
    ) -> None:
        self.probe, self.layout, self.given, self.steep = probe, probe.layout, given, steep
        self.generators = [np.random.default_rng(seed) for seed in seeds]
        self.tries = np.ones(len(given), int)
        # Pairs of chains start opposite each other, so not all fall on one side of a ridge.
        boxes = [
            (-1) ** chain * self._box(np.random.default_rng([seeds[chain // 2], 1]), START_RADIUS)
            for chain in range(len(given))
        ]
        with probe.tolerating(ArithmeticError, ValueError):
            self.found = self._climb(np.arange(len(given)), self.layout.start(np.array(boxes)))
            self._search()
        self._check()
        if self.layout.frames:
            settled = probe.at(self.layout.settle(self.found.positions))
            self.found = settled._replace(variances=self.found.variances)

    @property
    def scale(self) -> np.ndarray:
        """A first guess of each coordinate's sd."""
        with np.errstate(all="ignore"):
            scale = np.exp(np.median(np.log(self.found.variances), axis=0) / 2)
        return np.where(self.probe.smooth & np.isfinite(scale) & (scale > 0), scale, 1)

    def _usable(self, found: Summits) -> np.ndarray:
        return np.isfinite(found.levels) & np.isfinite(found.gradients[:, self.steep]).all(axis=1)

    def _climb(self, chains: np.ndarray, candidates: np.ndarray) -> Summits:
        free = np.isnan(self.given[chains])
        positions = np.where(free, candidates, self.given[chains])
        budget = DIFFERENCED_BUDGET if self.probe.differenced else CLIMB_BUDGET
        margin = self.probe.smooth.sum() / 2
        if (free == free[0]).all():
            return self.probe.climb(positions, free[0], budget, margin)
        each = (
            self.probe.climb(p[None], f, budget, margin)
            for p, f in zip(positions, free, strict=True)
        )
        return Summits.joined(each)

    def _search(self) -> None:
        def anywhere(generator: np.random.Generator, attempt: int) -> np.ndarray:
            radius = START_RADIUS if attempt < USUAL_TRIES else 10 ** generator.uniform(-2, 5)
            start = self.layout.start(self._box(generator, radius))
            # Latent counts and indicators must often be at least what was seen, or at most.
            ends = self.layout.integer_ends[1 - attempt % 2]
            return np.where(np.isfinite(ends) & (attempt < USUAL_TRIES // 2), ends, start)

        def nearby(generator: np.random.Generator, attempt: int) -> np.ndarray:
            centre = self.found.positions[self._usable(self.found).argmax()]
            return centre + self._box(generator, START_RADIUS / 2**attempt) * self.probe.smooth

        cost = self.probe.target.form.operations * self.probe.gradient_evaluations
        self._retry(anywhere, int(np.clip(SEARCH_OPERATIONS / cost, USUAL_TRIES, MOST_TRIES)))
        if self._usable(self.found).any():
            self._retry(nearby, NEARBY_TRIES)

    def _retry(
        self, candidate: Callable[[np.random.Generator, int], np.ndarray], most: int
    ) -> None:
        for attempt in range(most):
            chains = np.flatnonzero(~self._usable(self.found) & np.isnan(self.given).any(axis=1))
            host = self.probe.target.host
            if not len(chains) or (host and host.overlooked and attempt >= MOST_AFTER_ERRORS):
                return
            found = self._climb(
                chains, np.array([candidate(self.generators[c], attempt) for c in chains])
            )
            usable = self._usable(found)
            self.tries[chains] += 1
            for kept, new in zip(self.found, found, strict=True):
                kept[chains[usable]] = new[usable]

    def _box(self, generator: np.random.Generator, radius: float) -> np.ndarray:
        """A random point; far out, often all on one side of zero, as supports tend to be."""
        point = generator.uniform(-radius, radius, self.layout.size)
        one_sided = radius != START_RADIUS and generator.random() < 0.5
        return np.copysign(point, point[0]) if one_sided else point

    def _check(self) -> None:
        target = self.probe.target
        for bound in target.density, *target.extras.values():
            check_indices(bound, self.layout, self.found.positions[0])
        if len(failed := np.flatnonzero(~self._usable(self.found))):
            if target.host is not None and target.host.overlooked is not None:
                raise target.host.overlooked
            finite = np.isfinite(self.found.levels[failed[0]])
            raise (GradientError if finite else ModelError)(self._why_not(failed[0]))

    def _why_not(self, chain: int) -> str:
        level, broken = self.found.levels[chain], ~np.isfinite(self.found.gradients[chain])
        names = listing(self.layout.names(broken if broken.any() else np.ones_like(broken)))
        random = np.isnan(self.given[chain]).any()
        place = f"at any of {self.tries[chain]:,} starts" if random else "at init"
        if np.isfinite(level):
            message = f"The gradient with respect to {names} is not finite {place}."
            advice = (
                "Look for a root or a logarithm of zero, or for jnp.where with a NaN or an "
                "infinity in the branch that is not taken."
            )
        else:
            message = f"The log density of {names} is not finite {place}: it is {level}."
            advice = (
                "Check that each parameter's space matches its support, such as sj.Positive() for "
                "a scale, or pass init= with values at which the density is finite."
            )
        if datum := first_non_finite(self.probe.target.density.data):
            advice = f"In the data, {datum}: remove or fill in such values."
        return f"{message} {advice}"
