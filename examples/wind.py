"""Wind directions at Col de la Roa (Agostinelli, 2007): a von Mises law on a uniform background.

The prevailing wind is near north, where the readings wrap from 2 pi to 0, so their plain mean
points the wrong way. Without the data, readings are simulated.
"""

import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import i0e

import sojourn as sj

FILE = Path(os.environ.get("SOJOURN_DATA", "../shared/data")) / "manifolds" / "wind_directions.csv"


def log_density(direction, concentration, share, readings):
    prevailing = jnp.exp(concentration * (jnp.cos(readings - direction) - 1)) / i0e(concentration)
    return jnp.log(share * prevailing + 1 - share).sum() - concentration / 20


def simulated():
    random = np.random.default_rng(1)
    return random.vonmises(0.1, np.where(random.random(310) < 0.6, 10.0, 0.0)) % (2 * np.pi)


spaces = {"direction": sj.Circle(), "concentration": sj.Positive(), "share": sj.Interval(0, 1)}
model = sj.Model(log_density, spaces)
data = {"readings": np.loadtxt(FILE, skiprows=1) if FILE.exists() else simulated()}

if __name__ == "__main__":
    print("The real readings." if FILE.exists() else "The data is absent, so these are simulated.")
    fit = sj.sample(model, data, seed=1)
    print(fit)
    print(f"The plain mean of the readings is {data['readings'].mean():.2f} radians.")
    fit.plot().savefig("wind.png")
