"""Integrals: the time to a tolerance beside vegas and qmc_quad, and the coverage of error bars.

    python -m benchmarks.integration [peers | speed | coverage | launch] [PATTERN]

`peers` searches for each peer's best settings and stores them; `speed` then times those settings
and sojourn's defaults side by side. PATTERN picks integrands by name.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import vegas
from scipy.integrate import qmc_quad
from scipy.stats import gmean, qmc
from threadpoolctl import threadpool_limits

import sojourn as sj
from benchmarks import integrands

STORE = Path(__file__).parents[1] / "build" / "benchmarks" / "integration_peers.json"
TIGHT, LOOSE, MINUTE = 1e-4, 1e-3, 60
# qmc_quad holds an estimate's points at once. Past this many numbers it takes more estimates.
MOST_NUMBERS = 2**25
LAUNCHES = {
    "sojourn": "import sojourn as sj; print(sj.integrate(lambda x: x.prod(1), [(0, 1)] * 4))",
    "qmc_quad": "from scipy.integrate import qmc_quad;"
    "print(qmc_quad(lambda x: x.prod(0), [0] * 4, [1] * 4))",
    "vegas": "import vegas;"
    "print(vegas.Integrator([(0, 1)] * 4)(vegas.lbatchintegrand(lambda x: x.prod(1))))",
}


def with_qmc_quad(f, size, count, seed):
    estimates = 8 * max(count * size // (8 * MOST_NUMBERS), 1)
    result = qmc_quad(
        lambda x: f(np.atleast_2d(x.T)),
        np.zeros(size),
        np.ones(size),
        n_estimates=estimates,
        n_points=1 << (count // estimates).bit_length() - 1,
        qrng=qmc.Sobol(size, seed=seed),
    )
    return float(result.integral), float(result.standard_error)


def with_vegas(rounds, share, final):
    """Train for some rounds, each of a share of the points; then one run with `final` options."""

    def run(f, size, count, seed):
        uniform = np.random.default_rng(seed).random
        integrator = vegas.Integrator([(0, 1)] * size, ran_array_generator=uniform)
        batch = vegas.lbatchintegrand(f)
        integrator(batch, nitn=rounds, neval=max(int(count * share), 500))
        result = integrator(batch, nitn=1, neval=count, **final)
        return result.mean, result.sdev

    return run


PEERS = {
    "qmc_quad": with_qmc_quad,
    "vegas, brief training": with_vegas(5, 1 / 20, {"alpha": 0, "beta": 0}),
    "vegas, long training": with_vegas(10, 1 / 8, {"alpha": 0}),
}


def timed(function, *arguments, clock=time.perf_counter, **options):
    began = clock()
    result = function(*arguments, **options)
    return result, clock() - began


def layouts(case):
    """The integrand as it is, and on a column-major copy, which is how sojourn passes points."""
    return [case.f, lambda x: case.f(np.asfortranarray(x))]


def ladder(peer, case, longest):
    """Rungs of (points, relative error, seconds), doubling to the tight tolerance or to `longest`.

    The error is the reported one, unless the truth is over 4 of them away. Quick rungs take the
    median of three seeds.
    """
    trials = [
        min(timed(peer, f, case.size, 2**15, 0, clock=time.process_time)[1] for _ in range(2))
        for f in layouts(case)
    ]
    layout, rungs, count = int(np.argmin(trials)), [], 2**8
    while not rungs or (rungs[-1][1] > TIGHT and rungs[-1][2] < longest):
        rows = []
        for seed in range(1 if rungs and rungs[-1][2] > longest / 8 else 3):
            arguments = layouts(case)[layout], case.size, count, seed
            (value, error), seconds = timed(peer, *arguments, clock=time.process_time)
            rows.append((max(error, abs(value - case.truth) / 4) / abs(case.truth), seconds))
        rungs.append((count, *np.median(np.nan_to_num(rows, nan=1), axis=0)))
        count *= 2
    return {"layout": layout, "rungs": rungs}


def best_rung(rungs, tolerance):
    """The first that meets the tolerance, or the last; and the factor by which it falls short."""
    count, error, seconds = next((rung for rung in rungs if rung[1] <= tolerance), rungs[-1])
    return count, max(error / tolerance, 1), seconds


def stored():
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def tolerance_for(found):
    projected = [np.prod(best_rung(entry["rungs"], TIGHT)[1:]) for entry in found.values()]
    return TIGHT if min(projected) < MINUTE else LOOSE


def peers(cases, options):
    STORE.parent.mkdir(parents=True, exist_ok=True)
    for name, case in cases.items():
        found, longest = {}, options.seconds
        for label, peer in PEERS.items():
            found[label] = ladder(peer, case, longest)
            # A setting that is already slower than another's finished run cannot be the best.
            if (last := found[label]["rungs"][-1])[1] <= TIGHT:
                longest = min(longest, 1.5 * last[2])
        STORE.write_text(json.dumps(stored() | {f"{name} {options.draw}": found}))
        last = {label: "{:,} {:.1e} {:.4f} s".format(*e["rungs"][-1]) for label, e in found.items()}
        print(name, last, flush=True)


def speed(cases, options):
    """A peer that fell short is credited with an error that falls as 1 / time, up to a minute."""
    ratios = []
    print(
        "| Integrand | Tolerance | sojourn, ms | Best peer | Its ms | Ratio |\n" + "|---" * 6 + "|"
    )
    for name, case in cases.items():
        found = stored()[f"{name} {options.draw}"]
        tolerance = tolerance_for(found)
        rungs = {label: best_rung(entry["rungs"], tolerance) for label, entry in found.items()}
        label = min(rungs, key=lambda label: rungs[label][1] * rungs[label][2])
        (count, short, seconds), f = rungs[label], layouts(case)[found[label]["layout"]]
        ours, theirs = [], []
        for seed in range(-1, options.seeds or 21):
            result, taken = timed(sj.integrate, case.f, case.bounds, rtol=tolerance, seed=seed + 1)
            miss = abs(result.value / case.truth - 1)
            right = result.converged and miss < 4 * tolerance
            ours.append(taken if right else np.inf)
            if len(theirs) < 2 or seconds < 0.2:
                theirs.append(timed(PEERS[label], f, case.size, count, seed + 1)[1])
            if len(ours) > 3 and sum(ours) > 3:
                break
        our_time, their_time = np.median(ours[1:]), min(np.median(theirs[1:]) * short, MINUTE)
        ratios.append(their_time / our_time)
        print(
            f"| {name} | {tolerance:.0e} | {our_time * 1e3:,.1f} | {label} "
            f"| {'over ' * (short > 1)}{their_time * 1e3:,.1f} | {ratios[-1]:,.1f} |",
            flush=True,
        )
    print(f"\nGeometric mean {gmean(ratios):.1f}, least {min(ratios):.2f}")


def coverage(cases, options):
    """A run that does not converge counts as a miss."""
    shares = []
    for name, case in cases.items():
        results = [
            sj.integrate(case.f, case.bounds, rtol=options.rtol, method=options.method, seed=seed)
            for seed in range(options.seeds or 200)
        ]
        z = np.array([(result.value - case.truth) / result.error for result in results])
        converged = np.array([result.converged for result in results])
        shares.append(np.mean((np.abs(z) < 2) & converged))
        print(
            f"{name:24} covered {shares[-1]:.3f}  converged {converged.mean():.3f}  z: "
            f"mean {z.mean():5.2f}  rms {np.sqrt(np.mean(z**2)):.2f}  most {np.abs(z).max():.1f}",
            flush=True,
        )
    print(f"Pooled {np.mean(shares):.3f}, least {min(shares):.3f}")


def launch(cases, options):
    for name, code in LAUNCHES.items():
        command = [sys.executable, "-c", code]
        runs = [timed(subprocess.run, command, check=True, capture_output=True) for _ in range(5)]
        print(f"{name}: {np.median([seconds for _, seconds in runs]):.2f} s from launch to answer")


def main():
    parts = {part.__name__: part for part in (peers, speed, coverage, launch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--seconds", type=float, default=1, help="a peer's ladder ends past this")
    parser.add_argument("--draw", type=int, default=0, help="another set of coefficients")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--rtol", type=float, default=LOOSE, help="for coverage")
    parser.add_argument("--method", default="auto", help="for coverage")
    options = parser.parse_intermixed_args()
    drawn = integrands.cases(options.draw)
    cases = {name: case for name, case in drawn.items() if re.search(options.pattern, name)}
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for part in [parts[options.part]] if options.part else parts.values():
            part(cases, options)


if __name__ == "__main__":
    main()
