"""The strengths of nine volleyball players, from 52 sets (Hankin, 2010; Byrne and Girolami, 2013).

A team wins with its summed strength over that of both teams. The strengths lie on a simplex, which
is sampled here by log-ratios, and by way of the sphere. Without the data, sets are simulated.
"""

import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import sojourn as sj

FILE = Path(os.environ.get("SOJOURN_DATA", "../shared/data")) / "manifolds" / "volleyball.csv"


def log_density(strength, won, played, alpha):
    prior = (alpha - 1) * jnp.log(strength).sum()
    return prior + jnp.log(won @ strength / (played @ strength)).sum()


def simulated():
    random = np.random.default_rng(1)
    strength = random.dirichlet(np.full(9, 2.0))
    teams = random.permuted(np.tile([1, 1, 1, -1, -1, -1, 0, 0, 0], (52, 1)), axis=1)
    wins = random.random(52) < (teams > 0) @ strength / (abs(teams) @ strength)
    return teams * np.where(wins, 1, -1)[:, None]


model = sj.Model(log_density, {"strength": sj.Simplex(9)})
sets = np.loadtxt(FILE, delimiter=",", skiprows=1) if FILE.exists() else simulated()
data = {"won": 1.0 * (sets > 0), "played": 1.0 * abs(sets), "alpha": 1.0}

if __name__ == "__main__":
    print("The league's sets." if FILE.exists() else "The data is absent, so these are simulated.")
    for alpha in 0.1, 0.5, 1.0, 5.0:
        kernels = {"log-ratios": None}
        if alpha >= 0.5:  # below that, the density on the sphere is unbounded
            kernels["the sphere"] = sj.NUTS(geodesic=True)
        for way, kernel in kernels.items():
            fit = sj.sample(model, data | {"alpha": alpha}, kernel=kernel, seed=1)
            print(f"alpha = {alpha}, by {way:10}", fit["strength"].mean(axis=(0, 1)).round(3))
    fit.plot().savefig("volleyball.png")
