"""Reruns the figures of docs/benchmarks.md, and prints their tables."""

import argparse
from statistics import geometric_mean

import numpy as np

import sojourn as sj
from benchmarks import accuracy, black_boxes, cold, discrete, modes
from benchmarks.funnels import funnels
from benchmarks.hierarchies import DEVELOPED_ON, HELD_OUT
from benchmarks.measure import SCRATCH
from benchmarks.posteriors import DATA, POSTERIORS
from benchmarks.race import MOST_ESS, fastest_peer, measure
from benchmarks.search import search_cost
from benchmarks.timing import row, table


def means(ratios: list[float]) -> str:
    return (
        f"geometric mean {geometric_mean(np.maximum(ratios, 1e-9)):.1f}x, worst {min(ratios):.1f}x"
    )


def warm(again: bool) -> None:
    names = "ESS/s", "fastest peer", "its ESS/s", "ratio", "ESS per 1,000 gradients, and its"
    table("posterior", *names, "ESS/s on one core", "ratio on one core")
    ratios = []
    for key in POSTERIORS:
        name = f"posterior/{key}"
        peer, ours = fastest_peer(name, 2, again), measure(name, "sojourn", 2)
        single_peer, single = fastest_peer(name, 1, again=True), measure(name, "sojourn", 1)
        ratios.append((ours.rate / peer.rate, single.rate / single_peer.rate))
        both = f"{1000 * ours.per_gradient:.1f}, {1000 * peer.per_gradient:.1f}"
        two, one = (f"{ratio:.1f}x" for ratio in ratios[-1])
        row(key, ours.rate, peer.sampler, peer.rate, two, both, single.rate, one)
        if key == "irt_2pl":
            speed_up = single.seconds / ours.seconds
    two, one = (means(list(column)) for column in zip(*ratios, strict=True))
    print(f"\nTwo cores: {two}. One core: {one}. On irt_2pl, two cores give {speed_up:.2f}x one.")


def hierarchies(again: bool) -> None:
    for builds in DEVELOPED_ON, HELD_OUT:
        table(
            "model", "ESS/s", "fastest peer, centred", "ratio", "fastest peer, better form", "ratio"
        )
        ratios = []
        for key in (build.__name__ for build in builds):
            if not (SCRATCH / f"reference_{key}.json").exists():
                measure(f"noncentred/{key}", "reference", 2)
            same, other = (
                fastest_peer(f"{form}/{key}", 2, again) for form in ("centred", "noncentred")
            )
            ours, better = (
                measure(f"centred/{key}", "sojourn", 2),
                max(same, other, key=lambda r: r.rate),
            )
            ratios.append((ours.rate / (same.rate or other.rate), ours.rate / better.rate))
            centred = f"{same.sampler}, {same.rate:,.0f}" if same.rate else "none is right"
            first, second = (f"{ratio:.1f}x" for ratio in ratios[-1])
            row(key, ours.rate, centred, first, f"{better.sampler}, {better.rate:,.0f}", second)
        same_form, better_form = (means(list(column)) for column in zip(*ratios, strict=True))
        print(f"\nSame model: {same_form}. Better form: {better_form}.\n")


def search(_: bool) -> None:
    """What looking for a hierarchy costs the posteriors on which none is kept."""
    table("posterior", "runs that probed, of 10", "warm time, against never looking")
    for key, posterior in POSTERIORS.items():
        if key not in ("radon", "irt_2pl"):
            probed, ratio = search_cost(posterior.model, posterior.data())
            row(key, probed, f"{ratio:.2f}")


def large(_: bool) -> None:
    peers = "nutpie diagonal", "nutpie low-rank", "NumPyro in lockstep"
    table("target", "seconds", "ESS/s", "peers' ESS/s", "peak memory, MB", "data and draws, MB")
    for key in "gaussian", "logistic":
        ours = measure(f"large/{key}", "sojourn", 2, seeds=1)
        limit = max(MOST_ESS / ours.rate, 15)
        rates = [measure(f"large/{key}", peer, 2, limit, seeds=1).rate for peer in peers]
        best = f"{max(rates):,.0f}" if any(rates) else f"below {MOST_ESS / limit:,.0f}"
        row(key, f"{ours.seconds:.1f}", ours.rate, best, ours.memory / 1e6, ours.held / 1e6)


def right(_: bool) -> None:
    worst, good, runs = 0.0, 0, 0
    for posterior in POSTERIORS.values():
        for seed in range(5 * bool(reference := posterior.reference())):
            fit = sj.sample(posterior.model, posterior.data(), seed=seed)
            worst = max(worst, np.abs(accuracy.reference_z_scores(fit.posterior, reference)).max())
            good, runs = good + fit.converged, runs + 1
    print(f"posteriordb: {good} good verdicts of {runs}; the largest error is {worst:.1f} se.\n")
    table("4 x 5,000 draws, 20 seeds", "good verdicts", "right", "least ESS")
    for name, (model, errors) in funnels().items():
        fits = [sj.sample(model, draws=5000, seed=seed) for seed in range(20)]
        within = sum(np.abs(errors(fit)).max() < 3.5 for fit in fits)
        least = min(accuracy.least_ess(accuracy.rows(fit.posterior, model.params)) for fit in fits)
        row(name, sum(fit.converged for fit in fits), within, least)


FIGURES = {
    "right": right,
    "warm": warm,
    "cold": lambda _: cold.report(),
    "hierarchies": hierarchies,
    "search": search,
    "large": large,
    "modes": lambda _: modes.report(),
    "black-boxes": lambda _: black_boxes.report(),
    "discrete": lambda _: discrete.report(),
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("figures", nargs="*", choices=list(FIGURES), help="by default, all")
parser.add_argument("--again", action="store_true", help="run only the peers that won last time")
options = parser.parse_args()
if not DATA.is_dir():
    parser.exit(message=f"Skipped: there is no data at {DATA}. Set SOJOURN_DATA to its folder.\n")
for figure in options.figures or FIGURES:
    print(f"\n## {figure}\n")
    FIGURES[figure](options.again)
