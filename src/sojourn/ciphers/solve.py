"""`decipher`: from a ciphertext and options to a plaintext, its key and a verdict."""

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.ciphers.language import Language, choose_languages
from sojourn.ciphers.puzzle import Puzzle
from sojourn.ciphers.readings import BREAKS, readings
from sojourn.ciphers.result import Decipherment
from sojourn.ciphers.search import Search, race
from sojourn.ciphers.tokens import excerpt, listed_symbols, tokenise
from sojourn.ciphers.verdict import conclude, too_many_symbols
from sojourn.support.errors import ConvergenceWarning, DataError, OptionError
from sojourn.support.options import require_positive, require_whole
from sojourn.support.progress import Progress
from sojourn.support.text import count, listing

# About the unicity distance of English: below it, many keys give sensible text (Shannon, 1949).
LEAST_SYMBOLS = 25
# The work before giving up, about a second. Texts of 100 letters seldom need a tenth of it.
STAGES = 250


def decipher(
    text: str | Iterable[Any],
    *,
    language: str | os.PathLike[str] | Language = "en",
    seed: int | None = None,
    hints: Mapping[Any, str] | None = None,
    breaks: str = "auto",
    symbols: Iterable[Any] | None = None,
    order: int | None = None,
    effort: float = 1,
    progress: bool | None = None,
) -> Decipherment:
    """Break a simple substitution cipher, in which each letter has one symbol.

    text: a string, or a list of symbols.
    language: "en", "fr", "de", "es", "auto" for the best of those, a `Language`, or its file.
    seed: the same seed gives the same result.
    hints: the letters of some symbols, as in `{"Q": "e"}`.
    breaks: whether word breaks are "kept", "absent" or "enciphered"; by default it is found out.
    symbols: those that are enciphered; by default it is found out. All else stays as it is.
    order: the length of the letter sequences that score a key; 2 is Diaconis's model.
    effort: a factor on the work done before giving up.

    A text that is not solved gives a result that says so, and a `ConvergenceWarning`.
    """
    require_whole("seed", seed, least=0)
    require_whole("order", order, least=2)
    require_positive("effort", effort, optional=False)
    if breaks not in ("auto", *BREAKS):
        raise OptionError(f"breaks must be auto, {', '.join(BREAKS)}; got {breaks!r}.")
    languages = choose_languages(language)
    if order is not None and order > (longest := languages[0].order):
        raise OptionError(f"order can be at most {longest} with this language; got {order}.")
    listed = listed_symbols(symbols)
    if isinstance(text, Iterable) and not isinstance(text, str | bytes):
        text = list(text)
        if not all(isinstance(symbol, Hashable) for symbol in text):
            raise DataError("The ciphertext must be a flat list of symbols, with no lists inside.")
    tokens = tokenise(text, listed)
    kinds = Counter(tokens)
    known = _checked_hints(hints, kinds, languages)
    _require_length(kinds, listed, known)

    sample = excerpt(tokens, kinds)
    ways = [way for one in languages for way in readings(one, kinds, sample, listed, breaks, known)]
    ways.sort(key=lambda way: way.rank)
    searches = [
        Search(Puzzle(way, sample, known), order or way.language.order, stream)
        for way, stream in zip(ways, np.random.SeedSequence(seed).spawn(len(ways)), strict=True)
    ]
    if searches:
        stages = max(round(effort * STAGES * len(languages)), 1)
        with Progress(progress) as bar:
            best = race(searches, stages, lambda done: bar.show(lambda: ("search", done, stages)))
        result = conclude(best, tokens, kinds)
    else:
        result = too_many_symbols(languages[0], kinds, bool(known))
    if not result.solved:
        warnings.warn(f"Unsolved. {' '.join(result.problems)}", ConvergenceWarning, stacklevel=2)
    return _with_symbols_as_given(result, text) if isinstance(text, list) else result


def _checked_hints(
    hints: Mapping[Any, str] | None, kinds: Counter[str], languages: list[Language]
) -> dict[str, str]:
    if hints is not None and not isinstance(hints, Mapping):
        raise OptionError(f'hints must map symbols to letters, like {{"Q": "e"}}; got {hints!r}.')
    known = {
        unicodedata.normalize("NFC", str(symbol)): unicodedata.normalize("NFC", str(letter).lower())
        for symbol, letter in (hints or {}).items()
    }
    letters = {letter for one in languages for letter in [*one.alphabet, *one.accents, " "]}
    owners: dict[str, str] = {}
    for symbol, letter in known.items():
        if letter not in letters:
            raise OptionError(
                f"The hint for {symbol!r} is {letter!r}, which is not a letter of "
                f"{languages[0].name}. A hint gives the symbol first, then its letter."
            )
        if (owner := owners.setdefault(letter, symbol)).lower() != symbol.lower():
            raise OptionError(
                f"The hints give {letter!r} to both {owner!r} and {symbol!r}, but a letter has "
                "only one symbol."
            )
    # Some may be absent, as when the key of an earlier message is given.
    if known and {symbol.lower() for symbol in known}.isdisjoint(map(str.lower, kinds)):
        absent = listing([repr(symbol) for symbol in known])
        raise OptionError(f"The hints are for {absent}, which the ciphertext does not hold.")
    return known


def _require_length(kinds: Counter[str], listed: list[str] | None, known: dict[str, str]) -> None:
    printed = Counter({token: times for token, times in kinds.items() if not token.isspace()})
    if not printed:
        raise DataError("The ciphertext is empty.")

    def uses(symbols: Iterable[str]) -> int:
        lowered = set(map(str.lower, symbols))
        return sum(times for token, times in printed.items() if token.lower() in lowered)

    length = printed.total() if listed is None else uses(listed)
    if (
        length < (needed := round(LEAST_SYMBOLS * (1 - uses(known) / printed.total())))
        or not length
    ):
        raise DataError(
            f"The ciphertext is too short to solve: it has {count(length, 'symbol')}"
            f"{' of those listed' * bool(listed)}, and below {needed or 1} many keys give sensible "
            "text. Add more text in the same key, or give known letters as hints."
        )


def _with_symbols_as_given(result: Decipherment, text: list[Any]) -> Decipherment:
    """A list of numbers gets a key whose symbols are numbers."""
    given = {str(symbol): symbol for symbol in text}
    return replace(
        result,
        key={given.get(symbol, symbol): letter for symbol, letter in result.key.items()},
        confidence={given.get(symbol, symbol): p for symbol, p in result.confidence.items()},
    )
