"""`log_evidence`: the integral of a model's density, by bridge sampling from a result."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array

from sojourn.geometry.mixture import Mixture
from sojourn.kernels.randomness import fork
from sojourn.kernels.tempering import FittedReference
from sojourn.model.form import Form
from sojourn.model.layout import Layout
from sojourn.model.model import Model
from sojourn.model.target import Target
from sojourn.results.evidence import from_bridge
from sojourn.results.fit import Fit
from sojourn.run.summing import summable, summed_out
from sojourn.run.workers import Workers
from sojourn.support.cores import available_cores
from sojourn.support.errors import ConvergenceWarning, OptionError
from sojourn.support.estimate import Estimate
from sojourn.support.options import require_whole
from sojourn.warmup.mixtures import Kinds
from sojourn.warmup.modes.clouds import Cloud
from sojourn.warmup.modes.mode import Mode, mixture_of
from sojourn.warmup.probe import Probe

FEWEST_DRAWS, FEWEST_IN_MODE = 40, 20
PROPOSALS_A_DRAW = 2
LARGEST_ERROR = 0.2
"""Past this the laws overlap so little that the error is itself unreliable."""
MISMATCH = 1e-4
"""The share by which a draw's log density may differ from the one that the result holds."""


def log_evidence(model: Model, fit: Fit, data: Any = None, *, seed: int | None = None) -> Estimate:
    """The log of the integral of `model`'s density, from draws of it.

    That is the log marginal likelihood only if the density keeps every normalising constant of its
    prior and its likelihood. A proposal is fitted to the first half of each chain, and bridged
    with the second.

    Args:
        model: The model that gave `fit`.
        fit: A result of `sample` or `load`.
        data: The data that gave `fit`.
        seed: By default, the result's own.
    """
    require_whole("seed", seed, least=0)
    if not isinstance(fit, Fit) or fit.draws < FEWEST_DRAWS:
        raise OptionError(
            f"log_evidence takes a model, then a Fit of {FEWEST_DRAWS} draws or more."
        )
    target, random = (
        Target(model, data),
        np.random.default_rng([fit.seed if seed is None else seed, 8]),
    )
    if fit.provenance.summed and (block := summable(target)):
        target = summed_out(target, block)
    positions, half = _positions(target.layout, fit, random), fit.draws // 2
    threads = 1 if model.black_box else available_cores()
    with Workers(threads) as workers, np.errstate(all="ignore"):
        probe = Probe(target, workers.each, threads)

        def levels(rows: np.ndarray) -> np.ndarray:
            return probe.climb(rows.reshape(-1, rows.shape[-1]), probe.smooth, 0).levels

        at_draws = levels(positions).reshape(positions.shape[:2])
        _require_same_density(at_draws - target.layout.surplus(positions), fit)
        labels = fit.stats.get("mode", np.zeros(at_draws.shape, int))
        proposal = _fitted(positions[:, :half], at_draws[:, :half], labels[:, :half], probe)
        late = positions[:, half:].reshape(-1, target.layout.size)
        keys = fork(
            random.integers(2**64, dtype=np.uint64), np.arange(PROPOSALS_A_DRAW * len(late))
        )
        proposals, log_chances = map(np.asarray, _program(target.bare_form)(proposal, keys, late))
        with probe.tolerating(ArithmeticError, ValueError):
            at_proposals = levels(proposals)
    forth = np.where(at_proposals < np.inf, at_proposals, -np.inf) - log_chances[len(late) :]
    value, error = from_bridge(
        at_draws[:, half:] - log_chances[: len(late)].reshape(fit.chains, -1), forth
    )
    problems = tuple(fit.problems)
    if not error < LARGEST_ERROR or not math.isfinite(value):
        problems += (
            "The proposal overlaps the draws too little for a bridge. Take more draws, or sample "
            "with sj.Tempered() and read fit.log_evidence.",
        )
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return Estimate(
        value=value,
        error=error,
        evaluations=probe.spent(),
        converged=not problems,
        problems=problems,
    )


def _positions(layout: Layout, fit: Fit, random: np.random.Generator) -> np.ndarray:
    parts = []
    if layout.implicit:
        raise OptionError(
            f"No proposal can be fitted on the implicit surface of {layout.implicit[0].name}. "
            "Sample with sj.Tempered(reference=...), a normalised density on it, and read "
            "fit.log_evidence."
        )
    for block in layout.blocks:
        if block.name not in fit.posterior or fit[block.name].shape[2:] != block.shape:
            raise OptionError(
                f"fit has no draws of {block.name} with shape {block.shape}. "
                "Pass the model and data that gave it."
            )
        with np.errstate(all="ignore"):
            free = block.space.scatter(fit[block.name].astype(float), random)
        if not np.isfinite(free).all():
            raise OptionError(
                f"Some draws of {block.name} lie on the edge of its space, to within rounding, or "
                "outside it. Sample with sj.Tempered() and read fit.log_evidence."
            )
        parts.append(free.reshape(fit.chains, fit.draws, -1))
    return np.concatenate(parts, axis=-1)


def _require_same_density(levels: np.ndarray, fit: Fit) -> None:
    """Draws of one posterior with the density of another would give a confident, wrong answer."""
    gaps = levels - fit.stats["lp"]
    if not np.median(abs(gaps - np.median(gaps))) < MISMATCH * (1 + levels.std()):
        raise OptionError(
            "The draws in fit are not of this density. Pass the model and data that gave them."
        )


def _fitted(positions: np.ndarray, levels: np.ndarray, labels: np.ndarray, probe: Probe) -> Mixture:
    """With a component for each mode that the run jumped between."""
    counts = np.bincount(labels.ravel())
    kept = np.flatnonzero((counts >= FEWEST_IN_MODE) | (counts == counts.max()))
    modes = [
        Mode.of(Cloud(positions[labels == k][None], levels[labels == k][None], probe)) for k in kept
    ]
    return mixture_of(modes, Kinds.of(probe.layout), counts[kept] / counts[kept].sum())


@lru_cache(maxsize=32)
def _program(form: Form) -> Callable[..., tuple[Array, Array]]:
    """Draws of a proposal, and its log density at some positions and then at those draws."""

    def propose(mixture: Mixture, keys: Array, positions: Array) -> tuple[Array, Array]:
        proposal = FittedReference(mixture)
        draws = jax.vmap(lambda key: proposal.draw(key, form.layout))(keys)
        every = jax.numpy.concatenate([positions, draws])
        return draws, jax.vmap(lambda position: proposal.log_density(position, form.layout))(every)

    return jax.jit(propose)
