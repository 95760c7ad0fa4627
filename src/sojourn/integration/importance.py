"""Draws from a density that is known up to a constant, by way of a proposal."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.integration.checks import checked, describe
from sojourn.integration.laws import Law, law_of, taking_draws
from sojourn.integration.options import generator
from sojourn.integration.tally import HEAVY_K, spread
from sojourn.integration.witnesses import effective_count
from sojourn.support.errors import ConvergenceWarning, ModelError
from sojourn.support.estimate import Estimate, with_error
from sojourn.support.limits import require_room
from sojourn.support.options import require_whole
from sojourn.support.pareto import k_limit, pareto_k

BATCH = 2**16
# With fewer effective draws than this, neither a standard error nor k can be relied on.
LEAST_EFFECTIVE = 50
# If no term of a mean is this many times the usual size, the shape of their tail does not matter.
MILD = 4


class Ratio:
    """The log of the user's density over that of the proposal."""

    def __init__(self, log_density: Callable[..., Any], proposal: Any) -> None:
        self.law = law_of(proposal, "The proposal")
        self._function = taking_draws(log_density, self.law, "log_density")

    def require_room(self, samples: int, extra: int) -> None:
        require_room(8 * samples * (math.prod(self.law.shape) + extra), "Ask for fewer samples.")

    def log_density(self, draws: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            logs = checked(self._function(draws.copy()), len(draws), "log_density")
        if logs.size != len(draws):
            raise ModelError(
                f"log_density must return one number a draw; it returned shape {logs.shape}. "
                "Sum over the coordinates with axis=1."
            )
        return logs.reshape(-1).astype(float)

    def __call__(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, and the log ratio."""
        logs = self.log_density(draws)
        with np.errstate(all="ignore"):
            ratios = np.where(logs == -np.inf, logs, logs - self.law.log_density(draws))
        if not (legal := ratios < np.inf).all():
            first = legal.argmin()
            raise ModelError(
                f"log_density returned {logs[first]} at x = {describe(draws[first])}, which gives "
                "no finite weight. Return -inf where the density is zero."
            )
        return logs, ratios


def _shape_of_tail(terms: np.ndarray) -> float:
    """Pareto k of the sizes of a mean's terms, or -inf if none of them stands out."""
    sizes = np.abs(terms)
    return pareto_k(sizes) if sizes.max() > MILD * sizes.mean() else -math.inf


@dataclass(frozen=True, eq=False, repr=False)
class WeightedDraws:
    """`weights` sum to one. `log_weights` are the log density less that of the proposal."""

    draws: np.ndarray
    log_weights: np.ndarray
    weights: np.ndarray
    ess: float
    pareto_k: float
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    _law: Law

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def evaluations(self) -> int:
        return len(self.draws)

    def _estimate(self, value: Any, error: Any, problems: tuple[str, ...] = ()) -> Estimate:
        problems = self.problems + problems
        return Estimate(
            value=value,
            error=error,
            evaluations=self.evaluations,
            converged=not problems,
            problems=problems,
            notes=self.notes,
        )

    @property
    def log_normaliser(self) -> Estimate:
        """The log of the integral of the density, over the proposal's support."""
        heaviest, count = self.weights.argmax(), len(self.draws)
        value = self.log_weights[heaviest] - math.log(count * self.weights[heaviest])
        return self._estimate(float(value), float(self.weights.std(ddof=1) * math.sqrt(count)))

    def expectation(self, h: Callable[[np.ndarray], Any]) -> Estimate:
        """The mean of `h` under the density. It is called only on draws that have any weight."""
        kept = self.weights > 0
        draws, weights = self.draws[kept], self.weights[kept]
        values = checked(taking_draws(h, self._law, "h")(draws.copy()), len(draws), "h")
        rows = values.reshape(len(draws), -1).T.astype(float)
        if not (finite := np.isfinite(rows).all(axis=0)).all():
            raise ModelError(f"h is not finite at x = {describe(draws[finite.argmin()])}.")
        value = rows @ weights
        terms = (rows - value[:, None]) * weights
        problems: tuple[str, ...] = ()
        if self.converged and (k := max(map(_shape_of_tail, terms))) > k_limit(len(draws)):
            problems = (f"The weighted values of h are too heavy-tailed (Pareto k {k:.2f}).",)
            warnings.warn(problems[0], ConvergenceWarning, stacklevel=2)
        shape = values.shape[1:]
        return self._estimate(value.reshape(shape)[()], spread(terms).reshape(shape)[()], problems)

    def resample(self, count: int, seed: Any = None) -> np.ndarray:
        """Draws of equal weight, with repeats."""
        require_whole("count", count, optional=False)
        return generator(seed).choice(self.draws, count, p=self.weights)

    def __repr__(self) -> str:
        log = self.log_normaliser
        lines = [
            f"{len(self.draws):,} weighted draws: ESS {self.ess:,.0f}, "
            f"Pareto k {self.pareto_k:.2f}, log normaliser {with_error(log.value, log.error)}",
            f"Verdict: {'good' if self.converged else 'BAD'}.",
        ]
        lines += [f"- {problem}" for problem in self.problems]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def importance_sample(
    log_density: Callable[[np.ndarray], Any], proposal: Any, samples: int, *, seed: Any = None
) -> WeightedDraws:
    """Draws from a SciPy distribution, weighted to a density that need not be normalised."""
    require_whole("samples", samples, least=2, optional=False)
    ratio = Ratio(log_density, proposal)
    ratio.require_room(samples, extra=4)
    draws = ratio.law.draw(samples, generator(seed))
    batches = np.array_split(draws, math.ceil(samples / BATCH))
    log_weights = np.concatenate([ratio(batch)[1] for batch in batches])
    if (greatest := log_weights.max()) == -np.inf:
        raise ModelError("The density is zero at every draw. Use a proposal that covers it.")
    weights = np.exp(log_weights - greatest)
    weights /= weights.sum()
    ess, k = effective_count(weights), pareto_k(weights)
    problems, notes = _judge(ess, k if _shape_of_tail(weights) > -math.inf else -math.inf, samples)
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return WeightedDraws(draws, log_weights, weights, ess, k, problems, notes, ratio.law)


def _judge(ess: float, k: float, samples: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    problems, advice = [], "Use a proposal that is nearer the density, with heavier tails."
    if k > (limit := k_limit(samples)):
        problems.append(f"The weights are too heavy-tailed: Pareto k is {k:.2f}, over {limit:.2f}.")
    if ess < LEAST_EFFECTIVE:
        problems.append(
            f"The weights leave {ess:.1f} effective draws; {LEAST_EFFECTIVE} are needed."
        )
    if problems:
        problems[-1] += f" {advice}" if ess < samples / 2 else " Take more samples."
    elif k > HEAVY_K:
        return (), (f"Pareto k is {k:.2f}, so errors may be understated. {advice}",)
    return tuple(problems), ()
