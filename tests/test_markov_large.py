import tracemalloc

import numpy as np
import pytest
from scipy import sparse, special, stats

import sojourn as sj
from benchmarks import markov_chains as chains
from sojourn.markov import solvers
from sojourn.markov.arrays import without_diagonal
from sojourn.markov.passage import with_exits
from sojourn.markov.solvers import dense, elimination, iteration, krylov

close = np.testing.assert_allclose


def two_parts(count, coupling):
    return chains.weakly_joined(chains.shuffles(count), chains.shuffles(2 * count), coupling)


@pytest.mark.parametrize(
    "build",
    [
        lambda: chains.shuffles(200_000),
        lambda: chains.birth_death(200_000),
        lambda: chains.torus(200_000, 1),
        lambda: two_parts(67_000, 1e-14),
    ],
    ids=["fast", "birth-death", "ring", "nearly decoupled"],
)
def test_sparse_stays_sparse(build):
    matrix, truth = chains.slowed(build())
    tracemalloc.start()
    chain = sj.MarkovChain(matrix)
    law, times = chain.stationary(), chain.hitting_times(0)
    chain.distribution(0, 20), chain.simulate(1000, 0, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    close(law, truth, rtol=1e-10)
    close(1 + chain.P[[0]] @ times, 1 / truth[0], rtol=1e-10)  # Kac's formula
    with pytest.raises(sj.LimitError, match="start="):
        chain.mixing_time()


@pytest.mark.parametrize(
    "matrix",
    [chains.tandem_queues(36), chains.torus(11, 3), two_parts(400, 1e-14), two_parts(400, 0.1)],
    ids=["queues", "periodic solid", "nearly decoupled", "bottleneck"],
)
def test_every_method_agrees_with_dense_elimination(matrix):
    moves, count = without_diagonal(matrix), matrix.shape[0]
    law = dense.balance(moves.toarray())
    close(elimination.balance(moves, 10**7), law, rtol=1e-12)
    close(iteration.balance(moves, solvers.balance, patient=True), law, rtol=1e-9)
    groups = np.full(count, -1)
    groups[[5, count - 5]] = 0, 1
    moves = with_exits(matrix, np.flatnonzero(groups < 0), groups)
    costs = np.ones(count - 2)
    truth = dense.leave(moves.toarray(), costs)
    close(elimination.leave(moves, costs, 10**7), truth, rtol=1e-12)
    close(krylov.leave(moves, costs, patient=True), truth, rtol=1e-9, atol=1e-13)


def test_iteration_does_not_take_slow_change_for_convergence():
    moves = without_diagonal(chains.slowed(chains.torus(5000, 1))[0])
    assert iteration.balance(moves, solvers.balance, patient=False) is None


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_array.toarray])
@pytest.mark.parametrize("current", [0, 1e-3], ids=["reversible", "not reversible"])
def test_two_modes_with_a_valley_below_the_least_float(form, current):
    up = np.repeat([0.01, 0.4], 400)
    down = up[::-1] * 1.001
    logs = np.append(0, np.log(up / down).cumsum())
    truth = special.softmax(logs)
    # A flow round three states changes no state's balance.
    loop = current * truth[2] / truth[:3]
    extra = sparse.csr_array((loop, ([0, 1, 2], [1, 2, 0])), shape=(801, 801))
    moves = (chains.birth_death(801, up, down) + extra).tocoo()
    off = moves.row != moves.col
    chain = sj.MarkovChain(
        form(chains.from_moves(moves.row[off], moves.col[off], moves.data[off], 801))
    )
    assert logs.min() < -1400
    assert chain.is_reversible == (not current)
    close(chain.stationary(), truth, rtol=1e-9, atol=1e-300)


def test_a_dense_law_whose_tails_underflow():
    count = 1200
    law = stats.binom.pmf(range(count), count, 0.1)
    chain = sj.MarkovChain(np.tile(law, (count, 1)))
    close(chain.stationary(), law, rtol=1e-12, atol=1e-300)
    drifting = chains.birth_death(count, 0.05, 0.5).toarray()[::-1, ::-1]
    close(dense.balance(drifting)[::-1][:200], 0.9 * 0.1 ** np.arange(200), rtol=1e-12)


def test_gamblers_ruin():
    count, states = 50_001, np.arange(50_001)
    up, down = np.full((2, count - 1), 0.5)
    up[0] = down[-1] = 0
    fair = sj.MarkovChain(chains.birth_death(count, up, down))
    close(fair.absorption()[:, 1], states / (count - 1), rtol=1e-11)
    close(fair.absorption_times(), states * states[::-1], rtol=1e-11)
    unfair = sj.MarkovChain(chains.birth_death(count, up / 2, down))
    close(unfair.absorption()[-900:-1, 1], 0.5 ** states[::-1][-900:-1], rtol=1e-11)


def test_a_state_that_leads_to_all_others():
    count = 100_000
    later = np.arange(1, count)
    chances = np.append(np.full(count - 1, 1 / (count - 1)), np.ones(count - 1))
    renewal = chains.from_moves(
        np.append(0 * later, later), np.append(later, later - 1), chances, count
    )
    visits = np.append(count - 1, count - later)
    close(sj.MarkovChain(renewal).stationary(), visits / visits.sum(), rtol=1e-9)


def test_layers_without_a_cycle():
    width, depth = 300, 60
    sources = np.repeat(np.arange(width * depth), 4)
    targets = (sources // width + 1) * width + np.random.default_rng(0).integers(
        width, size=len(sources)
    )
    chain = sj.MarkovChain(
        chains.from_moves(sources, targets, np.full(len(sources), 0.25), width * (depth + 1))
    )
    close(chain.absorption_times(), np.repeat(np.arange(depth, -1, -1), width))
    close(chain.stationary(0), chain.distribution(0, depth), rtol=1e-12)


def test_very_many_steps_are_answered_once_stationary():
    matrix, truth = chains.slowed(chains.shuffles(5000))
    chain = sj.MarkovChain(matrix)
    close(chain.distribution(0, 10**15), truth, rtol=1e-10)
    steps = chain.mixing_time(start=0)
    before, at = abs(chain.distribution(0, [steps - 1, steps]) - truth).sum(axis=1) / 2
    assert at <= 0.25 < before


def test_many_classes_have_a_sparse_answer():
    chain = sj.MarkovChain(sparse.eye_array(2_000_000))
    with pytest.raises(sj.LimitError, match="as_sparse"):
        chain.stationary_laws()
    assert (chain.stationary_laws(as_sparse=True) != chain.P).nnz == 0
