"""`decipher` as users call it."""

import gzip
import itertools
import json
import os
import random
import re
import string
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.ciphers import tokens

DATA = Path(os.environ.get("SOJOURN_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no data at {DATA}")
LETTERS = string.ascii_lowercase
PROSE = (
    'When the ferry left at 6, the harbour was still dark. "Don\'t wait for me," Mary had said,\n'
    "and so we took our places by the rail; the gulls followed us for an hour, and then flew away."
    "\nNobody on board could remember a colder morning, or a more beautiful one."
)
WORDS = " ".join(re.findall("[a-z]+", PROSE.lower().replace("'", "")))
RUN_ON = WORDS.replace(" ", "")
ABROAD = {
    "fr": "Le matin, nous sommes allés au marché près de la rivière. Il y avait déjà beaucoup de "
    "monde, et ma mère a acheté des pommes, du fromage et un grand pain pour le dîner de la "
    "famille, qui devait arriver avant la nuit.",
    "de": "Am nächsten Morgen gingen wir über die Brücke in die Stadt, wo der Markt schon begonnen "
    "hatte. Meine Mutter kaufte Brot und Käse für die ganze Familie, und dann saßen wir noch "
    "lange vor der schönen alten Kirche.",
    "es": "Por la mañana fuimos al mercado que está junto al río. Ya había mucha gente, y mi madre "
    "compró pan, queso y unas manzanas para toda la familia, que debía llegar a la casa antes de "
    "que se hiciera de noche.",
}


def scrambled(text, symbols=LETTERS, letters=LETTERS, seed=1):
    key = dict(zip(letters, random.Random(seed).sample(list(symbols), len(letters)), strict=True))
    if symbols == LETTERS:
        key |= {letter.upper(): symbol.upper() for letter, symbol in key.items()}
    return text.translate(str.maketrans(key))


def coded(codes, separator, word_break):
    key = dict(zip(LETTERS, random.Random(1).sample(list(codes), 26), strict=True))
    return word_break.join(separator.join(key[c] for c in word) for word in WORDS.split())


def pieces(text, size, between):
    return between.join(re.findall(f".{{1,{size}}}", text))


def unsolved(text, **options):
    with pytest.warns(sj.ConvergenceWarning, match="Unsolved"):
        result = sj.decipher(text, seed=1, effort=0.05, **options)
    assert not result.solved
    assert "UNSOLVED" in str(result)
    return result


NUMBERS = [str(number) for number in range(1, 27)]
MORSE = ["".join(signs) for n in range(1, 5) for signs in itertools.product(".-", repeat=n)]
EMOJI = [chr(0x1F400 + k) for k in range(22)] + ["❤️", "👍🏽", "🇫🇷", "👩‍🔬"]
FALSE_WORDS = re.sub("(?<=[tn])", " ", RUN_ON)
FORMS = {
    "case and punctuation": (scrambled(PROSE), PROSE, "kept"),
    "capitals": (scrambled(PROSE).upper(), PROSE.upper(), "kept"),
    "no cipher at all": (PROSE, PROSE, "kept"),
    "a word a line": (scrambled(WORDS).replace(" ", "\n"), WORDS.replace(" ", "\n"), "kept"),
    "no spaces": (scrambled(RUN_ON), RUN_ON, "absent"),
    "wrapped": (pieces(scrambled(RUN_ON), 60, "\r\n"), pieces(RUN_ON, 60, "\r\n"), "absent"),
    "groups of five": (pieces(scrambled(RUN_ON), 5, " "), pieces(RUN_ON, 5, " "), "absent"),
    "false spaces": (scrambled(FALSE_WORDS), FALSE_WORDS, "absent"),
    "only punctuation": (scrambled(PROSE).replace(" ", ""), PROSE.replace(" ", ""), "absent"),
    "27 symbols": (scrambled(WORDS, LETTERS + " ", LETTERS + " "), WORDS, "enciphered"),
    "underscores": (scrambled(WORDS).replace(" ", "_"), WORDS, "enciphered"),
    "hyphens": (scrambled(PROSE).replace(" ", "-"), PROSE, "enciphered"),
    "any keys": (scrambled(RUN_ON, string.printable[:94]), RUN_ON, "absent"),
    "as in Poe": (scrambled(WORDS, string.digits + "‡†*;().¶:?—[]!,$"), WORDS, "kept"),
    "case matters": (scrambled(WORDS, "abcdefghijklmABCDEFGHIJKLM"), WORDS, "kept"),
    "emoji": (scrambled(f"{PROSE.lower()} *&%$#", EMOJI), f"{PROSE.lower()} *&%$#", "kept"),
    "numbers": (coded(NUMBERS, "-", " "), WORDS, "kept"),
    "numbers in a row": (coded(NUMBERS, ", ", ", "), RUN_ON, "absent"),
    "pairs of digits": (coded(map(str, range(10, 99)), "", " "), WORDS, "kept"),
    "spaced letters": (coded(LETTERS, " ", "   "), WORDS, "kept"),
    "dots and dashes": (coded(MORSE, " ", " / "), WORDS, "kept"),
    "invisible marks": ("\ufeff" + pieces(scrambled(RUN_ON), 7, "\u200b"), RUN_ON, "absent"),
    "repeated": (scrambled(f"{WORDS} " * 30), f"{WORDS} " * 30, "kept"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_cipher_is_recognised_and_solved(form):
    cipher, plain, breaks = FORMS[form]
    result = sj.decipher(cipher, seed=1)
    assert (result.plaintext, result.breaks, result.solved) == (plain, breaks, True)
    assert result.key.keys() == result.confidence.keys()
    assert len(set(result.key.values())) == len(result.key)


@pytest.mark.parametrize("form", ["capitals", "no spaces", "27 symbols", "case matters"])
def test_the_key_turns_the_ciphertext_into_the_plaintext(form):
    cipher, plain, _ = FORMS[form]
    assert cipher.translate(str.maketrans(sj.decipher(cipher, seed=1).key)) == plain


def test_a_reading_that_is_nearly_right_does_not_win_by_being_cracked_first():
    for seed in range(12):  # leaving "#" in the clear would read all but one letter
        cipher = scrambled(WORDS, LETTERS + "#", LETTERS + " ", seed)
        assert sj.decipher(cipher, seed=seed).plaintext == WORDS


def test_a_list_keeps_its_symbols_in_the_key():
    result = sj.decipher(np.array([3 * ord(c) for c in RUN_ON]), hints={3 * ord("e"): "e"}, seed=1)
    assert result.plaintext == RUN_ON
    assert result.key[3 * ord("t")] == "t"
    assert json.loads(json.dumps(result.as_json()))["key"][str(3 * ord("t"))] == "t"


def test_named_symbols_may_be_words():
    names = [f"sign{letter}{'x' * k}" for k, letter in enumerate(LETTERS)]
    assert sj.decipher(coded(names, " ", " | "), symbols=names, seed=1).plaintext == WORDS


@pytest.mark.parametrize("code", ABROAD)
def test_other_languages_with_accents_left_dropped_or_enciphered(code):
    plain = ABROAD[code]
    assert sj.decipher(scrambled(plain), language=code, seed=1).plaintext == plain
    bare = plain.lower().translate(str.maketrans("éèàîäüöñáíó", "eeaiauonaio", " ß,."))
    assert sj.decipher(scrambled(bare), language=code, seed=1).plaintext == bare
    letters = sorted(filter(str.isalpha, set(plain.lower())))
    result = sj.decipher(scrambled(plain.lower(), letters, letters), language=code, seed=1)
    wrong = [true for a, true in zip(result.plaintext, plain.lower(), strict=True) if a != true]
    assert len(wrong) < sum(not c.isascii() for c in plain)


def test_the_language_can_be_found():
    result = sj.decipher(scrambled(ABROAD["es"]), language="auto", seed=1)
    assert (result.language, result.plaintext) == ("Spanish", ABROAD["es"])


def test_the_model_of_pairs_reads_most_of_a_text_and_fits_it_less_well():
    pairs, full = (sj.decipher(scrambled(WORDS), order=order, seed=1) for order in (2, 5))
    assert np.mean(np.array(list(pairs.plaintext)) == list(WORDS)) > 0.9
    assert pairs.trace.max() < full.trace.max() - 50


def test_the_same_seed_gives_the_same_result():
    first, again, other = (sj.decipher(scrambled(RUN_ON), seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert np.array_equal(first.trace, again.trace)
    assert not np.array_equal(first.trace, other.trace)


def test_a_letter_that_the_text_cannot_settle_has_low_confidence():
    result = sj.decipher(WORDS.replace("flew away", "gave up"), seed=1)  # or "gaze up"
    assert 0.2 < result.confidence["v"] < 0.8
    assert result.confidence["e"] > 0.99


def test_hints_are_obeyed_even_against_the_evidence():
    result = sj.decipher(PROSE, hints={"K": "X"}, seed=1)
    assert result.plaintext == PROSE.replace("k", "x")
    assert result.confidence["k"] == 1


def test_an_earlier_key_reads_a_message_too_short_to_solve():
    key = sj.decipher(scrambled(PROSE), seed=1).key
    assert (
        sj.decipher(scrambled("Meet me at the house"), hints=key).plaintext
        == "Meet me at the house"
    )


def test_a_whole_key_is_applied_and_checked():
    rot13 = dict(zip(LETTERS[13:] + LETTERS[:13], LETTERS, strict=True))
    result = sj.decipher("Uryyb, jbeyq", hints=rot13)
    assert (result.plaintext, result.solved) == ("Hello, world", True)
    unsolved("Hello, world", hints=rot13)


def test_a_rare_letter_far_into_a_long_text_is_read():
    chance = random.Random(1)
    words = chance.choices(WORDS.split(), k=20_000)
    words.insert(12_345, "a quiet question")
    assert sj.decipher(scrambled(plain := " ".join(words)), seed=1).plaintext == plain


CHANCE = random.Random(1)
IMPOSTORS = {
    "random": "".join(CHANCE.choices(LETTERS, k=300)),
    "transposed": "".join(CHANCE.sample(WORDS, len(WORDS))),
    "two alphabets": "".join(scrambled(c, seed=k % 2) for k, c in enumerate(WORDS)),
    "another language": scrambled(ABROAD["de"]),
    "one letter": "a" * 200,
    "one phrase": "".join(CHANCE.choices(LETTERS, k=22)) * 20,
    "four words": " ".join(CHANCE.choices(["xqz", "kpw", "mzvt", "ab"], k=80)),
    "digits": "".join(CHANCE.choices(string.digits, k=300)),
}


@pytest.mark.parametrize("kind", IMPOSTORS)
def test_what_is_no_such_cipher_is_unsolved_and_has_no_confidence(kind):
    assert max(unsolved(IMPOSTORS[kind]).confidence.values(), default=0) < 0.2


def test_an_unsolved_text_is_told_why():
    assert "too short" in unsolved(scrambled(RUN_ON[:26])).problems[0]
    assert "60 distinct" in unsolved("".join(map(chr, range(0x4E00, 0x4E3C))) * 3).problems[0]
    tail = "".join(random.Random(1).choices(LETTERS, k=70))
    assert "only part" in unsolved(scrambled(RUN_ON) + tail).problems[0]


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("", {}, sj.DataError, "empty"),
        (" \n", {}, sj.DataError, "empty"),
        ("Xyz qrs", {}, sj.DataError, "too short to solve: it has 6 symbols"),
        (PROSE, {"symbols": "αβγ"}, sj.DataError, "0 symbols of those listed"),
        (PROSE.encode(), {}, sj.DataError, "got bytes"),
        (Path("cipher.txt"), {}, sj.DataError, "must be a string"),
        ([[1, 2]] * 30, {}, sj.DataError, "flat list"),
        (None, {}, sj.DataError, "got NoneType"),
        (PROSE, {"language": "it"}, sj.OptionError, "no language 'it'"),
        (PROSE, {"breaks": "none"}, sj.OptionError, "breaks must be"),
        (PROSE, {"order": 6}, sj.OptionError, "at most 5"),
        (PROSE, {"seed": -1}, sj.OptionError, "seed"),
        (PROSE, {"effort": 0}, sj.OptionError, "effort"),
        (PROSE, {"symbols": ""}, sj.OptionError, "symbols must be"),
        (PROSE, {"hints": "a=e"}, sj.OptionError, "must map"),
        (PROSE, {"hints": {"e": "8"}}, sj.OptionError, "symbol first"),
        (PROSE, {"hints": {"a": "e", "b": "e"}}, sj.OptionError, "both 'a' and 'b'"),
        (PROSE, {"hints": {"§": "e"}}, sj.OptionError, "does not hold"),
    ],
    ids=lambda value: None if isinstance(value, type) else str(value)[:20],
)
def test_bad_input_is_named(text, options, error, message):
    with pytest.raises(error, match=message):
        sj.decipher(text, **options)


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(sj.LimitError, match="20,000,000"):
        sj.decipher("x" * (tokens.MOST_CHARACTERS + 1))


@needs_data
def test_the_gold_bug():
    story = json.loads((DATA / "text/ciphers/gold_bug.json").read_text("utf-8"))
    result = sj.decipher(story["ciphertext"], seed=1)
    assert result.solved
    assert np.mean(np.array(list(result.plaintext)) == list(story["plaintext"])) >= 0.97


@needs_data
@pytest.mark.parametrize(("length", "least"), [(250, 0.99), (100, 0.9)])
def test_passages_from_a_book_that_is_not_in_the_table(length, least):
    book = gzip.decompress((DATA / "text/english/sherlock_holmes.txt.gz").read_bytes()).decode()
    letters = re.sub("[^a-z]", "", book.lower())
    right = []
    for start in range(10_000, 400_000, 20_000):
        plain = letters[start : start + length]
        result = sj.decipher(scrambled(plain, seed=start), seed=1)
        right += [a == b for a, b in zip(result.plaintext, plain, strict=True)]
    assert np.mean(right) >= least
