"""Cutting a ciphertext into tokens, and choosing those on which keys are scored."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from sojourn.support.errors import DataError, LimitError, OptionError

MOST_CHARACTERS = 20_000_000
GAP = ""
"""Stands in an excerpt where tokens were left out."""

# What a reader sees as one character: a flag, or a character with its accents, variant selector,
# key cap or skin tone, and any that are joined to it.
_MODIFIERS = "[\u0300-\u036f\ufe0e\ufe0f\u20e3\U0001f3fb-\U0001f3ff]*"
CHARACTER = re.compile(f"[\U0001f1e6-\U0001f1ff]{{2}}|.{_MODIFIERS}(?:\u200d.{_MODIFIERS})*", re.S)
# Editors and web pages leave these in a text, where nobody can see them.
INVISIBLE = re.compile("[\ufeff\u200b\u00ad]")
# Ways to write a symbol with several characters: as 12-5-19, as in Morse code, and as 230115.
CODES = re.compile(r"(\w+)"), re.compile(r"([^\s/|]+)"), re.compile(r"(\w\w)")
# Codes have about as many kinds as an alphabet has letters. Words would have more.
KINDS_OF_CODE = range(10, 61)
# Too few characters to be an alphabet themselves: the ten digits at most.
MOST_CODE_CHARACTERS = 10

# Keys are scored on so many stretches of a long text, which settle all but the rare letters.
STRETCHES, STRETCH = 12, 100
# A token that they hold less often than this brings in more of its uses, with neighbours.
LEAST_USES, NEIGHBOURS = 8, 5
MOST_RARE_KINDS = 200
# So many tokens in a row that came before are a repeat, which is no new evidence for a key.
REPEAT = 12


def tokenise(text: str | Iterable[object], symbols: list[str] | None) -> list[str]:
    if isinstance(text, bytes | os.PathLike) or not isinstance(text, Iterable):
        raise DataError(
            f"The ciphertext must be a string or a list of symbols; got {type(text).__name__}."
        )
    if not isinstance(text, str):
        return [str(symbol) or " " for symbol in text]
    if len(text) > MOST_CHARACTERS:
        raise LimitError(
            f"The ciphertext has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Decipher a part, and apply its key to the rest."
        )
    text = unicodedata.normalize("NFC", INVISIBLE.sub("", text))
    if symbols is None:
        code = next((pattern for pattern in CODES if _finds_codes(pattern, text)), None)
        return _without_separators(code.split(text)) if code else CHARACTER.findall(text)
    if all(CHARACTER.fullmatch(symbol) for symbol in symbols):
        return CHARACTER.findall(text)
    longest_first = sorted(symbols, key=len, reverse=True)
    return _without_separators(re.split(f"({'|'.join(map(re.escape, longest_first))})", text))


def listed_symbols(symbols: Iterable[object] | None) -> list[str] | None:
    if symbols is None:
        return None
    if isinstance(symbols, str):
        symbols = CHARACTER.findall(unicodedata.normalize("NFC", symbols))
    listed = [str(symbol) for symbol in symbols] if isinstance(symbols, Iterable) else []
    if not listed or not all(listed):
        raise OptionError(f"symbols must be a string or a list of symbols; got {symbols!r}.")
    return listed


def excerpt(tokens: list[str], kinds: Counter[str]) -> list[str]:
    """The whole of a short text and a sample of a long one, less the passages that are repeats."""
    positions = _sample(tokens, kinds)
    printed = [position for position in positions if not tokens[position].isspace()]
    lowered = [tokens[position].lower() for position in printed]
    first: dict[tuple[str, ...], int] = {}
    repeated: set[int] = set()
    for start in range(len(printed) - REPEAT + 1):
        if first.setdefault(tuple(lowered[start : start + REPEAT]), start) < start:
            repeated.update(range(printed[start], printed[start + REPEAT - 1] + 1))
    chosen, previous = [], -1
    for position in positions:
        if position not in repeated:
            chosen += [GAP] * (position > previous + 1) + [tokens[position]]
            previous = position
    return chosen + [GAP] * (previous < len(tokens) - 1)


def _sample(tokens: list[str], kinds: Counter[str]) -> Sequence[int]:
    if len(tokens) <= STRETCHES * STRETCH:
        return range(len(tokens))
    starts = [k * len(tokens) // STRETCHES for k in range(STRETCHES)]
    positions = set(chain.from_iterable(range(start, start + STRETCH) for start in starts))
    uses = Counter(tokens[position] for position in positions)
    rare = {kind for kind, _ in kinds.most_common(MOST_RARE_KINDS) if uses[kind] < LEAST_USES}
    places: dict[str, list[int]] = {kind: [] for kind in rare}
    for position, token in enumerate(tokens):
        if token in rare:
            places[token].append(position)
    for found in places.values():
        for position in found[:: -(-len(found) // LEAST_USES)]:
            positions.update(range(position - NEIGHBOURS, position + NEIGHBOURS + 1))
    return sorted(position for position in positions if 0 <= position < len(tokens))


def _finds_codes(pattern: re.Pattern[str], text: str) -> bool:
    """Whether the pattern cuts the start of the text into codes, rather than into words."""
    start = text[: STRETCHES * STRETCH]
    codes = Counter(pattern.findall(start)[:-1])  # the last may have been cut
    if len(codes) not in KINDS_OF_CODE or 3 * len(codes) > 2 * codes.total():
        return False
    # Among symbols of other kinds, runs of digits could pass for codes; but not with a separator.
    between = Counter(pattern.split(start)[2:-1:2])
    if 2 * max(between.values()) < between.total():
        return False
    if pattern is CODES[-1]:
        return len(set("".join(start.split())) - set("/|,.")) <= MOST_CODE_CHARACTERS
    short_and_even = set(map(len, codes)) in ({1}, {2}, {3})
    return short_and_even or len(set("".join(codes))) <= MOST_CODE_CHARACTERS


def _without_separators(parts: list[str]) -> list[str]:
    """From symbols and what lies between them, in turn. A bar or a slash is a word break."""
    between = Counter(parts[2:-1:2])
    separator = between.most_common(1)[0][0] if between else ""
    tokens: list[str] = []
    for place, part in enumerate(parts):
        if place % 2:
            tokens.append(part)
        elif part != separator:
            tokens += re.sub("[ /|]+", " ", part.replace(separator.strip(), "", 1))
    return tokens
