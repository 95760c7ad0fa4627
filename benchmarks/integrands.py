"""Integrands on the unit cube whose integrals are known: Genz's six families, and peaks."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import integrate, special


class Case(NamedTuple):
    f: Callable
    size: int
    truth: float

    @property
    def bounds(self):
        return [(0.0, 1.0)] * self.size


def _quad(function, low, high, **options):
    return integrate.quad(function, low, high, epsabs=0, epsrel=1e-11, limit=500, **options)[0]


def _normal_mass(centre, sd):
    """Of a normal law on (0, 1)."""
    return special.ndtr((1 - centre) / sd) - special.ndtr(-centre / sd)


def _squared_distance(x, centre):
    offset = x - centre
    return np.einsum("ni,ni->n", offset, offset)


def oscillatory(a, u):
    phase = 2 * np.pi * u[0]
    truth = np.cos(phase + a.sum() / 2) * np.prod(np.sinc(a / (2 * np.pi)))
    return lambda x: np.cos(phase + x @ a), truth


def product_peak(a, u):
    truth = np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u)))
    return lambda x: 1 / (a**-2 + (x - u) ** 2).prod(axis=1), truth


def corner_peak(a, u):
    # A power is a mixture of exponentials, each of which is a product.
    def mixed(t):
        return (
            np.exp(len(a) * np.log(t) - t - math.lgamma(len(a) + 1)) * special.exprel(-a * t).prod()
        )

    return lambda x: (1 + x @ a) ** -(len(a) + 1.0), _quad(mixed, 0, 200, points=[1, 10, 30])


def gaussian(a, u):
    truth = np.prod(np.sqrt(np.pi) / a * _normal_mass(u, 1 / (a * np.sqrt(2))))
    return lambda x: np.exp(-((x - u) ** 2 @ a**2)), truth


def continuous(a, u):
    truth = np.prod(-(np.expm1(-a * u) + np.expm1(-a * (1 - u))) / a)
    return lambda x: np.exp(-(np.abs(x - u) @ a)), truth


def discontinuous(a, u):
    ends = np.where(np.arange(len(a)) < 2, u, 1)
    truth = np.prod(np.expm1(a * ends) / a)
    return lambda x: np.exp(x @ a) * ((x[:, 0] < u[0]) & (x[:, 1] < u[1])), truth


# Each family with the sum of its coefficients, which sets the difficulty.
GENZ = {
    "oscillatory": (oscillatory, 9.0),
    "product_peak": (product_peak, 7.25),
    "corner_peak": (corner_peak, 1.85),
    "gaussian": (gaussian, 7.03),
    "continuous": (continuous, 20.4),
    "discontinuous": (discontinuous, 4.3),
}


def genz(family, size, difficulty=1.0, seed=0):
    make, total = GENZ[family]
    rng = np.random.default_rng([seed, size, list(GENZ).index(family)])
    a, u = rng.uniform(0.05, 1, size), rng.uniform(0.05, 0.95, size)
    f, truth = make(a * difficulty * total / a.sum(), u)
    return Case(f, size, float(truth))


def peaks(centres, sd):
    """Normal densities, one at each row of `centres`."""
    size = centres.shape[1]
    height = (2 * np.pi * sd**2) ** (-size / 2)

    def f(x):
        return height * sum(np.exp(_squared_distance(x, at) / (-2 * sd**2)) for at in centres)

    return Case(f, size, float(_normal_mass(centres, sd).prod(axis=1).sum()))


def narrow_peak(size, sd=0.01, draw=0):
    return peaks(np.random.default_rng(size + 100 * draw).uniform(0.3, 0.7, (1, size)), sd)


def diagonal_peaks(size, sd=0.05):
    """Three in a row. A product density that covers them has 3^d peaks."""
    return peaks(np.outer([0.23, 0.39, 0.74], np.ones(size)), sd)


def diagonal_ridge(size, sd=0.03):
    """A normal tube around the line from corner to corner."""

    def f(x):
        return np.exp(_squared_distance(x, x.mean(axis=1, keepdims=True)) / (-2 * sd**2))

    # The tube is a round normal whose centre slides along the whole line.
    along = _quad(lambda t: _normal_mass(t, sd) ** size, -10 * sd, 1 + 10 * sd, points=[0, 1])
    return Case(f, size, math.sqrt(size) * (2 * np.pi * sd**2) ** ((size - 1) / 2) * along)


def cases(draw=0):
    """`draw` seeds the coefficients and the places of the peaks."""
    usual = {
        f"{name}/{size}": genz(name, size, 1, draw) for name in GENZ for size in (2, 5, 10, 20)
    }
    # At three times the frequency the integral all but cancels, and one run takes minutes.
    steep = {
        f"steep_{name}/8": genz(name, 8, 1.5 if name == "oscillatory" else 3, draw) for name in GENZ
    }
    shapes = (partial(narrow_peak, draw=draw), diagonal_peaks, diagonal_ridge)
    names = ("narrow_peak", "diagonal_peaks", "diagonal_ridge")
    pairs = zip(names, shapes, strict=True)
    return (
        usual | steep | {f"{name}/{size}": make(size) for name, make in pairs for size in (2, 4, 8)}
    )


CASES = cases()
