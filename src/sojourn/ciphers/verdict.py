"""From a finished search to the plaintext, the confidence in each symbol, and the verdict."""

from collections import Counter

import numpy as np

from sojourn.ciphers.language import Language
from sojourn.ciphers.readings import Reading
from sojourn.ciphers.result import Decipherment
from sojourn.ciphers.search import Search

# Random symbols reach log odds of x with probability below exp(-x), whatever key is found.
LEAST_EVIDENCE = 8.0
# The share of the text that must be expected to be right.
LEAST_EXPECTED_SHARE = 0.8
# Below this many symbols, a true cipher may well fail to show itself.
SHORT = 80
# Names and foreign phrases lose a few tens of nats. A long stretch that loses more is not read.
GARBLED_LOSS, GARBLED_SHARE = 80.0, 0.2


def conclude(search: Search, tokens: list[str], kinds: Counter[str]) -> Decipherment:
    puzzle, reading = search.puzzle, search.puzzle.reading
    shares = (np.concatenate(search.draws) == search.key).mean(axis=0)
    # The chain takes for granted that there is a key. This is the probability that there is one.
    genuine = np.exp(-np.logaddexp(0, -search.evidence))
    letters = _in_case(reading, search.letters(), kinds)
    present = set(map(reading.symbol, reading.tokens))
    written = {token: token for token in kinds}
    for token in reading.tokens:
        letter = letters[symbol := reading.symbol(token)]
        written[token] = letter if token == symbol else letter.upper()
    return Decipherment(
        plaintext="".join(map(written.__getitem__, tokens)),
        key={symbol: letter for symbol, letter in letters.items() if symbol in present},
        confidence={
            symbol: 1.0 if symbol in puzzle.hinted else float(genuine * share)
            for symbol, share in zip(puzzle.symbols, shares, strict=False)
            if symbol in present
        },
        problems=_problems(search, float(shares @ puzzle.uses) / search.length),
        language=reading.language.name,
        breaks=reading.breaks,
        evidence=float(search.evidence),
        trace=np.concatenate(search.trace),
    )


def too_many_symbols(language: Language, kinds: Counter[str], hinted: bool) -> Decipherment:
    distinct = len({token.lower() for token in kinds if not token.isspace()})
    problem = (
        f"The {distinct:,} distinct symbols cannot each stand for a different letter of "
        f"{language.name}, which has {len(language.alphabet)}{', given the hints' * hinted}. "
        "If only some of them are enciphered, name those symbols."
    )
    return Decipherment("", {}, {}, [problem], language.name)


def _in_case(reading: Reading, letters: dict[str, str], kinds: Counter[str]) -> dict[str, str]:
    """A ciphertext in capitals gives a plaintext in capitals."""
    capitals = sum(kinds[token] * (1 if token.isupper() else -1) for token in reading.tokens)
    if reading.case == "upper" and capitals > 0:
        return {symbol: letter.upper() for symbol, letter in letters.items()}
    return letters


def _problems(search: Search, expected_share: float) -> list[str]:
    name = search.puzzle.reading.language.name
    more = "More text in the same key, or known letters as hints, would help."
    # A key that the user has given needs no evidence for it, only none against.
    given = search.puzzle.hinted == set(search.puzzle.symbols)
    if given and search.evidence > -LEAST_EVIDENCE and search.length < SHORT:
        return []
    if search.evidence < LEAST_EVIDENCE and search.length < SHORT:
        return [
            f"No key stands out: with {search.length} symbols outside repeats, the text is too "
            f"short to solve, or is no simple substitution of {name}. {more}"
        ]
    if 0 < search.evidence < LEAST_EVIDENCE:
        return [f"The best key makes the text only a little more like {name} than chance. {more}"]
    if search.evidence < LEAST_EVIDENCE:
        return [
            f"No key was found that makes the text read like {name}. It may be no simple "
            'substitution, or be in another language: try the language "auto".'
        ]
    loss, share = search.puzzle.worst_stretch(search.key)
    if loss > GARBLED_LOSS and share > GARBLED_SHARE:
        return [
            f"The key reads only part of the text: a stretch of {share:.0%} is not {name}. That "
            "may have another key or language, so decipher it by itself."
        ]
    if expected_share < LEAST_EXPECTED_SHARE:
        return [
            f"Several keys fit about as well, so {1 - expected_share:.0%} of the letters are "
            f"likely to be wrong: the text is too short to settle them. {more}"
        ]
    return []
