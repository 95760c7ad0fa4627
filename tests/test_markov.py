import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sojourn as sj
from benchmarks import markov_chains as chains

WEATHER = np.array([[0.8, 0.15, 0.05], [0.4, 0.5, 0.1], [0.1, 0.3, 0.6]])
NAMES = ["sunny", "foggy", "rainy"]
LIMIT = np.array([34, 15, 8]) / 57
# State 0 leads to a cycle of two, to a cycle of three, or to a state that is never left.
FORKED = np.zeros((7, 7))
FORKED[0, [0, 1, 3, 6]] = 0.5, 0.1, 0.15, 0.25
FORKED[[1, 2, 3, 4, 5, 6], [2, 1, 4, 5, 3, 6]] = 1


@pytest.fixture(params=[np.array, sparse.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param


def close(found, truth, rtol=1e-12):
    np.testing.assert_allclose(found, truth, rtol=rtol)


def test_the_textbook_weather(form):
    chain = sj.MarkovChain(form(WEATHER), NAMES)
    close(chain.distribution("rainy", 1), [0.1, 0.3, 0.6])
    close(chain.distribution("rainy", [0, 2]).loc[2, NAMES], [0.26, 0.345, 0.395])
    close(chain.distribution({"rainy": 0.5, "sunny": 0.5}, 1), [0.45, 0.225, 0.325])
    close(chain.distribution("rainy", 10**30), LIMIT)
    close(chain.stationary()[NAMES], LIMIT)
    close(chain.hitting_times("sunny")[NAMES], [0, 50 / 17, 80 / 17])
    assert (chain.classes, chain.period, chain.is_reversible) == ([NAMES], 1, False)


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame(WEATHER, NAMES, NAMES),
        pd.DataFrame(WEATHER, NAMES, NAMES)[NAMES[::-1]],
        pd.DataFrame(WEATHER, NAMES, NAMES).reset_index(),
        pd.DataFrame(WEATHER, columns=NAMES),
        pd.DataFrame(WEATHER, index=NAMES),
        pd.DataFrame(WEATHER, NAMES, NAMES).to_dict("index"),
    ],
)
def test_a_table_brings_its_names(given):
    close(sj.MarkovChain(given).stationary()[NAMES], LIMIT)
    close(sj.MarkovChain(given, NAMES[::-1]).stationary(), LIMIT[::-1])


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "dok_array", "lil_array"])
def test_every_sparse_format(kind):
    close(sj.MarkovChain(getattr(sparse, kind)(WEATHER)).stationary(), LIMIT)


def test_names_that_are_numbers_or_tuples_are_not_positions():
    assert sj.MarkovChain(WEATHER, [2, 0, 1]).distribution(0, 1)[2] == 0.4
    pairs = [(0, 0), (0, 1), (1, 1)]
    chain = sj.MarkovChain(WEATHER, pairs)
    assert chain.hitting_times((0, 1)).tolist()[1] == 0
    assert set(chain.simulate(200, (0, 1), seed=1)) == set(pairs)


