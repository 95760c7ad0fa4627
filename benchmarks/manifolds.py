"""Curved spaces: `python -m benchmarks.manifolds [TARGET ... | steps | drift] [--only WORD]`.

The peers on the eigenmodel need XLA_FLAGS=--xla_cpu_experimental_ynn_fusion_type= (empty), or
their one long loop fills the memory.
"""

import argparse
import time

import jax
import numpy as np
from jax import lax

import sojourn as sj
from benchmarks import accuracy
from benchmarks.manifolds_peers import peers
from benchmarks.manifolds_targets import TARGETS, torus
from benchmarks.measure import LONG_SECONDS, R_HAT_LIMIT
from benchmarks.timing import ours, row, table

MOST_JUDGED = 300
"""Quantities, evenly spaced. ArviZ takes seconds for each thousand."""
MILLION = 1_000_000


def rate(run, judged, spare: bool) -> tuple[float, float, float]:
    """Median ESS a second, R-hat and seconds, of five seeds, or as many as fit in two seconds."""
    results, spent = [], 0.0
    for seed in range(int(not spare), 6):
        began = time.perf_counter()
        draws = run(seed)
        seconds = time.perf_counter() - began
        if seed == 0:
            continue
        draws = judged(draws)
        columns = accuracy.rows(draws, draws)
        columns = columns[:: 1 + len(columns) // MOST_JUDGED]
        results.append(
            (accuracy.least_ess(columns) / seconds, accuracy.greatest_r_hat(columns), seconds)
        )
        if (spent := spent + seconds) > LONG_SECONDS:
            break
    return tuple(np.median(results, axis=0).tolist())


def race(name: str, only: str) -> None:
    target = TARGETS[name]()

    def warmed(**options):
        sj.sample(target.model, seed=0, warmup=0, draws=1, check=False, **options)
        return ours(target.model, **options)

    entries = [
        ("sojourn", warmed),
        ("sojourn, geodesic HMC", lambda: warmed(kernel=sj.HMC(geodesic=True))),
        *peers(target),
    ]
    for label, build in entries:
        if any(word in label + "." for word in only.split("|")):
            speed, r_hat, seconds = rate(
                build(), target.judged, "sojourn" in label and name != "eigenmodel"
            )
            row(
                name,
                label,
                speed,
                f"{r_hat:.3f}" + " (fails)" * (r_hat > R_HAT_LIMIT),
                f"{seconds:.3f}",
            )


def fixed_steps(space, shape, steps: int, draws: int, step_size: float):
    pull = np.random.default_rng(0).normal(size=shape)
    model = sj.Model(lambda x: (pull * x).sum(), {"x": space})
    kernel = sj.HMC(step_size, steps, "identity", geodesic=True)
    options = {"chains": 1, "warmup": 0, "draws": draws, "check": False, "seed": 1}
    return lambda: sj.sample(model, kernel=kernel, **options)


def step_costs() -> None:
    """The difference between long and short trajectories leaves out all but the steps."""
    table("n", "p", "microseconds a step", "nanoseconds for each n p^2")
    for n, p in (
        (100, 3),
        (1000, 3),
        (10_000, 3),
        (1000, 10),
        (10_000, 10),
        (1000, 30),
        (10_000, 30),
    ):
        steps, seconds = max(int(2e7 / (n * p * (p + 10))), 10), []
        for count in steps, 2 * steps:
            run, times = fixed_steps(sj.Stiefel(n, p), (n, p), count, 4, 1e-3 / np.sqrt(n * p)), []
            for _ in range(4):
                began = time.perf_counter()
                assert run().stats["n_steps"].sum() == 4 * count
                times.append(time.perf_counter() - began)
            seconds.append(min(times))
        each = (seconds[1] - seconds[0]) / (4 * steps)
        row(f"{n:,}", p, 1e6 * each, f"{1e9 * each / (n * p * p):.2f}")


def drift() -> None:
    """One trajectory. The flow's own state is judged, as stored values are normalised anyway."""
    from sojourn.geometry.base import evaluate
    from sojourn.model.target import Target
    from sojourn.run.trajectory import geometry_of

    table("space", "greatest violation after a million steps")
    surface, random = torus().model.params["x"], np.random.default_rng(0)
    for space in sj.Sphere(100), sj.Stiefel(30, 3), sj.Rotation(3), surface:
        pull = random.normal(size=space.event)
        target = Target(sj.Model(lambda x: (pull * x).sum(), {"x": space}), None)  # noqa: B023
        geometry = geometry_of(sj.HMC(geodesic=True), target.layout)[0]
        density = target.form.density([target.density.arrays])
        start = target.layout.start(random.normal(size=pull.size))
        phase = geometry.lift(evaluate(density, start), random.normal(size=pull.size))
        step = jax.tree_util.Partial(lambda g, d, _, p: g.step(p, 0.02, d), geometry, density)
        end = np.asarray(lax.fori_loop(0, MILLION, step, phase).point.position)
        frame = end.reshape(len(pull), -1)
        error = (
            space.constraint(end) if space is surface else frame.T @ frame - np.eye(frame.shape[1])
        )
        row(type(space).__name__, f"{np.abs(error).max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*TARGETS, "steps", "drift"])
    parser.add_argument(
        "--only", default="", help="samplers whose name has this word; a|b for either"
    )
    arguments = parser.parse_args()
    if set(arguments.parts) & set(TARGETS):
        table("target", "sampler", "ESS/s", "R-hat", "seconds")
    for part in arguments.parts:
        race(part, arguments.only) if part in TARGETS else {"steps": step_costs, "drift": drift}[
            part
        ]()
