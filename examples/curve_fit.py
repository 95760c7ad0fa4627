"""Fitting a spectral line with SciPy's Voigt profile, which JAX cannot trace: a black box."""

import numpy as np
from matplotlib import pyplot
from scipy.special import voigt_profile

import sojourn as sj


def line(area, centre, doppler, pressure, x):
    return area * voigt_profile(x - centre, doppler, pressure)


def log_density(area, centre, doppler, pressure, x, y):
    prior = -((area / 10) ** 2 + doppler**2 + pressure**2) / 2
    return prior - np.sum((y - line(area, centre, doppler, pressure, x)) ** 2) / (2 * 0.03**2)


widths = {"doppler": sj.Positive(), "pressure": sj.Positive()}
model = sj.Model(
    log_density, {"area": sj.Positive(), "centre": sj.Interval(-5, 5), **widths}, black_box=True
)
x = np.linspace(-5, 5, 80)
data = {"x": x, "y": np.random.default_rng(1).normal(line(3, 0.7, 0.5, 0.4, x), 0.03)}

if __name__ == "__main__":
    fit = sj.sample(model, data, seed=1)
    print(fit)
    figure, axes = pyplot.subplots(layout="constrained")
    axes.plot(x, data["y"], ".", color="black")
    for draw in range(0, fit.draws, 50):
        axes.plot(x, line(*(fit[name][0, draw] for name in model.params), x), "C0", alpha=0.2)
    figure.savefig("curve_fit.png")