def test_rounded_rows_are_normalised_in_a_copy(form):
    for rounded in WEATHER * (1 - 1e-5), np.full((3, 3), 0.33), WEATHER.astype(np.float32):
        chain = sj.MarkovChain(given := form(rounded))
        close(chain.P.sum(axis=1), 1)
        assert abs(given - rounded).max() == 0
        assert set(chain.simulate(300_000, 0, seed=1)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (WEATHER.T, "transpose"),
        ([[0.34, 0.33, 0.34], [0.33, 0.34, 0.33], [0.33, 0.33, 0.33]], "transpose"),
        (100 * WEATHER, "percentages"),
        ([[3, 1], [2, 2]], "from_counts"),
        ([[0.5, 0.49], [0.3, 0.7]], "from 0 sum to 0.99"),
        ([[0.5, 0.5], [0, 0]], "1 on the diagonal"),
        ([[1.1, -0.1], [0.5, 0.5]], "from 0 to 1 is -0.1"),
        ([[1, 0], [np.nan, 1]], "from 1 to 0 is nan"),
        ([[-1, 1], [2, -2]], "rates"),
        ([[0.5, 0.5]], "square"),
    ],
)
def test_a_wrong_matrix_gets_its_cause_named(form, matrix, message):
    with pytest.raises(sj.DataError, match=message):
        sj.MarkovChain(form(matrix))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.distribution("Rainy", 1), "Did you mean 'rainy'"),
        (lambda c: c.distribution([0.5, 0.4, 0], 1), "sum to 0.9"),
        (lambda c: c.distribution([0.5, 0.5], 1), "each of the 3 states"),
        (lambda c: c.distribution("rainy", -1), "steps"),
        (lambda c: c.hitting_times([]), "at least one"),
        (lambda c: c.mixing_time(0.7), "tolerance"),
        (lambda c: c.simulate(10**14), "GB"),
        (lambda c: c.intervals(), "fit"),
        (lambda c: sj.MarkovChain(c.P, ["a", "b", "a"]), "Two states"),
        (lambda c: sj.MarkovChain(c.P).simulate(3, -1), "from 0 to 2"),
    ],
)
def test_a_wrong_request_gets_its_cause_named(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call(sj.MarkovChain(WEATHER, NAMES))


def test_a_reducible_chain_never_gives_an_arbitrary_law(form):
    chain = sj.MarkovChain(form(FORKED), list("sabcdez"))
    assert chain.classes == [["s"], ["a", "b"], ["c", "d", "e"], ["z"]]
    assert (chain.transient_states, chain.periods, chain.period) == (["s"], [2, 3, 1], 6)
    for call in chain.stationary, lambda: chain.simulate(5):
        with pytest.raises(sj.DataError, match="3 stationary laws"):
            call()
    close(chain.stationary_laws().loc["c"], np.array([0, 0, 0, 1, 1, 1, 0]) / 3)
    close(chain.stationary_laws(as_sparse=True).toarray(), chain.stationary_laws())
    close(chain.stationary("s"), [0, 0.1, 0.1, 0.1, 0.1, 0.1, 0.5])
    close(chain.absorption().loc["s", ["a", "c", "z"]], [0.2, 0.3, 0.5])
    close(chain.absorption_times(), [2, 0, 0, 0, 0, 0, 0])
    close(chain.hitting_times("d"), [np.inf, np.inf, np.inf, 1, 0, 2, np.inf])
    close(chain.hitting_probabilities("d"), [0.3, 0, 0, 1, 1, 1, 0])
    close(chain.hitting_probabilities(["d", "z"], avoiding="c"), [0.5, 0, 0, 0, 1, 0, 1])
    close(chain.distribution("c", 3 * 10**20 + 1), np.eye(7)[4])
    assert (chain.mixing_time(), chain.spectral_gap()) == (math.inf, 0)


def test_stored_zeros_are_not_moves_and_tiny_entries_are(form):
    stored = sparse.csr_array(([1.0, 0.0, 0.0, 1.0], [0, 1, 0, 1], [0, 2, 4]))
    assert sj.MarkovChain(stored).classes == [[0], [1]]
    tiny = sj.MarkovChain(form([[1, 1e-30, 0], [0, 1, 2e-30], [4e-30, 0, 1]]))
    close(tiny.stationary(), np.array([4, 2, 1]) / 7)


@pytest.mark.parametrize("coupling", [1, 1e-14, 1e-200])
def test_against_exact_arithmetic(form, coupling):
    matrix = chains.decoupled(9, coupling, blocks=3)
    chain = sj.MarkovChain(form(matrix))
    close(chain.stationary(), chains.exact_law(matrix), 1e-14)
    times = chains.exact_solution(matrix, range(1, 9), np.ones(8))
    close(chain.hitting_times(0)[1:], np.array(times, float), 1e-14)
    chances = chains.exact_solution(matrix, range(2, 9), matrix[2:, 0])
    close(chain.hitting_probabilities(0, avoiding=1)[2:], np.array(chances, float), 1e-14)


def test_against_quantecon(form):
    quantecon = pytest.importorskip("quantecon")
    random = np.random.default_rng(1)
    matrices = [chains.decoupled(600, 1e-14)]
    for count in random.integers(1, 12, 150):
        weights = random.random((count, count)) * (random.random((count, count)) < 0.5 / count)
        weights[np.arange(count), random.integers(count, size=count)] += 1
        matrices.append(weights / weights.sum(axis=1, keepdims=True))
    for matrix in matrices:
        ours, theirs = sj.MarkovChain(form(matrix)), quantecon.MarkovChain(matrix)
        assert ours.classes == sorted(states.tolist() for states in theirs.communication_classes)
        assert ours.period == theirs.period
        laws = theirs.stationary_distributions
        close(ours.stationary_laws(), laws[(laws > 0).argmax(axis=1).argsort()])


def test_mixing_time_is_the_first_step_within_the_tolerance(form):
    matrix = chains.birth_death(12, 0.2, 0.25).toarray()
    chain = sj.MarkovChain(form(matrix))
    powers = np.array([np.linalg.matrix_power(matrix, steps) for steps in range(700)])
    distances = abs(powers - chain.stationary()).sum(axis=2) / 2
    for tolerance in 0.25, 0.01, 1e-4:
        assert chain.mixing_time(tolerance) == np.argmax(distances.max(axis=1) <= tolerance)
        assert chain.mixing_time(tolerance, start=3) == np.argmax(distances[:, 3] <= tolerance)
    assert sj.MarkovChain(form([[1.0]])).mixing_time() == 0


def test_a_nearly_decoupled_chain_keeps_its_time_scales(form):
    halves = np.kron([[1 - 1e-14, 1e-14], [1e-14, 1 - 1e-14]], WEATHER)
    chain = sj.MarkovChain(form(halves))
    close(chain.spectral_gap(), 2e-14, 1e-9)
    close(chain.mixing_time(), math.log(2) / 2e-14, 1e-9)
    close(chain.distribution(0, 10**14)[3:], LIMIT * -math.expm1(-2) / 2, 1e-9)


def ring(count, forward, backward):
    states = np.arange(count)
    targets = np.append(states + 1, states - 1) % count
    return chains.from_moves(
        np.tile(states, 2), targets, np.repeat([forward, backward], count), count
    )


@pytest.mark.parametrize(
    ("matrix", "gap"),
    [
        (WEATHER, 1 - np.sort(np.linalg.eigvals(WEATHER).real)[1]),
        (np.array([[1e-13, 1 - 1e-13], [1, 0]]), 1e-13),
        (np.array([[0.9, 0.1], [0, 1]]), 0.1),
        (np.array([[0, 1, 0], [1, 0, 1e-20], [0, 0, 1]]), 5e-21),
        (chains.birth_death(600, 0.1, 0.4), 0.5 - 0.4 * math.cos(math.pi / 600)),
        (chains.birth_death(5000), 1.2 * math.sin(math.pi / 10_000) ** 2),
        (ring(2001, 0.5, 0.5), 2 * math.sin(math.pi / 4002) ** 2),
        (ring(2000, 0.5, 0), 2 * math.sin(math.pi / 4000) ** 2),
    ],
)
def test_spectral_gap(matrix, gap):
    close(sj.MarkovChain(matrix).spectral_gap(), gap, 1e-6)


def test_the_gap_of_a_sparse_chain_is_that_of_its_dense_form():
    matrix = chains.shuffles(1100)
    close(
        sj.MarkovChain(matrix).spectral_gap(),
        1 - np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2],
        1e-3,
    )


