"""Which of 15 predictors matter? An inclusion indicator for each (Kuo and Mallick, 1998)."""

import numpy as np
from jax.scipy.stats import bernoulli, norm

import sojourn as sj


def log_density(included, size, noise, x, y):
    prior = bernoulli.logpmf(included, 0.2).sum() + norm.logpdf(size).sum() + norm.logpdf(noise)
    return prior + norm.logpdf(y, x @ (included * size), noise).sum()


model = sj.Model(
    log_density,
    {"included": sj.Integer(0, 1, 15), "size": sj.Real(15), "noise": sj.Positive()},
    derived=lambda included, size: {"effect": included * size},
)
random = np.random.default_rng(1)
x = random.normal(size=(100, 15))
data = {"x": x, "y": random.normal(x[:, :3] @ [1, -0.6, 0.3])}

if __name__ == "__main__":
    fit = sj.sample(model, data, seed=1)
    print(fit)
    print("Chance of inclusion:", fit["included"].mean(axis=(0, 1)).round(2))
