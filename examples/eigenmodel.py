"""The eigenmodel of a network (Hoff, 2009): P(edge) = Phi(U diag(scales) U' + c), U orthonormal.

It runs plain and tempered, on a small simulated network. With `--proteins` it takes the 230
proteins of Butland and others (2005) and three columns, where tempering takes far longer.
"""

import os
import sys
from pathlib import Path

import numpy as np
from jax.scipy.special import log_ndtr, ndtr
from matplotlib import pyplot

import sojourn as sj

FILE = Path(os.environ.get("SOJOURN_DATA", "../shared/data")) / "manifolds" / "protein_network.csv"


def log_density(U, scales, c, edges):
    pairs = np.triu_indices(len(U), 1)
    means = ((U * scales) @ U.T)[pairs] + c
    prior = -(scales @ scales) / (2 * len(U)) - c**2 / 200
    return prior + log_ndtr((2 * edges[pairs] - 1) * means).sum()


def simulated(n=20):
    random = np.random.default_rng(1)
    side = np.where(np.arange(n) < n / 2, 1, -1)
    upper = np.triu(random.random((n, n)) < ndtr(np.outer(side, side) - 0.3), 1)
    return 1.0 * (upper | upper.T)


proteins = "--proteins" in sys.argv
if proteins and not FILE.exists():
    sys.exit(f"The data is absent: there is no {FILE}. Set SOJOURN_DATA to its folder.")
edges = np.loadtxt(FILE, delimiter=",", skiprows=1) if proteins else simulated()
model = sj.Model(log_density, {"U": sj.Stiefel("n", "p"), "scales": sj.Real("p"), "c": sj.Real()})
data = {"edges": edges, "n": len(edges), "p": 3 if proteins else 1}

if __name__ == "__main__":
    figure, panels = pyplot.subplots(1, 3, figsize=(10, 3), layout="constrained")
    panels[0].imshow(edges, cmap="Greys")
    panels[0].set_title("edges")
    for panel, (name, kernel) in zip(
        panels[1:], {"plain": None, "tempered": sj.Tempered()}.items(), strict=True
    ):
        fit = sj.sample(model, data, kernel=kernel, seed=1)
        scales = np.sort(fit["scales"])  # the density is blind to the columns' order
        print(f"{name}: scales {scales.mean(axis=(0, 1)).round(1)}, c {fit['c'].mean():.2f}")
        print(*fit.problems, *fit.notes, sep="\n")
        panel.plot(scales[0], linewidth=0.5)
        panel.set(title=name, xlabel="draw", ylabel="scales")
    figure.savefig("eigenmodel.png")
