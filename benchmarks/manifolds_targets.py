"""Targets on curved spaces, each with the maps from a Gaussian that a flat sampler can use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc

import sojourn as sj
from sojourn.spaces.orthonormal import factorise

DATA = Path(os.environ.get("SOJOURN_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Chart(NamedTuple):
    """From flat coordinates to a value, and the log density that makes the value uniform."""

    shape: tuple[int, ...]
    apply: Callable[[Any], tuple[Any, Any]]


class Embedding(NamedTuple):
    """For samplers in NumPy, over flat ambient coordinates, with derivatives by hand."""

    level: Callable
    gradient: Callable
    constraint: Callable
    jacobian: Callable
    start: Callable
    judged: Callable = lambda x: x


class Target(NamedTuple):
    model: sj.Model
    charts: dict[str, dict[str, Chart]]
    """For each way of flattening it, a chart for each parameter."""
    embedding: Embedding | None = None
    judged: Callable = lambda draws: draws


def gaussian(shape, value) -> Chart:
    return Chart(shape, lambda z: (value(z), -(z**2).sum() / 2))


def flat(*shape) -> Chart:
    return Chart(shape, lambda z: (z, 0.0))


def normalised(z):
    return z / jnp.linalg.norm(z, axis=-1, keepdims=True)


def polar(z):
    squares, axes = jnp.linalg.eigh(z.T @ z)
    return z @ (axes / jnp.sqrt(squares)) @ axes.T


def from_quaternion(z):
    w, x, y, z = normalised(z)
    cross = jnp.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def frame_charts(name, shape, **others) -> dict[str, dict[str, Chart]]:
    maps = {"polar": polar, "Gram-Schmidt": lambda z: factorise(z)[0]}
    return {way: {name: gaussian(shape, value), **others} for way, value in maps.items()}


def embedded_frame(n, p, level, gradient, judged=lambda x: x) -> Embedding:
    rows, columns = np.triu_indices(p)

    def jacobian(x):
        frame, each = x.reshape(n, p), np.arange(len(rows))
        result = np.zeros((len(rows), n, p))
        result[each, :, rows] += frame[:, columns].T
        result[each, :, columns] += frame[:, rows].T
        return result.reshape(len(rows), -1)

    def start(random):
        frame = factorise(random.normal(size=(n, p)))[0]
        return (frame * (np.linalg.det(frame) if n == p else 1)).ravel()

    def constraint(x):
        return (x.reshape(n, p).T @ x.reshape(n, p) - np.eye(p))[rows, columns]

    if p == 1:
        constraint, jacobian = lambda x: np.array([x @ x - 1]), lambda x: 2 * x[None]
    return Embedding(level, gradient, constraint, jacobian, start, judged)


def bingham(pull: float) -> Target:
    bends, c = np.array([-20.0, -10, 0, 10, 20]), pull * np.eye(5)[0]

    def level(x):
        return c @ x + bends @ x**2

    embedding = embedded_frame(5, 1, level, lambda x: c + 2 * bends * x)
    charts = {"normalised": {"x": gaussian((5,), normalised)}}
    return Target(sj.Model(level, {"x": sj.Sphere(5)}), charts, embedding)


def volleyball(alpha: float = 1.0) -> Target:
    sets = np.loadtxt(DATA / "manifolds" / "volleyball.csv", delimiter=",", skiprows=1)
    won, played = 1.0 * (sets > 0), abs(sets)

    def log_density(p):
        return (alpha - 1) * jnp.log(p).sum() + jnp.log(won @ p / (played @ p)).sum()

    def level(x):
        return (2 * alpha - 1) * np.log(abs(x)).sum() + np.log(won @ x**2 / (played @ x**2)).sum()

    def gradient(x):
        return (2 * alpha - 1) / x + 2 * x * (1 / (won @ x**2) @ won - 1 / (played @ x**2) @ played)

    charts = {"log-ratios": {"p": Chart((8,), sj.Simplex(9).constrain)}}
    embedding = embedded_frame(9, 1, level, gradient, np.square)
    return Target(sj.Model(log_density, {"p": sj.Simplex(9)}), charts, embedding)


def eigenmodel() -> Target:
    edges = np.loadtxt(DATA / "manifolds" / "protein_network.csv", delimiter=",", skiprows=1)
    n = len(edges)
    pairs = np.triu_indices(n, 1)
    signs = 2 * edges[pairs] - 1

    def log_density(U, scales, c):
        means = ((U * scales) @ U.T)[pairs] + c
        likelihood = jnp.log(erfc(-signs * means / np.sqrt(2))).sum()
        return likelihood - scales @ scales / (2 * n) - c**2 / 200

    def judged(draws):
        """What the signs and the order of the columns have no effect on."""
        diagonal = np.einsum("cdij,cdj->cdi", np.square(draws["U"]), draws["scales"])
        return {"scales": np.sort(draws["scales"]), "c": draws["c"], "diagonal": diagonal}

    spaces = {"U": sj.Stiefel(n, 3), "scales": sj.Real(3), "c": sj.Real()}
    charts = frame_charts("U", (n, 3), scales=flat(3), c=flat())
    return Target(sj.Model(log_density, spaces), charts, None, judged)


def matrix_fisher(n: int, p: int, concentrations: list[float]) -> Target:
    random = np.random.default_rng(n)
    left, right = (factorise(random.normal(size=shape))[0] for shape in ((n, p), (p, p)))
    if n == p:
        left *= np.linalg.det(left @ right)
    pull = left * concentrations @ right
    model = sj.Model(
        lambda X: (pull * X).sum(), {"X": sj.Rotation(n) if n == p else sj.Stiefel(n, p)}
    )
    charts = frame_charts("X", (n, p))
    if n == p:
        charts = {"quaternion": {"X": gaussian((4,), from_quaternion)}}
    return Target(
        model, charts, embedded_frame(n, p, lambda x: pull.ravel() @ x, lambda _: pull.ravel())
    )


def unit_vectors(count: int = 1000) -> Target:
    random = np.random.default_rng(1)
    pull = (
        np.asarray(normalised(random.normal(size=(count, 3))))
        * np.geomspace(1, 100, count)[:, None]
    )
    model = sj.Model(lambda x: (pull * x).sum(), {"x": sj.Sphere(3, shape=count)})
    return Target(model, {"normalised": {"x": gaussian((count, 3), normalised)}})


def torus() -> Target:
    def constraint(x):
        return ((x[0] ** 2 + x[1] ** 2) ** 0.5 - 2) ** 2 + x[2] ** 2 - 1

    def jacobian(x):
        inward = 1 - 2 / np.hypot(x[0], x[1])
        return 2 * (x * [inward, inward, 1])[None]

    start = np.array([3.0, 0, 0])
    embedding = Embedding(
        lambda _: 0.0, np.zeros_like, lambda x: np.array([constraint(x)]), jacobian, lambda _: start
    )
    return Target(
        sj.Model(lambda x: 0 * x[0], {"x": sj.Implicit(constraint, start)}), {}, embedding
    )


TARGETS: dict[str, Callable[[], Target]] = {
    "bingham": lambda: bingham(40.0),
    "volleyball": volleyball,
    "eigenmodel": eigenmodel,
    "stiefel": lambda: matrix_fisher(30, 3, [100.0, 50, 20]),
    "rotation": lambda: matrix_fisher(3, 3, [25.0, 5, 1]),
    "vectors": unit_vectors,
    "torus": torus,
}