def test_a_gap_that_cannot_be_confirmed_is_refused():
    """A winning streak: every eigenvalue but one is 0, and rounding moves them to about 0.25."""
    streak = np.eye(50, k=1) / 2
    streak[:, 0] = streak[-1, -1] = 0.5
    with pytest.raises(sj.LimitError, match="sensitive"):
        sj.MarkovChain(streak).spectral_gap()


def test_reversibility_sees_a_faint_current(form):
    assert sj.MarkovChain(form(ring(9, 0.3, 0.3).toarray())).is_reversible
    assert not sj.MarkovChain(form(ring(9, 0.3, 0.300001).toarray())).is_reversible


def test_plots_show_every_state_as_plain_text():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    chain = sj.MarkovChain(WEATHER, ["$a^$", "_b", "c"])
    graph, convergence = chain.plot(), chain.plot_convergence("c")
    assert {r"\$a^\$", "_b", "0.15"} <= {text.get_text() for text in graph.axes[0].texts}
    assert len(convergence.axes[0].get_legend().texts) == 3
    close(convergence.axes[0].lines[0].get_ydata()[:3], [0, 0.1, 0.26])
    for figure in graph, convergence, sj.MarkovChain(FORKED).plot_convergence(0):
        figure.canvas.draw()
    pyplot.close("all")


def test_a_small_chain_waits_for_no_heavy_library_and_gives_the_same_path(fresh_python):
    printed = fresh_python(f"""
        import sys, sojourn as sj
        chain = sj.MarkovChain({WEATHER.tolist()})
        chain.stationary(), chain.hitting_times(0), chain.mixing_time(), chain.spectral_gap()
        print(*chain.simulate(500, 0, seed=3))
        assert not {{"numba", "jax", "pandas"}} & set(sys.modules)
    """).stdout
    compiled = sj.MarkovChain(WEATHER).simulate(10**6, 0, seed=3)
    assert list(map(int, printed.split())) == compiled[:501].tolist()
