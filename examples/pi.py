"""Pi, as four times the share of a square's points that fall inside its circle.

Random points gain a digit for each hundredfold of effort, and the Leibniz series for each tenfold.
Evenly spread (Sobol) points lie between, and both kinds of point say how far off they may be.
"""

import matplotlib.pyplot as plt
import numpy as np

import sojourn as sj

SQUARE = [(-1, 1), (-1, 1)]
COUNTS = np.array([100, 1_000, 10_000, 100_000, 1_000_000])


def inside(x):
    return x[:, 0] ** 2 + x[:, 1] ** 2 < 1


def leibniz(terms):
    k = np.arange(terms)
    return 4 * np.sum((-1.0) ** k / (2 * k + 1))


plain = [sj.integrate(inside, SQUARE, method="plain", samples=n, seed=n) for n in COUNTS]
sobol = [sj.integrate(inside, SQUARE, method="qmc", samples=n, seed=n) for n in COUNTS]
series = np.array([leibniz(n) for n in COUNTS])

print(f"{'N':>9}  {'random points':>20}  {'Sobol points':>20}  {'Leibniz':>8}")
for n, random, even, partial in zip(COUNTS, plain, sobol, series, strict=True):
    columns = [f"{estimate.value:.5f} +/- {estimate.error:.5f}" for estimate in (random, even)]
    print(f"{n:>9,}  {columns[0]:>20}  {columns[1]:>20}  {partial:>8.4f}")
print("\nAsking for a tolerance instead:")
print(sj.integrate(inside, SQUARE, rtol=1e-4, seed=1))

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
points = np.random.default_rng(1).uniform(-1, 1, (2000, 2))
left.scatter(*points.T, c=np.where(inside(points), "C0", "0.7"), s=6)
left.set(aspect="equal", title=f"4 x the share inside = {4 * inside(points).mean():.3f}")
for colour, label, estimates in (("C0", "random points", plain), ("C1", "Sobol points", sobol)):
    right.loglog(COUNTS, [estimate.error for estimate in estimates], colour, label=label)
    right.loglog(COUNTS, [abs(estimate.value - np.pi) for estimate in estimates], colour + "o")
right.loglog(COUNTS, abs(series - np.pi), "C2o", label="Leibniz series")
right.set(xlabel="points or terms", title="Standard error (lines) and true error (dots)")
right.legend()
figure.savefig("pi.png", dpi=120)
