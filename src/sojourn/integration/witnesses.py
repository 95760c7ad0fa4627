"""Points from one run, kept to expose what another plan misses.

A plan that overlooks a peak, or cuts a corner off the support, looks precise by its own points.
"""

from dataclasses import dataclass, field

import numpy as np

from sojourn.integration.plan import Plan
from sojourn.integration.replicates import Replicates

# A run has not been where its weights would be this many times the greatest that it has met.
BEYOND = 2


@dataclass(eq=False)
class Witnesses:
    """Points, the sizes of their values, and the mass that each stands for."""

    x: np.ndarray
    sizes: np.ndarray
    masses: np.ndarray
    factors: dict[Plan, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def missed_by(self, tally: Replicates) -> np.ndarray:
        """Their mass in places to which this piece's points have not been."""
        if tally.plan not in self.factors:
            self.factors[tally.plan] = tally.plan.factors_at(self.x)
        shares, factors = self.factors[tally.plan]
        weights = self.sizes * factors[tally.piece]
        if not (beyond := weights > BEYOND * tally.greatest[:, None]).any():
            return np.zeros(len(weights))
        # More mass than weight / count would have been hit by now.
        masses = np.minimum(self.masses * shares[tally.piece], weights / tally.count)
        return masses.sum(axis=1, where=beyond)


def summon(tallies: list[Replicates], picks: list[tuple[np.ndarray, np.ndarray]]) -> Witnesses:
    """From the kept points of each piece, as `thin` picked them, and its later records."""
    plan, parts = tallies[0].plan, []
    for tally, (chosen, chances) in zip(tallies, picks, strict=True):
        points, values, _ = tally.sample()
        at = np.hstack([points.take(chosen, axis=1), *(record.points for record in tally.records)])
        sizes = np.abs(np.hstack([values[:, chosen], *(record.values for record in tally.records)]))
        among = np.concatenate([chances * points.shape[1], [tally.count] * len(tally.records)])
        x, factor = plan.place(tally.piece, at)
        own = np.zeros((len(tallies), len(among)))
        own[tally.piece] = factor
        parts.append((x, sizes, sizes * factor / among, own))
    x, sizes, masses, own = map(np.hstack, zip(*parts, strict=True))
    return Witnesses(x, sizes, masses, {plan: (own > 0, own)})


def thin(
    weights: np.ndarray, count: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to about `count` indices, each picked with a chance in proportion to its weight."""
    chances = np.minimum(weights * (count / weights.sum()), 1)
    chosen = (rng.random(len(weights)) < chances).nonzero()[0]
    return chosen, chances[chosen]


def effective_count(weights: np.ndarray) -> float:
    """How many equal weights would give as precise a mean (Kish)."""
    scaled = weights / (weights.max() + 1e-320)
    return float(scaled.sum() ** 2 / max(scaled @ scaled, 1))


def tempered(weights: np.ndarray, least: float) -> np.ndarray:
    """Weights to the greatest power, up to 1, that leaves enough effective points to learn from."""
    for _ in range(24):
        if effective_count(weights) >= min(least, np.count_nonzero(weights) / 2):
            break
        weights = weights**0.7
    return weights
