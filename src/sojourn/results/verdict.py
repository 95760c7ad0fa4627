"""Whether the draws can be trusted, in sentences that name the parameter and the next step."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sojourn.results.diagnostics import FEWEST_DRAWS, effective_size, energy_fraction
from sojourn.results.record import Provenance
from sojourn.results.table import Table
from sojourn.support.limits import LARGEST_INTEGER
from sojourn.support.text import count, listing

# Below this E-BFMI, the energy itself must reach the target ESS.
SLOW_ENERGY = 0.3
# A NaN that a shorter step got past is most often an overflow after a wild step. Met in more than
# this share of the draws, it lies close to where the mass is.
FREQUENT_NAN = 0.005
# An R-hat past this is no matter of run length alone.
FAR_APART = 1.5
FEWEST_ROUND_TRIPS = 20
ASTRONOMICAL = 1e100
FAR_BELOW = 10.0
"""A first draw this far below all late ones, in log density, is left over from the start."""


class Kind(Enum):
    CUT_SHORT = auto()
    IMPROPER = auto()
    NAN = auto()
    MISSED_MODE = auto()
    FROZEN = auto()
    UNSETTLED = auto()
    DIVERGENCES = auto()
    MIXING = auto()
    """What more draws may cure."""


class Finding(NamedTuple):
    kind: Kind
    label: str
    sentence: str


class Verdict(NamedTuple):
    findings: list[Finding]
    least_ess: float
    target_ess: float

    @property
    def kinds(self) -> set[Kind]:
        return {finding.kind for finding in self.findings}


def r_hat_limit(quantities: int) -> float:
    """1.01 for one quantity. The largest of many R-hats grows, by chance, as their number's log."""
    return 1 + 0.01 * (1 + np.log(max(quantities, 1)) / 6)


def judge(table: Table, stats: Mapping[str, np.ndarray], run: Provenance) -> Verdict:
    ess = np.fmin(table.columns["ess_bulk"], table.columns["ess_tail"])
    least = float(np.fmin.reduce(ess)) if np.isfinite(ess).any() else 0.0
    length = stats["lp"].shape[1]
    findings = []
    if run.cut_by == "interrupt":
        sentence = f"The run was interrupted after {count(length, 'draw')} a chain. Run it again."
        findings.append(Finding(Kind.CUT_SHORT, "an interrupt", sentence))
    if run.cut_by == "error":
        sentence = f"The model raised an error after {count(length, 'draw')} a chain. Mend it."
        findings.append(Finding(Kind.CUT_SHORT, "an error", sentence))
    if length >= FEWEST_DRAWS:
        with np.errstate(all="ignore"):
            # Where the density may be improper, every other symptom follows from that.
            findings += list(_improper(table, stats, run)) or [
                *_pathologies(table, stats, run),
                *_crossings(stats, run),
                *_mixing(table, ess, stats, run),
            ]
    elif not findings:
        sentence = f"With {count(length, 'draw')} a chain, nothing can be checked. Take more draws."
        findings.append(Finding(Kind.CUT_SHORT, "too few draws", sentence))
    if findings and run.cut_by == "max_seconds":
        sentence = "The run stopped at max_seconds. Allow it more time."
        findings.append(Finding(Kind.CUT_SHORT, "the time limit", sentence))
    return Verdict(findings, least, run.target_ess)


def _names(table: Table, rows: np.ndarray, severity: np.ndarray | None = None) -> str:
    chosen = np.flatnonzero(rows)
    if severity is not None:
        chosen = chosen[np.argsort(-severity[chosen], kind="stable")]
    return listing([table.labels[row] for row in chosen])


def _improper(table: Table, stats: Mapping[str, np.ndarray], run: Provenance) -> Iterator[Finding]:
    columns, total = table.columns, stats["lp"].size
    limits = np.empty(len(table.is_parameter))
    for name, draws in table.flat.items():
        limits[table.spans[name]] = ASTRONOMICAL if draws.dtype.kind == "f" else LARGEST_INTEGER
    huge = table.is_parameter & ~(np.maximum(-columns["q5"], columns["q95"]) <= limits)
    unmixed = ~(columns["ess_bulk"] > 0.02 * total)[table.is_parameter]
    if huge.any() or (run.runaway and unmixed.any()):
        names = _names(table, huge) if huge.any() else listing(run.runaway)
        yield Finding(
            Kind.IMPROPER,
            "runaway chains",
            f"The density may be improper: the draws of {names} spread without bound, as they do "
            "along a flat direction. Add a proper prior, or remove a redundant parameter.",
        )


