"""Simulating paths, and estimating a chain from them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import sojourn as sj
from benchmarks import markov_chains as chains
from sojourn.markov.simulation import Walker
from tests.checks import FALSE_ALARM

UNEVEN = np.array(
    [
        [0.97, 0.01, 0.02, 0, 0],
        [0, 0, 1, 0, 0],
        [0.2, 0.2, 0.2, 0.2, 0.2],
        [0.45, 0.003, 0, 0.047, 0.5],
        [0, 0.5, 0, 0.5, 0],
    ]
)


def agrees(paths, matrix):
    """Pearson's test of the moves that were made."""
    counts = np.zeros(matrix.shape)
    np.add.at(counts, (paths[..., :-1], paths[..., 1:]), 1)
    possible, expected = matrix > 0, counts.sum(axis=1, keepdims=True) * matrix
    statistic = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    likely = stats.chi2.sf(statistic, possible.sum() - len(matrix)) > FALSE_ALARM
    return likely and not counts[~possible].any()


@pytest.mark.parametrize("matrix", [UNEVEN, chains.dense(40), chains.torus(20, 1).toarray()])
@pytest.mark.parametrize(("steps", "paths"), [(10**6, None), (300_000, 3), (20, 50_000)])
def test_paths_follow_the_matrix(matrix, steps, paths):
    found = sj.MarkovChain(matrix).simulate(steps, seed=1, paths=paths)
    assert found.shape == ((paths,) if paths else ()) + (steps + 1,)
    assert agrees(found, matrix)
    tilted = matrix * (1 + 0.1 * (np.arange(len(matrix)) % 3))
    assert not agrees(found, tilted / tilted.sum(axis=1, keepdims=True))


def test_ties_in_a_short_threshold_are_settled_exactly():
    """With millions of states, a slot has room for few bits of its threshold."""
    padded = sparse.block_diag([sparse.csr_array(UNEVEN), sparse.eye_array(2**21)])
    small, large = (sj.MarkovChain(m).simulate(4 * 10**6, 0, seed=1) for m in (UNEVEN, padded))
    np.testing.assert_array_equal(small, large)


@pytest.mark.parametrize("matrix", [UNEVEN, chains.birth_death(50), chains.shuffles(50)])
def test_stretches_give_the_path_of_one_pass(matrix, monkeypatch):
    stretched = sj.MarkovChain(matrix).simulate(200_000, 0, seed=2)
    monkeypatch.setattr(
        Walker, "_in_stretches", lambda self, path, draw: self._side_by_side(path[None], draw)
    )
    np.testing.assert_array_equal(stretched, sj.MarkovChain(matrix).simulate(200_000, 0, seed=2))


def test_starts_and_seeds():
    chain = sj.MarkovChain(UNEVEN, list("abcde"))
    assert chain.simulate(0, "d").tolist() == ["d"]
    assert chain.simulate(1, start="b").tolist() == ["b", "c"]
    assert (chain.simulate(999, seed=1) == chain.simulate(999, seed=1)).all()
    assert (chain.simulate(999, seed=1) != chain.simulate(999, seed=2)).any()
    starts = pd.Series(chain.simulate(0, seed=1, paths=20_000)[:, 0]).value_counts().sort_index()
    assert stats.chisquare(starts, 20_000 * chain.stationary()).pvalue > FALSE_ALARM


@pytest.mark.parametrize(
    "sequences",
    [
        [list("aab"), list("bba"), [], ["a"]],
        [*"aab", None, *"bba"],
        [pd.Series(list("aab")), np.array(list("bba"))],
        np.array([list("aab"), list("bba")]),
        pd.Series([*"aab", None, *"bba"], dtype="category"),
        {"first": tuple("aab"), "second": iter("bba")},
        "aabba",
    ],
)
def test_no_move_is_counted_across_an_end_or_a_gap(sequences):
    chain = sj.MarkovChain.fit(sequences)
    assert chain.states == ["a", "b"]
    assert chain.intervals()["count"].tolist() == [1, 1, 1, 1]


def test_a_state_that_was_never_left():
    observed = [["new", "active", "gone"], ["new", "active", "active"]]
    with pytest.warns(UserWarning, match="No move from 'gone'"):
        chain = sj.MarkovChain.fit(observed)
    assert chain.intervals().loc["gone", "new"][["low", "high"]].tolist() == [0, 1]
    assert sj.MarkovChain.fit(observed, absorbing="gone").absorption_times()["new"] == 3
    assert sj.MarkovChain.fit(observed, prior=1).distribution("new", 1)["active"] == 0.6
    with pytest.raises(sj.DataError, match="moves out of 'new'"):
        sj.MarkovChain.fit(observed, absorbing="new")
    with pytest.raises(sj.DataError, match="no move"):
        sj.MarkovChain.fit([["a"], ["b"]])


def test_intervals_cover():
    truth = chains.dense(3)
    paths = sj.MarkovChain(truth).simulate(300, seed=1, paths=200)
    tables = pd.concat([sj.MarkovChain.fit(path).intervals(0.9) for path in paths])

    def coverage(matrix):
        values = np.tile(matrix.ravel(), len(paths))
        return ((tables["low"] <= values) & (values <= tables["high"])).mean()

    # The intervals of one path are dependent, so only the paths count as trials.
    least = stats.binom.ppf(FALSE_ALARM, len(paths), 0.9) / len(paths)
    assert coverage(truth.T) < least < coverage(truth)
    first = tables.iloc[0]
    exact = stats.binomtest(int(first["count"]), tables["count"][:3].sum()).proportion_ci(0.9)
    np.testing.assert_allclose(first[["low", "high"]], exact, rtol=1e-9)


def test_many_observed_states_make_a_sparse_chain():
    chain = sj.MarkovChain.fit(np.arange(300_001) % 100_000)
    assert (chain.P.nnz, chain.period, len(chain.intervals())) == (100_000,) * 3
