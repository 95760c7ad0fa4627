"""When did the rate of events change? An integer and two rates, with the default kernel."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import expon, poisson

import sojourn as sj

YEARS = 111


def log_density(change, early, late, counts):
    rates = jnp.where(np.arange(YEARS) < change, early, late)
    return expon.logpdf(early) + expon.logpdf(late) + poisson.logpmf(counts, rates).sum()


model = sj.Model(
    log_density, {"change": sj.Integer(0, YEARS - 1), "early": sj.Positive(), "late": sj.Positive()}
)
data = {"counts": np.random.default_rng(1).poisson(np.where(np.arange(YEARS) < 40, 3.1, 0.9))}

if __name__ == "__main__":
    fit = sj.sample(model, data, seed=1)
    print(fit)
    fit.plot().savefig("change_point.png")
