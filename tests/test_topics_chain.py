"""The sweeps draw from the collapsed posterior, and keep their books right."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.topics import PLANS, TINY_PRIORS, log_joint, tokens_of, visits
from sojourn.topics.chain import Chain, Plan, plan_for
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import Priors

FALSE_ALARM = 1e-4
THREADED = {f"{name}, 3 threads": plan._replace(threads=3) for name, plan in PLANS.items()}


def enumeration_p_value(plan, priors):
    """Pearson's test over all 729 states. Sweeps three apart are as good as independent here."""
    states, law = visits(plan, 24_000, priors)
    seen = np.bincount(states[30::3], minlength=len(law))
    expected = law * seen.sum()
    rare = expected < 5
    pooled = [np.append(n[~rare], n[rare].sum()) for n in (seen, expected)]
    return stats.chisquare(*pooled).pvalue


@pytest.mark.parametrize("plan", PLANS)
def test_the_chain_matches_full_enumeration(plan):
    assert enumeration_p_value(PLANS[plan], TINY_PRIORS) > FALSE_ALARM


def test_enumeration_catches_a_wrong_prior():
    assert enumeration_p_value(PLANS["dense"], TINY_PRIORS._replace(beta=0.6)) < FALSE_ALARM


def generate(random, priors, documents, words, length):
    """A corpus from the model, and its tokens' topics: an exact draw from the posterior."""
    shares = random.dirichlet(priors.alpha, documents)
    chances = random.dirichlet(np.full(words, priors.beta), len(priors.alpha))
    cells = random.multinomial(length, (shares[:, None] * chances.T).reshape(documents, -1))
    places, topics = np.divmod(np.repeat(np.arange(cells.size), cells.ravel()), len(priors.alpha))
    topics = topics[np.lexsort([random.random(len(topics)), places])]  # repeats come in any order
    return cells.reshape(documents, words, -1).sum(axis=2), topics.astype(np.uint16)


def invariance_z(plan, documents, words, length, factor=1.0, repeats=400):
    """Geweke's test, with enough topics and tokens for several vectors, stripes and long lists."""
    random = np.random.default_rng(1)
    priors = Priors(np.linspace(0.1, 1, 37), 0.3)
    changes = []
    for _ in range(repeats):
        counts, before = generate(random, priors, documents, words, length)
        rows, columns = tokens_of(counts)
        chain = Chain(Corpus(counts), before, Priors(factor * priors.alpha, priors.beta), plan)
        for key in random.integers(2**64, size=4, dtype=np.uint64):
            chain.sweep(key)
        old, new = (
            [z.mean(), (z % 16).mean(), (np.bincount(z) ** 2).sum()]
            + [len(np.unique(side * 37 + z)) for side in (rows, columns)]
            for z in (before, chain.topics())
        )
        changes.append(np.subtract(new, old))
    return np.abs(np.mean(changes, axis=0) / stats.sem(changes)).max()


@pytest.mark.parametrize("shape", [(20, 30, 6), (3, 4, 60)], ids=["short", "long"])
@pytest.mark.parametrize("plan", PLANS)
def test_sweeps_keep_an_exact_draw_exact(plan, shape):
    assert invariance_z(PLANS[plan], *shape) < stats.norm.isf(FALSE_ALARM / 10)


def test_the_invariance_test_catches_a_wrong_prior():
    assert invariance_z(PLANS["dense"], 3, 4, 60, factor=1.5) > stats.norm.isf(FALSE_ALARM / 10)


@pytest.mark.parametrize(("plan", "count"), list(product([*PLANS, *THREADED], [1, 16, 37])))
def test_the_running_likelihood_is_that_of_the_state(plan, count):
    random = np.random.default_rng(1)
    counts = random.poisson(random.gamma(0.3, 3, (40, 50)))
    counts[3], counts[:, 7], counts[5, 5] = 0, 0, 500
    start = random.integers(count, size=counts.sum(), dtype=np.uint16)
    priors = Priors(np.linspace(0.05, 1, count), 0.02)
    chain = Chain(Corpus(counts), start, priors, (PLANS | THREADED)[plan])
    np.testing.assert_array_equal(chain.topics(), start)
    with ThreadPoolExecutor(3) as pool:
        for sweep, key in enumerate(random.integers(2**64, size=6, dtype=np.uint64)):
            chain.sweep(key, pool.map)
            if sweep == 2:
                chain.learn(alpha=True, beta=True)
            direct = log_joint(*tokens_of(counts), chain.topics(), 50, chain.priors)
            assert chain.log_likelihood() == pytest.approx(direct, rel=1e-6)  # float32 priors
    assert count == 1 or (chain.topics() != start).mean() > 0.5


@pytest.mark.parametrize("plan", THREADED)
def test_the_order_of_the_threads_does_not_matter(plan):
    counts = np.random.default_rng(1).poisson(1, (30, 40))
    results = []
    for order in map, lambda work, threads: map(work, reversed(threads)):
        start = np.zeros(counts.sum(), np.uint16)
        chain = Chain(Corpus(counts), start, Priors(np.ones(20), 0.1), THREADED[plan])
        chain.sweep(np.uint64(1), order)
        results.append(chain.topics())
    np.testing.assert_array_equal(*results)


def test_learning_finds_the_priors_of_highest_likelihood():
    truth = Priors(np.array([0.1, 0.4, 1.5]), 0.2)
    counts, topics = generate(np.random.default_rng(1), truth, 300, 100, 200)
    chain = Chain(Corpus(counts), topics, Priors(np.ones(3), 1.0), PLANS["dense"])
    for _ in range(30):
        chain.learn(alpha=True, beta=True)
    tokens = *tokens_of(counts), topics, 100

    def loss(logs):
        return -log_joint(*tokens, Priors(np.exp(logs[:3]), np.exp(logs[3])))

    best = np.exp(optimize.minimize(loss, np.log(np.append(*truth)), method="L-BFGS-B").x)
    np.testing.assert_allclose(np.append(*chain.priors), best, rtol=0.02)  # they have a weak prior


def test_the_plan_suits_the_corpus():
    long, short = Corpus(np.full((100, 50), 20)), Corpus(np.ones((100, 5)))
    assert plan_for(long, 20, 2) == Plan(sparse=False, by_word=False, threads=2)
    assert plan_for(long, 1000, 64) == Plan(sparse=True, by_word=False, threads=2)
    assert plan_for(short, 1000, 2) == Plan(sparse=True, by_word=True, threads=1)