def _pathologies(
    table: Table, stats: Mapping[str, np.ndarray], run: Provenance
) -> Iterator[Finding]:
    columns, total = table.columns, stats["lp"].size
    nans = int(stats["met_nan"].sum())
    if (
        np.any(stats.get("nan", False))
        or (run.nan_is_near and "energy" not in stats)
        or nans > FREQUENT_NAN * total
    ):
        yield Finding(
            Kind.NAN,
            "NaNs",
            f"The log density or its gradient was NaN, or the density infinite, in {nans:,} of "
            f"{total:,} draws, for instance at {run.nan_at}. The draws leave such points out. "
            "Fix the density there, narrow the space, or return -inf to make a deliberate wall.",
        )
    if (broken := ~np.isfinite(columns["mean"]) & ~table.is_parameter).any():
        yield Finding(
            Kind.NAN,
            "NaNs",
            f"Some draws of {_names(table, broken)} are not finite. Check the derived function.",
        )
    if impossible := int(np.sum(stats.get("impossible", 0))):
        yield Finding(
            Kind.NAN,
            "impossible draws",
            f"In {impossible:,} of {total:,} draws a Conditional gave a value that is "
            "outside its space, or has no finite density. Check that it matches the model.",
        )
    if table.frozen.any():
        chains = np.flatnonzero(table.frozen.any(axis=1))
        yield Finding(
            Kind.FROZEN,
            "a chain that never moved",
            f"In chain {listing([str(chain) for chain in chains])}, "
            f"{_names(table, table.frozen.any(axis=0))} never moved. Leave the step or the scale "
            "to be tuned, and check that the density is smooth and finite around the start.",
        )
    late = stats["lp"][:, stats["lp"].shape[1] // 2 :]
    if (early := stats["lp"][:, 0] < late.min() - 3 * late.std() - FAR_BELOW).any():
        yield Finding(
            Kind.UNSETTLED,
            "chains that had not settled",
            f"Chain {listing([str(chain) for chain in np.flatnonzero(early)])} was still far from "
            "the bulk of the density when its draws began. Allow a longer warm-up.",
        )
    if divergences := int(stats["diverging"].sum()):
        yield Finding(
            Kind.DIVERGENCES,
            "divergences",
            f"{divergences:,} of {total:,} draws had a divergence"
            f"{_where(table, stats['diverging'])}, so the draws may miss part of the density. "
            "Reparameterise it there, tighten the prior, or use a smaller step.",
        )
    if "energy" not in stats:
        return
    fraction = np.fmin.reduce(energy_fraction(stats["energy"]))
    if fraction < SLOW_ENERGY and effective_size(stats["energy"][None])[0] < run.target_ess:
        yield Finding(
            Kind.MIXING,
            "slow changes of energy",
            f"The energy changes slowly (E-BFMI {fraction:.2f}), most of all with "
            f"{_follower(table, stats['energy'])[0]}, so the tails may be unexplored. "
            "Take more draws, reparameterise it, or give it a prior with lighter tails.",
        )


def _crossings(stats: Mapping[str, np.ndarray], run: Provenance) -> Iterator[Finding]:
    if run.missed_mode:
        yield Finding(
            Kind.MISSED_MODE,
            "a missed mode",
            f"No chain visited a separate mode {run.missed_mode}. "
            "The default kernel and sj.Tempered can cross between modes. If they fail, sample "
            "each mode through init, and weigh them by sj.log_evidence.",
        )
    if run.log_evidence is not None and not np.isfinite(run.log_evidence).all():
        yield Finding(
            Kind.NAN,
            "a reference that does not cover the density",
            "The reference and the density do not overlap everywhere, so tempering cannot be "
            "trusted. Give a reference that is positive wherever the density is, and close to it.",
        )
    if "round_trips" in stats and (trips := int(stats["round_trips"].sum())) < FEWEST_ROUND_TRIPS:
        yield Finding(
            Kind.MIXING,
            "few round trips",
            f"Replicas made only {count(trips, 'round trip')} between the reference and the "
            "target, too few to weigh modes. Take more draws, or give a reference nearer to it.",
        )


def _where(table: Table, diverging: np.ndarray) -> str:
    if diverging.all():
        return ""
    label, correlation = _follower(table, diverging)
    return f", most often where {label} is {'small' if correlation < 0 else 'large'}"


def _follower(table: Table, signal: np.ndarray) -> tuple[str, float]:
    """The parameter whose ranks go most closely with `signal`, among the slowest to mix."""
    rows = np.flatnonzero(table.is_parameter & (table.columns["sd"] > 0))
    rows = (
        rows[np.argsort(table.columns["ess_bulk"][rows])[:200]] if len(rows) else np.zeros(1, int)
    )
    ranks = np.array([table.draws_of(row).ravel().argsort().argsort() for row in rows.tolist()])
    scores = ranks @ (signal.ravel() - signal.mean())
    best = int(np.abs(scores).argmax())
    return table.labels[rows[best]], float(scores[best])


def _mixing(
    table: Table, ess: np.ndarray, stats: Mapping[str, np.ndarray], run: Provenance
) -> Iterator[Finding]:
    r_hat = table.columns["r_hat"]
    limit = r_hat_limit(int((~np.isnan(r_hat)).sum()))
    if (apart := r_hat > limit).any():
        worst = np.nanmax(r_hat)
        advice = "Take more draws."
        if worst > FAR_APART:
            advice = "There may be separate modes: compare the chains with fit.plot()."
        yield Finding(
            Kind.MIXING,
            "chains that disagreed",
            f"The chains disagree on {_names(table, apart, r_hat)} "
            f"(R-hat up to {worst:.3f}; the limit is {limit:.3f}). {advice}",
        )
    if (few := ess < run.target_ess).any():
        saturated = np.mean(stats.get("reached_max_treedepth", 0)) > 0.1
        advice = ", or reparameterise: trajectories are reaching their greatest length"
        yield Finding(
            Kind.MIXING,
            "slow mixing",
            f"There are too few effective draws of {_names(table, few, -ess)} (ESS down to "
            f"{np.nanmin(ess):,.0f}; the target is {run.target_ess:,.0f}). "
            f"Take more draws{advice if saturated else ''}.",
        )
