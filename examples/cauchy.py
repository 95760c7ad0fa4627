"""Metropolis on the Cauchy density: quartiles of -1, 0 and 1, and no mean at all."""

import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot

import sojourn as sj

model = sj.Model(lambda x: -jnp.log1p(x**2), {"x": sj.Real()})

if __name__ == "__main__":
    # A step of sd 1 is slow to come back from the tails, so each draw takes many.
    start = [{"x": x} for x in np.random.default_rng(1).normal(size=4)]
    fit = sj.sample(model, kernel=sj.Metropolis(1.0, steps=200), init=start, draws=5000, seed=1)
    print(fit)
    print("Quartiles:", np.quantile(fit["x"], [0.25, 0.5, 0.75]).round(2))

    figure, (trace, density) = pyplot.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
    trace.plot(fit["x"][0], linewidth=0.5)
    trace.set(xlabel="draw", ylabel="x")
    edges = np.linspace(-8, 8, 81)
    density.stairs(np.histogram(fit["x"], edges)[0] / fit["x"].size / 0.2, edges, label="draws")
    density.plot(edges, 1 / np.pi / (1 + edges**2), label="Cauchy")
    density.legend()
    figure.savefig("cauchy.png")
