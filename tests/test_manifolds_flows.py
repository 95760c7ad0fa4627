"""The flows against exact ones, and single transitions from exact draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

import sojourn as sj
from sojourn.geometry import rattle
from sojourn.geometry.base import evaluate
from sojourn.kernels import hmc, nuts, randomness
from sojourn.model.target import Target
from sojourn.run.trajectory import geometry_of
from sojourn.spaces import implicit
from sojourn.spaces.orthonormal import factorise, tangent
from tests.checks import FALSE_ALARM, limit

CHAINS = 40_000


def path(space, start, momentum, step_size, steps, log_density=lambda x: 0 * x.sum()):
    kernel = sj.HMC(step_size, steps, "identity")
    return sj.trajectory(sj.Model(log_density, {"x": space}), {"x": start}, {"x": momentum}, kernel)


def test_angles_and_unit_vectors_move_at_their_speed():
    times = 0.7 * np.arange(21)
    turning = path(sj.Circle(2), [3.0, 0], [1.0, -2], 0.7, 20)
    exact = np.exp(1j * ([3, 0] + times[:, None] * [1, -2]))
    np.testing.assert_allclose(np.exp(1j * turning.positions["x"]), exact, atol=1e-12)
    np.testing.assert_allclose(turning.momenta["x"][-1], [1, -2])
    circle = path(sj.Sphere(3), [1.0, 0, 0], [5.0, 0, 2], 0.7, 20)
    exact = np.column_stack([np.cos(2 * times), 0 * times, np.sin(2 * times)])
    np.testing.assert_allclose(circle.positions["x"], exact, atol=1e-12)
    np.testing.assert_allclose(circle.energies, 2)


@pytest.mark.parametrize("shape", [(7, 3), (2, 3, 3), (2, 8, 5)])
def test_a_frame_follows_its_geodesic(shape):
    random, (*batch, n, p) = np.random.default_rng(0), shape
    x = factorise(random.normal(size=shape))[0]
    v = tangent(x, random.normal(size=shape))
    end = path(sj.Stiefel(n, p, shape=batch), x, v, 0.4, 5).positions["x"][-1]
    # The same geodesic by an n x n exponential (Hüper, Markina and Silva Leite, 2021).
    exact = linalg.expm(2 * (v @ x.mT - x @ v.mT)) @ x @ linalg.expm(-2 * x.mT @ v)
    np.testing.assert_allclose(end, exact, atol=1e-11)


def test_rattle_is_of_second_order_and_reversible():
    space, start, momentum = sj.Implicit(lambda x: x @ x - 1, [1, 0, 0]), [1.0, 0, 0], [0.0, 1, 0.5]
    exact = path(sj.Sphere(3), start, momentum, 0.001, 1000, lambda x: x[2]).positions["x"][-1]
    paths = [path(space, start, momentum, 1 / steps, steps, lambda x: x[2]) for steps in (10, 20)]
    coarse, fine = (np.linalg.norm(one.positions["x"][-1] - exact) for one in paths)
    assert coarse / fine == pytest.approx(4, rel=0.05)
    end, last = paths[0].positions["x"][-1], paths[0].momenta["x"][-1]
    back = path(space, end, -last, 0.1, 10, lambda x: x[2])
    np.testing.assert_allclose(back.positions["x"][-1], start, atol=1e-12)


@pytest.mark.parametrize("space", [sj.Sphere(3), sj.Stiefel(4, 2), sj.Rotation(3)], ids=repr)
def test_the_constraint_holds_after_a_million_steps(space):
    pull = np.random.default_rng(0).normal(size=space.event)
    target = Target(sj.Model(lambda x: (pull * x).sum(), {"x": space}), None)
    geometry = geometry_of(sj.HMC(geodesic=True), target.layout)[0]
    density, start = target.form.density([target.density.arrays]), target.layout.start(pull.ravel())

    def whole(start):
        phase = geometry.lift(evaluate(density, start), start[::-1])
        return jax.lax.fori_loop(0, 10**6, lambda _, at: geometry.step(at, 0.05, density), phase)

    end = np.asarray(jax.jit(whole)(start).point.position).reshape(len(pull), -1)
    assert abs(end.T @ end - np.eye(end.shape[1])).max() < 1e-10
    assert abs(end.ravel() - start).max() > 0.01


@pytest.mark.parametrize("space", [sj.Sphere(2), sj.Stiefel(2, 2), sj.Rotation(2)], ids=repr)
def test_the_coordinates_have_total_mass_one(space):
    free = np.random.default_rng(0).normal(0, 0.8, (400_000, *space.event))
    proposal = stats.norm.logpdf(free, 0, 0.8).reshape(len(free), -1).sum(axis=1)
    weights = np.exp(space.uniform_level(free) - proposal)
    assert abs(weights.mean() - 1) < limit(1) * stats.sem(weights) < 0.05


def moved(space, log_density, starts, mass, transition):
    target = Target(sj.Model(log_density, {"x": space}), None)
    geometry = jax.tree.map(jnp.asarray, geometry_of(sj.HMC(metric=mass), target.layout)[0])
    density = target.form.density([target.density.arrays])

    def chain(item):
        def step(number, state):
            key = randomness.fork(randomness.fork(np.uint64(5), item[0]), number)
            point, info = transition(key, state[0], geometry, density)
            return point, state[1] + info.stats.get("projection_failures", 0)

        point, failures = jax.lax.fori_loop(0, 4, step, (evaluate(density, item[1]), 0))
        return point.position, failures

    ends, failures = map(np.asarray, jax.lax.map(chain, (np.arange(len(starts)), starts)))
    assert (ends != starts).any(axis=1).mean() > 0.5
    return ends, failures


def by_hmc(step_size, steps):
    pace = hmc.Pace(fewest_steps=steps, most_steps=steps, rigid=True)
    return lambda key, at, g, density: hmc.transition(
        key, at, hmc.Tuning(g, step_size, 0, pace), density
    )


def by_nuts(key, point, geometry, density):
    return nuts.transition(key, point, nuts.Tuning(geometry, 0.8, 2, 4), density)


def uniformity(*shares):
    counts = [np.histogram(share, 20, (0, 1))[0] for share in shares]
    return len(shares) * min(stats.chisquare(count).pvalue for count in counts)


def test_the_geodesic_flow_keeps_the_law_whatever_the_radius():
    random = np.random.default_rng(1)
    starts = sj.Sphere(3).scatter(stats.vonmises_fisher([0, 0, 1], 3).rvs(CHAINS, random), random)
    ends = moved(sj.Sphere(3), lambda x: 3 * x[2], starts, np.full(3, 2.0), by_nuts)[0]
    height = ends[:, 2] / np.linalg.norm(ends, axis=1)
    assert uniformity(np.expm1(3 * (height + 1)) / np.expm1(6)) > FALSE_ALARM


def on_the_torus(transition):
    """With a lopsided mass, and steps so long that many projections fail or find the far side."""
    random = np.random.default_rng(2)
    around, tube = random.uniform(-np.pi, np.pi, (2, 2 * CHAINS))
    kept = random.random(2 * CHAINS) < (1 + 0.5 * np.cos(tube)) / 1.5
    around, tube, distance = around[kept], tube[kept], 1 + 0.5 * np.cos(tube[kept])
    starts = np.column_stack(
        [distance * np.cos(around), distance * np.sin(around), np.sin(tube) / 2]
    )
    space = sj.Implicit(lambda x: (jnp.hypot(x[0], x[1]) - 1) ** 2 + x[2] ** 2 - 0.25, [1.5, 0, 0])
    mass = np.array([[1, 0.5, 0], [0.5, 2, 0], [0, 0, 5]])
    ends, failures = moved(space, lambda x: 0 * x[0], starts, mass, transition)
    x, y, z = ends.T
    tube, around = np.arctan2(z, np.hypot(x, y) - 1), np.arctan2(y, x)
    shares = (np.array([tube + 0.5 * np.sin(tube), around]) + np.pi) / (2 * np.pi)
    return uniformity(*shares), failures.mean()


@pytest.mark.parametrize("transition", [by_hmc(1.2, 1), by_nuts], ids=["HMC", "NUTS"])
def test_rattle_keeps_the_law_and_counts_its_failures(transition):
    p_value, failures = on_the_torus(transition)
    assert p_value > FALSE_ALARM
    assert failures > 0


def test_the_harness_catches_rattle_without_the_way_back(monkeypatch):
    monkeypatch.setattr(rattle, "RETURNED", np.inf)
    assert on_the_torus(by_hmc(1.2, 1))[0] < FALSE_ALARM


def test_the_harness_catches_a_mass_that_changes_the_area(monkeypatch):
    monkeypatch.setattr(implicit, "log_volume", lambda normals: 0 * normals.sum())
    assert on_the_torus(by_hmc(1.2, 1))[0] < 1e-10
