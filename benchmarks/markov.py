"""Reruns the figures of docs/markov-chains.md, and prints their tables."""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from scipy import stats

import sojourn as sj
from benchmarks import markov_chains as chains

WEATHER = np.array([[0.8, 0.15, 0.05], [0.4, 0.5, 0.1], [0.1, 0.3, 0.6]])
MILLION = 10**6


def row(*cells, heading=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if heading:
        print("|---" * len(cells) + "|")


def timed(work, repeats=3):
    """The median time, and the last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return median(seconds), result


def relative_error(found, truth):
    held = truth > 1e-200
    return f"{abs(found[held] / truth[held] - 1).max():.0e}"


def peer(matrix):
    import quantecon

    return quantecon.MarkovChain(matrix)


def accuracy():
    row("24 states, coupling", "sojourn", "QuantEcon", "`numpy.linalg.solve`", heading=True)
    for coupling in 1, 1e-8, 1e-14, 1e-30:
        matrix = chains.decoupled(24, coupling)
        system = np.vstack([(matrix.T - np.eye(24))[:-1], np.ones(24)])
        found = [sj.MarkovChain(matrix).stationary(), peer(matrix).stationary_distributions[0]]
        found.append(np.linalg.solve(system, np.eye(24)[-1]))
        exact = chains.exact_law(matrix)
        row(coupling, *(relative_error(law, exact) for law in found))


def dense():
    row("chain", "sojourn, ms", "QuantEcon, ms", "ratio", "largest difference", heading=True)
    peer(WEATHER).stationary_distributions  # noqa: B018 (compiles it)
    successes = np.linspace(0.01, 0.99, 2000)[:, None]
    cases = {
        "3 states": WEATHER,
        "30 states": chains.dense(30),
        "200 states": chains.dense(200),
        "2,000 states": chains.dense(2000),
        "2,000, coupled by 1e-14": chains.decoupled(2000, 1e-14),
        "2,000, Wright-Fisher": stats.binom.pmf(np.arange(2000), 1999, successes),
    }
    for name, matrix in cases.items():
        repeats = 3 if len(matrix) > 1000 else 51
        ours, law = timed(lambda m=matrix: sj.MarkovChain(m).stationary(), repeats)
        theirs, other = timed(lambda m=matrix: peer(m).stationary_distributions[0], repeats)
        times = f"{1000 * ours:,.2f}", f"{1000 * theirs:,.2f}", f"{theirs / ours:.1f}x"
        row(name, *times, relative_error(law, other))


def simulation():
    names = "first call, ms", "ratio", "later calls, ns a step", "QuantEcon's", "ratio"
    row("chain", "steps", *names, heading=True)
    for matrix in WEATHER, chains.shuffles(10):
        sj.MarkovChain(matrix).simulate(MILLION, 0)
        peer(matrix).simulate(10, 0)
    cases = [
        ("3 states", WEATHER, 1000),
        ("3 states", WEATHER, MILLION),
        ("100 dense states", chains.dense(100), MILLION),
        ("2,000 dense states", chains.dense(2000), MILLION),
        ("200,000, fast-mixing", chains.shuffles(200_000), MILLION),
        ("200,000, birth-death", chains.birth_death(200_000), MILLION),
    ]
    for name, matrix, steps in cases:
        calls = [
            (sj.MarkovChain, lambda chain, n=steps: chain.simulate(n, 0, seed=1)),
            (peer, lambda chain, n=steps: chain.simulate_indices(n + 1, 0, random_state=1)),
        ]
        first, later = [], []
        for build, call in calls:
            first.append(timed(lambda b=build, c=call, m=matrix: c(b(m)))[0])
            call(chain := build(matrix))
            later.append(timed(lambda c=call, built=chain: c(built), 5)[0] / steps * 1e9)
        ratios = [f"{times[1] / times[0]:.1f}x" for times in (first, later)]
        each = [f"{value:.1f}" for value in later]
        row(name, f"{steps:,}", f"{1000 * first[0]:.1f}", ratios[0], *each, ratios[1])


def _joined():
    return chains.weakly_joined(chains.shuffles(400_000), chains.shuffles(600_000), 1e-14)


LARGE = {
    "fast-mixing": lambda: chains.shuffles(MILLION),
    "birth-death": lambda: chains.birth_death(MILLION),
    "ring with a drift": lambda: chains.torus(MILLION, 1),
    "two fast parts, coupled by 1e-14": _joined,
    "plane torus with a drift": lambda: chains.torus(450, 2),
    "solid torus with a drift": lambda: chains.torus(60, 3),
}


def _large(name):
    matrix, truth = chains.slowed(LARGE[name]())
    seconds, law = timed(lambda: sj.MarkovChain(matrix).stationary(), 1)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    row(name, f"{len(law):,}", f"{seconds:.1f}", f"{memory:.2f}", relative_error(law, truth))


def large():
    """Each in a process of its own, for its peak memory."""
    row("chain", "states", "seconds", "peak memory, GB", "largest error", heading=True)
    for name in LARGE:
        process = multiprocessing.get_context("forkserver").Process(target=_large, args=(name,))
        process.start()
        process.join()


def launch():
    row("from launch to answer", "seconds", heading=True)
    with tempfile.TemporaryDirectory() as folder:
        small, big, log = (Path(folder) / f"{name}.csv" for name in ("small", "big", "log"))
        np.savetxt(small, WEATHER, delimiter=",")
        np.savetxt(big, chains.dense(1000), "%.10g", delimiter=",")
        path = sj.MarkovChain(WEATHER, ["sunny", "foggy", "rainy"]).simulate(MILLION - 1, seed=1)
        lines = (f"{k // 100},{k % 100},{state}\n" for k, state in enumerate(path))
        log.write_text("id,week,state\n" + "".join(lines))
        script = f"import {{}} as m; print(m.MarkovChain({WEATHER.tolist()}).{{}})"
        commands = {
            "Python, 3 states": ["-c", script.format("sojourn", "stationary()")],
            "the same with QuantEcon": [
                "-c",
                script.format("quantecon", "stationary_distributions"),
            ],
            "command, 3 states": ["-m", "sojourn", "markov", small],
            "command, 1,000 dense states": ["-m", "sojourn", "markov", big],
            "command, a log of 1,000,000 rows": ["-m", "sojourn", "markov", log],
        }
        for name, command in commands.items():
            line = [sys.executable, *command]
            seconds, _ = timed(lambda c=line: subprocess.run(c, check=True, capture_output=True))
            row(name, f"{seconds:.2f}")


FIGURES = {figure.__name__: figure for figure in (accuracy, dense, large, simulation, launch)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.markov", description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"any of {', '.join(FIGURES)}; by default, all")
    for name in parser.parse_args().figures or FIGURES:
        print(f"\n## {name}\n")
        FIGURES[name]()
