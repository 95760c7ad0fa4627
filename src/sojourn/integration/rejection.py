"""Exact draws by rejection, with a check that the envelope covers the density."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sojourn.integration.checks import describe
from sojourn.integration.importance import BATCH, Ratio
from sojourn.integration.options import generator
from sojourn.support.errors import LimitError, ModelError, OptionError
from sojourn.support.estimate import Estimate
from sojourn.support.options import require_whole
from sojourn.support.progress import Progress, Status

# The envelope is checked at this many proposals at least, however few draws are wanted.
LEAST_PROPOSALS = 2**12
MOST_PROPOSALS = 10**9
# The acceptance rate is taken as known after this many proposals.
PATIENCE = 2**20
# A density may touch its envelope, to within this share of the size of the logs.
ROUNDING = 1e-9
# The proposal's tails are probed down to this probability.
LEAST_TAIL, PROBES = 1e-15, 256
# A breach is harmless where the density is this many e-folds below its greatest.
NEGLIGIBLE = 30


@dataclass(frozen=True, eq=False, repr=False)
class AcceptedDraws:
    """`headroom` is how far `log_bound` was above the greatest log ratio that was seen."""

    draws: np.ndarray
    acceptance_rate: float
    evaluations: int
    headroom: float
    log_normaliser: Estimate
    converged = True
    problems = ()

    def __len__(self) -> int:
        return len(self.draws)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.draws, dtype, copy=copy)

    def __repr__(self) -> str:
        return (
            f"{len(self):,} draws at an acceptance rate of {self.acceptance_rate:.3g}. "
            f"The envelope held, by {self.headroom:.2g} in logs."
        )


def rejection_sample(
    log_density: Callable[[np.ndarray], Any],
    proposal: Any,
    log_bound: float,
    samples: int,
    *,
    seed: Any = None,
    max_proposals: int = MOST_PROPOSALS,
    progress: bool | None = None,
) -> AcceptedDraws:
    """`samples` draws from a density with log_density(x) <= log_bound + proposal.logpdf(x).

    If any point breaks that bound, the draws would be wrong, so it raises `ModelError`.
    """
    require_whole("samples", samples, optional=False)
    require_whole("max_proposals", max_proposals, optional=False)
    if (
        np.ndim(log_bound)
        or not isinstance(np.asarray(log_bound).item(), Real)
        or not math.isfinite(log_bound)
    ):
        raise OptionError(f"log_bound must be a finite number; got {log_bound!r}.")
    ratio, rng, log_bound = Ratio(log_density, proposal), generator(seed), float(log_bound)
    ratio.require_room(2 * samples, extra=0)
    kept: list[np.ndarray] = []
    accepted, proposed, probed, expected, greatest = 0, 0, 0, 0.0, -math.inf

    def status() -> Status:
        return "sampling", min(accepted, samples), samples

    with Progress(progress) as bar:
        while accepted < samples:
            needed = (samples - accepted) * proposed / max(expected, 1e-300)
            if proposed >= min(PATIENCE, max_proposals) and proposed + needed > max_proposals:
                raise LimitError(_too_slow(expected / proposed, greatest, max_proposals))
            draws = ratio.law.draw(int(min(max(1.1 * needed, LEAST_PROPOSALS), BATCH)), rng)
            logs, ratios = ratio(draws)
            _require_covered(draws, logs, ratios, log_bound)
            if not proposed:
                probed = _probe_tails(ratio, logs.max(), log_bound, rng)
            chances = np.exp(ratios - log_bound)
            kept.append(draws[rng.random(len(draws)) < chances])
            accepted, proposed = accepted + len(kept[-1]), proposed + len(draws)
            expected, greatest = expected + chances.sum(), max(greatest, ratios.max())
            bar.show(status)
    rate = accepted / proposed
    normaliser = Estimate(
        value=log_bound + math.log(rate),
        error=math.sqrt((1 - rate + 1 / proposed) / accepted),
        evaluations=proposed,
        converged=True,
    )
    headroom = max(log_bound - float(greatest), 0)
    return AcceptedDraws(
        np.concatenate(kept)[:samples], rate, proposed + probed, headroom, normaliser
    )


def _too_slow(rate: float, greatest: float, limit: int) -> str:
    if greatest == -math.inf:
        return "The density was zero at every proposal. Use a proposal that covers it."
    return (
        f"At an acceptance rate of {rate:.2g}, the draws would take over {limit:,} proposals. The "
        f"greatest log ratio seen is {greatest:.6g}: bring log_bound nearer to it, use a closer "
        "proposal, or raise max_proposals."
    )


def _require_covered(
    draws: np.ndarray, logs: np.ndarray, ratios: np.ndarray, log_bound: float
) -> None:
    breaches = ratios > log_bound + ROUNDING * (1 + abs(log_bound) + np.abs(logs))
    if breaches.any():
        worst = np.where(breaches, ratios, -np.inf).argmax()
        raise ModelError(
            f"The envelope is too low: at x = {describe(draws[worst])}, log_density exceeds the "
            f"proposal's by {ratios[worst]:.9g}, and log_bound is {log_bound:.9g}. Raise log_bound "
            "to at least that or, if the point is far out, use a proposal with heavier tails."
        )


def _probe_tails(ratio: Ratio, top: float, log_bound: float, rng: np.random.Generator) -> int:
    """A proposal with tails too light fails just where it draws nothing. Returns the calls made."""
    law = ratio.law
    if not law.coordinates:
        return 0
    uniforms, tails = rng.random((PROBES, law.coordinates)), LEAST_TAIL ** rng.random(PROBES) / 2
    far = np.where(rng.random(PROBES) < 0.5, tails, 1 - tails)
    uniforms[np.arange(PROBES), rng.integers(law.coordinates, size=PROBES)] = far
    with np.errstate(all="ignore"):
        x = law.from_uniforms(uniforms)
        logs = ratio.log_density(x)
        ratios = logs - law.log_density(x)
    counted = np.isfinite(ratios) & (logs > top - NEGLIGIBLE)
    _require_covered(x[counted], logs[counted], ratios[counted], log_bound)
    return PROBES
