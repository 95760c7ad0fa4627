"""Better mixtures of normals, for integrands that are not normal."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from sojourn.integration.integrand import Target
from sojourn.integration.peaks import along_principal_axes
from sojourn.integration.plan import LEAST_BACKGROUND, LEAST_PEAK, MOST_PEAKS, Peak, Plan
from sojourn.integration.run import PlannedRun
from sojourn.integration.witnesses import effective_count, tempered, thin

# In d coordinates, normals overlap if their log widths differ by this over the root of d.
SKIRT_SPACING = 1.3
# The widths that are tried, in such steps: outwards for tails, then inwards for a cusp or a pole.
SKIRT_STEPS = np.concatenate([np.arange(1, 17), -np.arange(1, 11)])
SKIRT_RAYS = 32
EM_POINTS, EM_STEPS = 4096, 8
# EM starts with this log share for the background, as it can never revive one that has none.
FIRST_LOG_BACKGROUND = -3


def with_skirts(target: Target, plan: Plan, rng: np.random.Generator) -> Plan | None:
    """With wider and narrower copies of each peak, as much of each as the integrand calls for."""
    axes, size = plan.axes, plan.axes.size
    rays = rng.standard_normal((size, SKIRT_RAYS))
    rays *= math.sqrt(size) / np.linalg.norm(rays, axis=0)
    least = max(peak.log_mass for peak in plan.peaks) + math.log(LEAST_PEAK)
    skirts: list[Peak] = []
    for peak, scale in product(plan.peaks, np.exp(SKIRT_SPACING / math.sqrt(size) * SKIRT_STEPS)):
        x = peak.to_x(scale * rays)
        if not (x := x[:, axes.holds(x)]).size:
            continue
        known = np.logaddexp.reduce([*plan.log_densities(x), *(s.log_density(x) for s in skirts)])
        lack = np.maximum(np.exp(target(x) - known.max()) - 1.2 * np.exp(known - known.max()), 0)
        skirt = Peak(peak.centre, scale * peak.matrix, 0)
        if (
            least
            < (log_mass := np.log(lack.mean()) + known.max() - skirt.log_density(x)[0])
            < np.inf
        ):
            skirts.append(replace(skirt, log_mass=log_mass))
    skirts.sort(key=lambda skirt: -skirt.log_mass)
    peaks = [*plan.peaks, *skirts][:MOST_PEAKS]
    return Plan.around(axes, peaks, plan.log_background) if len(peaks) > len(plan.peaks) else None


def refitted(run: PlannedRun) -> Plan | None:
    """A larger mixture, fitted to the weighted points by EM (Cappe and others 2008).

    This bends along a curved ridge, and fills a flat-topped region.
    """
    axes, samples = run.plan.axes, [tally.sample() for tally in run.tallies]
    weights = np.concatenate([run.importance(s.weighted) / s.points.shape[1] for s in samples])
    if np.count_nonzero(weights) < 2 * (axes.size + 2):
        return None
    x = np.hstack([run.plan.place(piece, s.points)[0] for piece, s in enumerate(samples)])
    weights = tempered(weights / weights.max(), 10 * (axes.size + 2))
    chosen, chances = thin(weights, EM_POINTS, run.rng)
    x, raw, weights = x[:, chosen], weights[chosen], weights[chosen] / chances
    weights /= weights.sum()
    if run.plan.peaks:
        plan = _with_more_peaks(run.plan, x, weights * raw, effective_count(weights), run.rng)
    else:
        centre = x @ weights[:, None]
        deviations = np.sqrt(np.square(x - centre) @ weights) + 1e-300
        plan = Plan(
            axes, run.plan.grids * 2, (Peak(centre, np.diag(deviations), 0),), FIRST_LOG_BACKGROUND
        )
    for _ in range(EM_STEPS):
        parts = np.nan_to_num(plan.shares(x)) * weights
        fits = [_moments(x, part, peak) for part, peak in zip(parts[1:], plan.peaks, strict=True)]
        if not (peaks := tuple(peak for peak in fits if peak)):
            return None
        background = math.log(max(parts[0].sum(), LEAST_BACKGROUND))
        plan = Plan(axes, plan.grids[:1] * (len(peaks) + 1), peaks, background)
    turned = [along_principal_axes(replace(p, centre=axes.clip(p.centre))) for p in plan.peaks]
    return Plan.around(axes, turned, plan.log_background)


def _with_more_peaks(
    plan: Plan, x: np.ndarray, excess: np.ndarray, effective: float, rng: np.random.Generator
) -> Plan:
    """Up to twice as many, begun where the weights are greatest, if the points can fit them."""
    affordable = int(effective / (5 * (len(x) + 2)))
    count = max(min(2 * len(plan.peaks) + 1, MOST_PEAKS, affordable) - len(plan.peaks), 0)
    total = np.logaddexp.reduce([plan.log_background, *(peak.log_mass for peak in plan.peaks)])
    peaks = [Peak(p.centre, p.matrix, p.log_mass - total) for p in plan.peaks]
    starts = x[:, rng.choice(len(excess), count, p=excess / excess.sum())]
    for index, parent in enumerate(plan.log_densities(starts)[1:].argmax(axis=0)):
        old = peaks[parent]
        centre, scale = (starts[:, [index]], 0.7) if index else (old.centre, 2)
        peaks.append(Peak(centre, scale * old.matrix, -math.log(2 * count + 2)))
    background = max(plan.log_background - total, FIRST_LOG_BACKGROUND)
    return Plan(plan.axes, plan.grids[:1] * (len(peaks) + 1), tuple(peaks), background)


def _moments(x: np.ndarray, weights: np.ndarray, old: Peak) -> Peak | None:
    """The weighted mean and covariance, drawn towards the old ones where points are few."""
    if not (mass := weights.sum()) > LEAST_PEAK:
        return None
    y, weights = old.to_y(x), weights / mass
    mean = y @ weights[:, None]
    y -= mean
    trust = 1 / (1 + (len(y) + 2) / effective_count(weights))
    covariance = trust * (y * weights) @ y.T + (1 - trust) * np.eye(len(y))
    variances, turn = np.linalg.eigh(covariance)
    matrix = old.matrix @ turn * np.sqrt(np.maximum(variances, 1e-6))
    return Peak(old.to_x(mean), matrix, math.log(mass))
