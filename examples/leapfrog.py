"""The leapfrog is reversible, keeps volume, and errs in energy by the square of its step."""

import numpy as np
from matplotlib import pyplot

import sojourn as sj

model = sj.Model(lambda x: -(x**4) / 4, {"x": sj.Real()})
TIME = 6.0


def flow(position, momentum, steps=30):
    return sj.trajectory(model, [position], [momentum], sj.HMC(TIME / steps, steps))


def end(position, momentum):
    path = flow(position, momentum)
    return np.array([path.positions[-1, 0], path.momenta[-1, 0]])


if __name__ == "__main__":
    position, momentum = end(1.5, 0.0)
    print("From 1.5, there and back:", end(position, -momentum)[0].round(12))
    slopes = [(end(1.5 + dx, dp) - end(1.5 - dx, -dp)) / 2e-6 for dx, dp in 1e-6 * np.eye(2)]
    print("The factor on a small area:", np.linalg.det(slopes).round(6))
    counts = 15 * 2 ** np.arange(6)
    errors = [np.ptp(flow(1.5, 0.0, int(steps)).energies) for steps in counts]
    print(
        "The order of the error:", np.polyfit(np.log(TIME / counts), np.log(errors), 1)[0].round(2)
    )

    figure, (orbits, order) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for start in 0.8, 1.2, 1.5, 1.8:
        path = flow(start, 0.0)
        orbits.plot(path.positions, path.momenta, ".-")
    orbits.set(xlabel="position", ylabel="momentum")
    order.loglog(TIME / counts, errors, "o-")
    order.set(xlabel="step size", ylabel="range of the energy")
    order.tick_params(which="minor", labelbottom=False)
    figure.savefig("leapfrog.png")
