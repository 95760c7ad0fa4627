"""A mixture of three normals, with a label for each point.

The labels are independent given the rest, which sojourn sees, so it draws all of them at once.
`Ordered` means keep the components from trading places.
"""

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import sojourn as sj


def log_density(means, sd, weights, labels, y):
    prior = norm.logpdf(means, 0, 10).sum() + norm.logpdf(sd, 0, 3)
    return prior + (jnp.log(weights)[labels] + norm.logpdf(y, means[labels], sd)).sum()


model = sj.Model(
    log_density,
    {
        "means": sj.Ordered(3),
        "sd": sj.Positive(),
        "weights": sj.Simplex(3),
        "labels": sj.Integer(0, 2, "points"),
    },
)
random = np.random.default_rng(1)
data = {"points": 300, "y": random.normal(random.choice([-4, 0, 4], 300, p=[0.3, 0.5, 0.2]))}

if __name__ == "__main__":
    fit = sj.sample(model, data, seed=1)
    print(fit)
    fit.plot(["means", "sd"]).savefig("mixture.png")
