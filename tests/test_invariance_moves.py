"""The same test for every move that needs no gradient, and for those built from others.

Chains start from exact draws of one law with continuous, integer and ordered parts, all dependent.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm, poisson
from scipy import stats

import sojourn as sj
from sojourn.geometry.metric import Metric
from sojourn.kernels import ensemble, jumps, metropolis, permutations, randomness, together
from sojourn.kernels.base import Single, stacked
from sojourn.kernels.tempering import Ladder
from sojourn.model.target import Target
from sojourn.warmup.compose import Plan
from sojourn.warmup.mixtures import Kinds, mixture
from sojourn.warmup.schedule import Schedule
from sojourn.warmup.shape import Shape
from tests.checks import FALSE_ALARM

CHAINS, TRANSITIONS = 20_000, 3
RANDOM = np.random.default_rng(0)


class Law:
    """A model with exact draws, and functions of its values that are uniform under it."""

    def __init__(self, log_density, spaces, draw, shares):
        self.model, self.draw, self.shares = sj.Model(log_density, spaces), draw, shares

    def positions(self, layout, count):
        values = self.draw(count)
        parts = [b.space.scatter(values[b.name].astype(float), RANDOM) for b in layout.blocks]
        return np.hstack([part.reshape(count, -1) for part in parts])


def within(law, values):
    """The randomised distribution function of a discrete law."""
    return law.cdf(values) - RANDOM.random(values.shape) * law.pmf(values)


def listed(log_density, space, states):
    """The law of x over a few states, by enumeration."""
    states = np.array(list(states))
    chances = np.exp(jax.vmap(log_density)(states))
    law = stats.rv_discrete(values=(np.arange(len(states)), chances / chances.sum()))
    number = {state.tobytes(): index for index, state in enumerate(states)}
    return Law(
        log_density,
        {"x": space},
        lambda count: {"x": states[law.rvs(size=count, random_state=RANDOM)]},
        lambda x: [within(law, np.array([number[state.tobytes()] for state in x]))],
    )


def smooth_draws(count):
    s = RANDOM.gamma(2, size=count)
    return {"s": s, "y": RANDOM.normal(s, np.sqrt(s))}


def smooth_density(s, y):
    return jnp.log(s) - s + norm.logpdf(y, s, jnp.sqrt(s))


def smooth_shares(s, y):
    return [stats.gamma(2).cdf(s), stats.norm.cdf((y - s) / np.sqrt(s))]


def mixed_draws(count):
    values = smooth_draws(count)
    chances = 1 / (1 + np.exp(-values["y"]))
    return values | {"n": RANDOM.poisson(5 * values["s"]), "k": RANDOM.binomial(1, chances)}


def counts_draws(count):
    return {"x": np.cumsum(RANDOM.poisson(0.7, (count, 12)), axis=1)}


SMOOTH = Law(smooth_density, {"s": sj.Positive(), "y": sj.Real()}, smooth_draws, smooth_shares)
MIXED = Law(
    lambda s, y, n, k: smooth_density(s, y) + poisson.logpmf(n, 5 * s) + k * y - jax.nn.softplus(y),
    SMOOTH.model.params | {"n": sj.Integer(0, None), "k": sj.Integer(0, 1)},
    mixed_draws,
    lambda s, y, n, k: [
        *smooth_shares(s, y),
        within(stats.poisson(5 * s), n),
        within(stats.bernoulli(1 / (1 + np.exp(-y))), k),
    ],
)
# In these two arrays the elements are not independent, so their joint proposals need correcting.
SPINS = listed(
    lambda x: (np.linspace(-1, 1, 12) * x).sum() + 0.1 * x.sum() ** 2 - 1.2 * x.sum(),
    sj.Integer(0, 1, 12),
    itertools.product([0, 1], repeat=12),
)
COUNTS = Law(
    lambda x: poisson.logpmf(jnp.diff(x, prepend=0), 0.7).sum(),
    {"x": sj.Integer(0, None, 12)},
    counts_draws,
    lambda x: list(within(stats.poisson(0.7), np.diff(x, prepend=0)).T),
)
UNEVEN = listed(
    lambda x: jnp.sin(x[0] * x[1] + x[0]),
    sj.Integer([-1, 3], [1, 8]),
    itertools.product(range(-1, 2), range(3, 9)),
)
WIDE = listed(lambda x: jnp.sin(x) + x / 30, sj.Integer(-5, 60), range(-5, 61))
ORDERS = listed(
    lambda x: jnp.sin(x * np.arange(1, 6)).sum(),
    sj.Permutation(5),
    itertools.permutations(range(5)),
)


def p_value(law, kernel=None, adjust=lambda move, memory, target: (move, memory)):
    target = Target(law.model, None)
    plan, layout = Plan(kernel, target, CHAINS), target.layout
    tuner = plan.tuner(np.ones(layout.size))
    move, memory = adjust(*tuner.stage(Schedule(None, 100, windows=3), final=True), target)

    def chain(move, item):
        number, position, memory = item
        density = target.kernel_form.density([b.arrays for b in (target.density, *target.helpers)])

        def step(clock, state):
            key = randomness.fork(randomness.fork(np.uint64(7), number), clock)
            return move(key, *state, density, clock)[:2]

        point, _ = jax.lax.fori_loop(0, TRANSITIONS, step, (move.point(density, position), memory))
        return layout.constrain(point.position)[0], point.position

    start = law.positions(layout, CHAINS)
    run = jax.jit(lambda move, *items: jax.lax.map(lambda item: chain(move, item), items))
    values, positions = jax.tree.map(np.asarray, run(move, np.arange(CHAINS), start, memory))
    assert (positions != start).any(axis=1).mean() > 0.2
    columns = law.shares(**values)
    counts = [np.histogram(column, 20, (0, 1))[0] for column in columns]
    return len(columns) * min(stats.chisquare(count).pvalue for count in counts)


def stretching(key, s, y):
    noise = jax.random.normal(key, (2,))
    return {"s": s * jnp.exp(noise[0]), "y": y + noise[1]}


def independent(key, **_):
    first, second = jax.random.split(key)
    return {"s": 3 * jax.random.exponential(first), "y": 3 * jax.random.normal(second)}


def y_given_s(key, s):
    return {"y": s + jnp.sqrt(s) * jax.random.normal(key)}


def walkers(count, stretches):
    def adjust(_, __, target):
        positions = SMOOTH.positions(target.layout, CHAINS * count)
        levels = jax.vmap(target.form.density([target.density.arrays]).level)(positions)
        memory = np.column_stack([positions, levels]).reshape(CHAINS, -1)
        return ensemble.Walkers(count, stretches, 2), memory

    return adjust


def retuned(**changes):
    return lambda move, memory, _: (
        Single(move.method, move.tuning._replace(**changes), move.rule),
        memory,
    )


def poor_mixture(layout, count=2):
    """Deliberately not a good fit: a chain must be exact whatever has been learned."""
    kinds = Kinds.of(layout)
    size = len(kinds.smooth)
    centres = [np.array([0, 1, 4][:size]), np.array([1, 4, 15][:size])]
    roots = [
        np.diag([1, 1, 4][:size]) @ np.triu(np.ones((size, size))),
        np.diag([0.4, 2, 6][:size]),
    ]
    shapes = [Shape(1.0 * c, Metric.from_root(r)) for c, r in zip(centres, roots, strict=True)]
    tables = [kinds.table(np.full((3, layout.size), rank), 2) for rank in (0, 1)]
    weights = np.array([0.3, 0.7][:count])
    return mixture(kinds, shapes[:count], 3.0, weights / weights.sum(), tables[:count])


def guided(_, memory, target):
    no_slices = metropolis.Tuning(Metric.diagonal(np.ones(2)).factor(0), 1.0, 0)
    tuning = jumps.GuidedTuning(poor_mixture(target.layout, 1), 0.6, 3, no_slices)
    return Single(jumps.GUIDED, tuning), memory[:, :0]


def modal(move, memory, target):
    tuning = jumps.Tuning(poor_mixture(target.layout), 3)
    return jumps.Modal(stacked([move, move]), np.array([memory[0], memory[0] / 3]), tuning), memory[
        :, :0
    ]


def ladder(move, memory, target):
    """For the smooth law, and a reference under which the tempered laws of s are gammas too."""
    powers = np.array([0, 0.4, 1])
    replicas = []
    for power in powers[:-1]:
        s = RANDOM.gamma(2, 1 / (power + (1 - power) / 4), CHAINS)
        replicas += [np.log(s), RANDOM.normal(s, np.sqrt(s))]
    memory = np.column_stack([*replicas, np.tile(memory, 3), np.zeros((CHAINS, 3))])
    reference = Plan(sj.Tempered(None, wider), target, 1).reference
    return Ladder(powers, stacked([move] * 3), reference, None), memory


def wider(s, y):
    return smooth_density(s, y) + 0.75 * s


def proportional(new, old):
    return -jnp.log(new["s"])


EXACT = sj.Gibbs({"y": sj.Conditional(y_given_s), "s": sj.Slice()})
CASES = {
    "Metropolis": (SMOOTH, sj.Metropolis()),
    "Metropolis, a covariance": (SMOOTH, sj.Metropolis([[1, 0.5], [0.5, 2]])),
    "Metropolis on integers": (MIXED, sj.Metropolis([0.3, 1, 2, 0.7], steps=3)),
    "Hastings": (SMOOTH, sj.MetropolisHastings(stretching, proportional)),
    "independence": (
        SMOOTH,
        sj.MetropolisHastings(independent, lambda new, old: -new["s"] / 3 - new["y"] ** 2 / 18),
    ),
    "Slice": (MIXED, sj.Slice()),
    "stretch": (SMOOTH, None, walkers(6, 1.0)),
    "differential evolution": (SMOOTH, None, walkers(7, 0.0)),
    "fixed partners": (SMOOTH, sj.Gibbs({("s", "y"): sj.Ensemble()})),
    "guided": (SMOOTH, None, guided),
    "the default for mixed spaces": (MIXED,),
    "Conditional": (SMOOTH, EXACT),
    "enumeration": (UNEVEN, None, retuned(swaps=0)),
    "swaps of elements": (SPINS, None, retuned(sites=0, swaps=9, together=0)),
    "steps": (WIDE,),
    "a table for all elements": (SPINS, None, retuned(sites=0, swaps=0)),
    "steps for all elements": (COUNTS, None, retuned(sites=0, swaps=0, together=8)),
    "jumps between modes": (MIXED, None, modal),
    "tempering": (SMOOTH, sj.Metropolis(), ladder),
    "tempering a Conditional": (SMOOTH, EXACT, ladder),
}


@pytest.mark.parametrize("name", CASES)
def test_the_law_is_unchanged(name):
    assert p_value(*CASES[name]) > FALSE_ALARM


@pytest.mark.parametrize("name", permutations.SHARES)
def test_each_move_of_a_permutation_keeps_the_law(name, monkeypatch):
    monkeypatch.setattr(permutations, "SHARES", dict.fromkeys(permutations.SHARES, 0) | {name: 1})
    assert p_value(ORDERS) > FALSE_ALARM


def test_the_harness_catches_a_missing_hastings_ratio():
    assert p_value(SMOOTH, sj.MetropolisHastings(stretching)) < 1e-10


def test_the_harness_catches_a_wrong_conditional():
    wrong = sj.Conditional(lambda key, s: {"y": s + jax.random.normal(key)})
    assert p_value(SMOOTH, sj.Gibbs({"y": wrong})) < 1e-10


@pytest.mark.parametrize(
    ("module", "function", "name"),
    [
        (ensemble, "propose", "stretch"),
        (jumps, "jump", "guided"),
        (together, "from_table", "a table for all elements"),
    ],
)
def test_the_harness_catches_a_proposal_without_its_correction(module, function, name, monkeypatch):
    right = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *given: (right(*given)[0], jnp.zeros(())))
    assert p_value(*CASES[name]) < 1e-10


def test_the_harness_catches_swaps_of_replicas_that_are_always_accepted(monkeypatch):
    right = Ladder._swaps
    monkeypatch.setattr(
        Ladder, "_swaps", lambda s, key, ratios, clock: right(s, key, 0 * ratios, clock)
    )
    assert p_value(*CASES["tempering"]) < 1e-10


@pytest.mark.parametrize("shape", [0.5, 3.0, 40.0])
def test_gamma_variates(shape):
    draws = jax.vmap(lambda key: randomness.gamma(key, shape))(
        randomness.fork(np.uint64(1), np.arange(50_000))
    )
    assert stats.kstest(np.asarray(draws), stats.gamma(shape).cdf).pvalue > FALSE_ALARM
