"""The Bingham-von Mises-Fisher law on the sphere in five dimensions (Byrne and Girolami, 2013).

By symmetry x[4] > 0 has probability 1/2. A plain chain keeps to one side for long stretches, a
tempered one crosses freely, and the default finds both modes and jumps between them.
"""

import numpy as np
from matplotlib import pyplot

import sojourn as sj

A = np.array([-20.0, -10, 0, 10, 20])


def log_density(x):
    return 40 * x[0] + A @ x**2


model = sj.Model(log_density, {"x": sj.Sphere(5)})

if __name__ == "__main__":
    geodesic = sj.HMC(geodesic=True)
    fits = {
        "plain": sj.sample(model, kernel=geodesic, seed=1, check=False),
        "tempered": sj.sample(model, kernel=sj.Tempered(geodesic), seed=1),
        "default": sj.sample(model, seed=1),
    }
    figure, panels = pyplot.subplots(3, sharey=True, layout="constrained")
    for panel, (name, fit) in zip(panels, fits.items(), strict=True):
        last = fit["x"][..., 4]
        crossings = np.diff(last > 0).sum()
        print(f"{name}: P(x[4] > 0) = {(last > 0).mean():.3f}, after {crossings} crossings")
        panel.plot(last[0, :1000], linewidth=0.6)
        panel.set(title=name, ylabel="x[4]")
    print(fits["default"])
    figure.savefig("bingham.png")
