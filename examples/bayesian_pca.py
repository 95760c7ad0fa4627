"""Bayesian principal components, with orthonormal axes and the scores integrated out.

The density is blind to the sign of each axis. sojourn sees that, samples one copy of the mode, and
gives each draw random signs. So the plain mean of `axes` is zero, and `mean_direction` is the
summary to read.
"""

import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot

import sojourn as sj


def log_density(axes, scales, noise, scatter, rows):
    variances, (n, p) = scales**2 + noise**2, axes.shape
    along = (axes * (scatter @ axes)).sum(axis=0)
    squares = (along / variances).sum() + (jnp.trace(scatter) - along.sum()) / noise**2
    log_determinant = jnp.log(variances).sum() + 2 * (n - p) * jnp.log(noise)
    return -(squares + rows * log_determinant) / 2 - (scales @ scales + noise**2) / 200


spaces = {"axes": sj.Stiefel(12, 2), "scales": sj.Ordered(2, low=0), "noise": sj.Positive()}
model = sj.Model(log_density, spaces)
random = np.random.default_rng(1)
truth = np.cos(np.outer(np.arange(12) + 0.5, [1, 2]) * np.pi / 12) / np.sqrt(6)
y = random.normal(0, [1.5, 3], (150, 2)) @ truth.T + random.normal(0, 0.7, (150, 12))
data = {"scatter": y.T @ y, "rows": len(y)}

if __name__ == "__main__":
    fit = sj.sample(model, data, seed=1)
    print(fit.summary().loc[["scales[0]", "scales[1]", "noise"]], *fit.notes, sep="\n")
    print("Cosines of the mean axes with the true ones:")
    print(abs(fit.mean_direction("axes").mean.T @ truth).round(3))
    figure, panels = pyplot.subplots(1, 2, figsize=(8, 3), layout="constrained")
    for j, panel in enumerate(panels):
        draws = fit["axes"][0, :100, :, j]
        panel.plot(draws.T * np.sign(draws @ truth[:, j]), color="tab:blue", alpha=0.1)
        panel.plot(truth[:, j], color="black")
        panel.set(title=f"axis {j}: draws, and the truth", xlabel="variable")
    figure.savefig("bayesian_pca.png")
