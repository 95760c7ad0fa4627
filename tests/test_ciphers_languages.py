"""Training, smoothing and storing language tables."""

import random
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.ciphers import Language
from sojourn.ciphers.language import SHIPPED, TABLES, choose_languages
from sojourn.ciphers.smoothing import UNITS
from tests.test_ciphers import WORDS, needs_data, scrambled

STORED = Path(__file__).parent / "stored" / "language_1.npz"
CYRILLIC = "".join(map(chr, range(0x430, 0x450))).replace("й", "")


def invented(letters, words, seed):
    """Text in a made-up language, whose 300 words follow Zipf's law."""
    chance = random.Random(0)
    lexicon = ["".join(chance.choices(letters, k=chance.randint(2, 8))) for _ in range(300)]
    return " ".join(random.Random(seed).choices(lexicon, 1 / np.arange(1, 301), k=words))


@pytest.mark.parametrize(
    ("letters", "order"), [(CYRILLIC[:20], 5), ("".join(map(chr, range(0x10D0, 0x10F6))), 4)]
)
def test_a_trained_table_is_saved_and_reads_new_text(letters, order, tmp_path):
    language = Language.train(invented(letters, 5000, seed=1).upper())
    assert (language.alphabet, language.order) == (letters, order)
    language.save(tmp_path / "table")
    plain = invented(letters, 120, seed=2)
    cipher = scrambled(plain, letters, letters)
    assert sj.decipher(cipher, language=tmp_path / "table", seed=1).plaintext == plain


def test_training_counts_plain_letters_and_notes_accents():
    language = Language.train("Été, ÉTÉ! tete\r\n" * 300, alphabet="TE")
    assert (language.alphabet, language.accents) == ("et", {"é": pytest.approx(2 / 3)})
    counts = dict(zip(*language.spaced, strict=True))
    assert counts[int("01021", 3)] == 300  # "ete t"
    assert sum(counts.values()) == len("ete ete tete ") * 300 - 1 - 4


@pytest.mark.parametrize("spaced", [True, False])
@pytest.mark.parametrize("order", [2, 3, 5])
def test_smoothed_probabilities_sum_to_one_in_every_context(order, spaced):
    table = Language.train(invented("abcdef", 1000, 1), alphabet="abcdefg").table(spaced, order)
    totals = np.exp(table.values / UNITS).reshape(-1, table.radix).sum(axis=1)
    np.testing.assert_allclose(totals, 1, atol=(order + 1) / UNITS)


def test_the_model_of_pairs_is_the_frequency_of_each_letter_after_another():
    text = invented("abcdef", 20_000, 1).replace(" ", "")
    table = Language.train(text, alphabet="abcdef").table(False, 2)
    found = np.exp(table.values[table.starts[1] + 0 * 6 + 1] / UNITS)
    assert found == pytest.approx(text.count("ab") / text.count("a"), rel=0.01)


def test_a_table_in_the_first_format_opens():
    assert sj.decipher(scrambled(WORDS), language=str(STORED), seed=1).plaintext == WORDS


def test_the_shipped_tables_are_small_and_go_by_name():
    assert sum(path.stat().st_size for path in TABLES.iterdir()) < 5e6
    assert [choose_languages(name)[0].name for name in SHIPPED.values()] == [*SHIPPED.values()]


@needs_data
def test_the_script_rebuilds_a_shipped_table():
    from scripts.build_language_tables import BOOKS, read_book, train

    built, [shipped] = train("de", read_book(*BOOKS["de"])), choose_languages("de")
    np.testing.assert_equal([built.spaced, built.unspaced], [shipped.spaced, shipped.unspaced])
    assert built.accents == shipped.accents


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", sj.DataError, "0 letters"),
        (WORDS, sj.DataError, "too short"),
        (Path("book.txt"), sj.DataError, "must be a string"),
        ("".join(map(chr, range(0x4E00, 0x4F00))) * 20, sj.LimitError, "256 distinct letters"),
    ],
    ids=["empty", "short", "path", "Chinese"],
)
def test_a_text_that_cannot_train_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        Language.train(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "later sojourn"),
        ({"alphabet": "abc"}, "damaged"),
        ({"order": 12}, "damaged"),
        ({"accents": "ж", "accent_shares": [0.5]}, "damaged"),
        ({"spaced": np.zeros((2, 0))}, "damaged"),
        ({"name": np.array([{}])}, "damaged"),  # a pickle
    ],
)
def test_a_bad_table_is_refused(change, message, tmp_path):
    with np.load(STORED) as saved:
        np.savez(tmp_path / "bad.npz", **(dict(saved) | change))
    with pytest.raises(sj.FileError, match=message):
        Language.load(tmp_path / "bad.npz")
