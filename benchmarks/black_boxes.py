"""Correlated targets, against emcee."""

import jax
import jax.numpy as jnp
import numpy as np

import sojourn as sj
from benchmarks.timing import ours, row, table, warm_rate

FREEDOM = 8


def target(size: int, heavy: bool, xp):
    """A normal or a Student t whose sds run over a factor of 100 along random axes; exact draws."""
    random = np.random.default_rng(size)
    root = np.linalg.qr(random.normal(size=(size, size)))[0] * np.logspace(-1, 1, size)
    centre, precision = random.normal(size=size), np.linalg.inv(root @ root.T)

    def log_density(x):
        square = (x - centre) @ precision @ (x - centre)
        return -(FREEDOM + size) / 2 * xp.log1p(square / FREEDOM) if heavy else -square / 2

    def exact(count):
        spread = np.sqrt(FREEDOM / random.chisquare(FREEDOM, (count, 1))) if heavy else 1
        return centre + spread * random.normal(size=(count, size)) @ root.T

    return log_density, exact


def with_emcee(log_density, exact, size: int, moves: str, vectorized: bool = False):
    """It starts from exact draws and has no burn-in to pay for. Each walker counts as a chain."""
    import emcee

    chosen = {"stretch": emcee.moves.StretchMove, "differential": emcee.moves.DEMove}[moves]()
    walkers, steps = max(32, 3 * size), size * (600 if moves == "stretch" else 250)

    def run(seed: int):
        np.random.seed(seed)
        sampler = emcee.EnsembleSampler(
            walkers, size, log_density, moves=chosen, vectorize=vectorized
        )
        sampler.run_mcmc(exact(walkers), steps)
        return {"x": sampler.get_chain(thin=size // 2).swapaxes(0, 1)}

    return run


def report() -> None:
    table(
        "target",
        "emcee, stretch",
        "emcee, differential evolution",
        "black box",
        "ratio",
        "with `Ensemble`",
        "JAX",
        "ratio",
    )
    for heavy in False, True:
        for size in 5, 20:
            (plain, exact), (traced, _) = target(size, heavy, np), target(size, heavy, jnp)
            peers = {m: with_emcee(plain, exact, size, m) for m in ("stretch", "differential")}
            rates = {name: warm_rate(run, ["x"]) for name, run in peers.items()}
            best = max(rates, key=rates.get)
            batched = with_emcee(jax.jit(jax.vmap(traced)), exact, size, best, vectorized=True)
            with_jax = max(warm_rate(batched, ["x"]), rates[best])
            box = sj.Model(plain, {"x": sj.Real(size)}, black_box=True)
            runs = ours(box), ours(box, kernel=sj.Ensemble()), ours(sj.Model(traced, box.params))
            default, ensemble, compiled = (warm_rate(run, ["x"]) for run in runs)
            name = f"{'Student t' if heavy else 'normal'}, {size}"
            ratios = f"{default / rates[best]:.1f}x", f"{compiled / with_jax:.0f}x"
            row(name, *rates.values(), default, ratios[0], ensemble, compiled, ratios[1])
