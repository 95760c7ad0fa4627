"""Two integrals as averages.

The integral of x e^x over [0, 1] is its mean at uniform points: 1. Over (0, inf) no point is
uniform, but an integral of h g with g >= 0 is C times the mean of h under the density g / C. With
h = x^2 and g = e^(-2x), C is 1/2, the density is exponential, and the integral is 1/4.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import sojourn as sj

C, DENSITY = 1 / 2, stats.expon(scale=1 / 2)
COUNTS = np.geomspace(100, 100_000, 13).astype(int)


def first(x):
    return x[:, 0] * np.exp(x[:, 0])


def second(x):
    return x[:, 0] ** 2 * np.exp(-2 * x[:, 0])


def scaled_h(x):
    return C * x**2


print("x e^x over [0, 1], by random points:")
print(sj.integrate(first, [(0, 1)], method="plain", seed=1))
print("\nThe same, by default:")
print(sj.integrate(first, [(0, 1)], seed=1))
print("\nx^2 e^(-2x) over (0, inf), as C times a mean under the exponential:")
print(sj.expectation(scaled_h, DENSITY, method="plain", rtol=1e-2, seed=1))
print("\nThe same, as an integral:")
print(sj.integrate(second, [(0, np.inf)], seed=1))

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
problems = [
    ("$x e^x$", first, 1, 1, sj.integrate, (first, [(0, 1)])),
    ("$x^2 e^{-2x}$", second, 5, 1 / 4, sj.expectation, (scaled_h, DENSITY)),
]
for (left, right), (title, f, end, truth, tool, arguments) in zip(axes, problems, strict=True):
    x = np.linspace(0, end, 200)
    left.fill_between(x, f(x[:, None]), alpha=0.5)
    left.set(title=title, xlabel="x")
    estimates = [tool(*arguments, method="plain", samples=n, seed=n) for n in COUNTS]
    right.errorbar(COUNTS, [e.value for e in estimates], [2 * e.error for e in estimates], fmt="o")
    right.axhline(truth, color="0.5")
    right.set(xscale="log", xlabel="random points", title="Estimates, with two standard errors")
figure.savefig("integrals.png", dpi=120)
