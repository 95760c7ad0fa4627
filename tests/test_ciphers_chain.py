"""The chain over keys, against full enumeration."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from sojourn.ciphers.chain import Ladder, advance
from sojourn.ciphers.language import choose_languages
from sojourn.ciphers.puzzle import Puzzle
from sojourn.ciphers.readings import readings
from sojourn.ciphers.smoothing import UNITS
from sojourn.support.jitted import generator
from tests.checks import assert_mean


def puzzle_of(text, language, breaks, hints):
    sample = list(text)
    [reading] = readings(*choose_languages(language), Counter(text), sample, None, breaks, hints)
    return Puzzle(reading, sample, hints)


def run(puzzle, order, temperatures, sweeps, seed):
    key, rungs = puzzle.first_key({}, order), len(temperatures)
    places, score = puzzle.score(key, order)
    copies = (np.array([each] * rungs) for each in (key, places, score))
    ladder = Ladder(UNITS * np.array(temperatures, float), np.arange(rungs), *copies)
    best, stream = np.array([score, *key]), generator(np.random.SeedSequence(seed))
    return ladder, best, *advance(puzzle.target(order), ladder, sweeps, best, stream)


def compare_with_enumeration(order, temperatures):
    """Three symbols share five letters, so the chain must also trade with the unused ones."""
    open_letters = "bmpdt"
    hints = {c: c for c in "abcdefghijklmnopqrstuvwxyz" if c not in open_letters}
    puzzle = puzzle_of("bar rip a mug", "en", "kept", hints)
    key = puzzle.first_key({}, order)
    free = np.flatnonzero([puzzle.slots[slot] in open_letters for slot in key])
    keys = np.tile(key, (120, 1))
    keys[:, free] = list(permutations(key[free]))
    weights = np.exp([puzzle.score(each, order)[1] / UNITS for each in keys])
    truth = np.average(keys[:, free[:3], None] == key[free], axis=0, weights=weights)
    draws = np.array([run(puzzle, order, temperatures, 5000, seed)[2] for seed in range(4)])
    common = (truth > 0.01) & (truth < 0.99)
    assert common.sum() >= 6
    assert_mean((draws[..., free[:3], None] == key[free])[..., common], truth[common])


@pytest.mark.parametrize(("order", "temperatures"), [(2, [1]), (2, [1, 2, 4]), (5, [1, 2, 4])])
def test_the_coldest_chain_samples_the_posterior(order, temperatures):
    compare_with_enumeration(order, temperatures)


def test_a_chain_at_the_wrong_temperature_is_caught():
    with pytest.raises(AssertionError, match=r"^\["):
        compare_with_enumeration(5, [1.3, 2, 4])


@pytest.mark.parametrize("breaks", ["kept", "absent", "enciphered"])
@pytest.mark.parametrize("order", [2, 5])
def test_running_scores_equal_those_computed_afresh(order, breaks):
    text = "l été dernier nous étions allés à la mer avec mon frère"
    sample = list(text)
    *_, reading = readings(*choose_languages("fr"), Counter(text), sample, None, breaks, {})
    assert reading.accents
    puzzle = Puzzle(reading, sample, {})
    ladder, best, _, trace = run(puzzle, order, [1, 3, 9], 50, seed=1)
    assert len(set(ladder.scores)) > 1
    for key, places, score in zip(ladder.keys, ladder.places, ladder.scores, strict=True):
        assert sorted(key) == list(range(len(key)))
        np.testing.assert_equal(puzzle.score(key, order), (places, score))
    assert puzzle.score(best[1:], order)[1] == best[0] >= trace.max()
