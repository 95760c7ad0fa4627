"""The ways in which a ciphertext might be meant: its symbols, its case and its word breaks.

A semicolon is punctuation in one cipher and the letter t in the next, and the text alone cannot say
which. So each plausible reading is searched, and they are compared by how well they explain the
whole text: a reading pays, in nats, for whatever it leaves out of the language model's sight.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, product

from sojourn.ciphers.language import Language, plain_letters
from sojourn.ciphers.tokens import GAP

BREAKS = "kept", "absent", "enciphered"
PUNCTUATION = set(".,;:!?'\"()[]-\u2013\u2014\u2018\u2019“”„«»¿¡…")
# Kinds of token, from the likeliest to be enciphered to the likeliest to be left as it is.
PLAIN, LETTER, OTHER, DIGIT, MARK = range(5)
# Even in dialogue, at least this share of the printed characters are letters.
LEAST_SHARE_OF_SYMBOLS = 0.6
LONGEST_MEAN_WORD = 15
# A word break is commoner than most languages' commonest letter, and is seldom doubled.
LEAST_SHARE_OF_BREAKS, MOST_DOUBLED_BREAKS = 0.13, 0.02

# A comma after a word, or a capital, comes about once in ten chances; other things seldom do.
USUAL, UNUSUAL = 2.3, 5.0
# The log odds against each departure from the commonest kind of cipher.
DEPARTURE = 6.0
# About what a letter costs before its key is known. It only sets the order of trial.
UNSOLVED_LETTER = 3.0


@dataclass(frozen=True)
class Reading:
    language: Language
    tokens: frozenset[str]
    """Those that are enciphered."""
    case: str
    """'lower' or 'upper' where capitals and small letters are one symbol, or else 'distinct'."""
    breaks: str
    accents: bool
    """Whether accented letters have symbols of their own."""
    word_break: str | None = None
    """The token that is taken for an enciphered break, if the chain is not to choose it."""
    cost: float = 0.0
    rank: float = 0.0
    """Readings of a lower rank are tried first."""

    def symbol(self, token: str) -> str:
        if self.case == "distinct" or len(token) > 1:
            return token
        return token.upper() if self.case == "upper" else token.lower()

    @property
    def slots(self) -> list[str]:
        """What a symbol may stand for."""
        accents = self.language.accents if self.accents else ()
        return [*self.language.alphabet, *" " * (self.breaks == "enciphered"), *accents]

    def admits(self, hints: dict[str, str], kinds: Counter[str]) -> bool:
        symbols, known = set(map(self.symbol, self.tokens)), self.known(hints)
        left_out = set(map(self.symbol, kinds)) - symbols
        return (
            len(symbols | set(known)) <= len(self.slots)
            and left_out.isdisjoint(known)
            and set(hints.values()) <= set(known.values()) <= set(self.slots)
            and len(known) == len(set(known.values()))
        )

    def known(self, hints: dict[str, str]) -> dict[str, str]:
        assumed = {self.word_break: " "} if self.word_break else {}
        return {self.symbol(token): letter for token, letter in (hints | assumed).items()}


def readings(
    language: Language,
    kinds: Counter[str],
    sample: list[str],
    symbols: list[str] | None,
    breaks: str,
    hints: dict[str, str],
) -> Iterator[Reading]:
    """Those that the text and the options allow."""
    grouped, uses = _in_groups(sample), Counter(sample)
    likely_break = _likely_break(sample, uses)
    for departures, printed in enumerate(_symbol_sets(language, kinds, symbols, hints)):
        ways = _breaks(sample, printed, grouped) if breaks == "auto" else (breaks,)
        cases, accented = _cases(sample, printed), _accents(language, printed, hints)
        for way, case, accents in product(ways, cases, accented):
            spaces = {" "} & set(kinds) if way == "enciphered" and not grouped else set()
            reading = Reading(language, printed | spaces, case, way, accents)
            variants = [(reading, way != ways[0])]
            # Hot chains lose the break even when it is plain to see, and are slow to find it again.
            if way == "enciphered" and likely_break in printed:
                variants.insert(0, (replace(reading, word_break=likely_break), False))
            for variant, unusual in variants:
                if variant.admits(hints, kinds):
                    odd = departures + unusual + (case == "distinct")
                    cost = DEPARTURE * odd + _cost(variant, sample, grouped)
                    rank = cost + UNSOLVED_LETTER * sum(uses[token] for token in variant.tokens)
                    yield replace(variant, cost=cost, rank=rank)


def _kind(token: str, language: Language) -> int:
    if len(token) > 1:
        return OTHER
    if token.lower() in language.alphabet:
        return PLAIN
    if token.isalpha():
        return LETTER
    return DIGIT if token.isdecimal() else MARK if token in PUNCTUATION else OTHER


def _symbol_sets(
    language: Language, kinds: Counter[str], symbols: list[str] | None, hints: dict[str, str]
) -> Iterator[frozenset[str]]:
    printed = {token: _kind(token, language) for token in kinds if not token.isspace()}
    if symbols is not None:
        listed = {symbol.lower() for symbol in [*symbols, *hints]}
        yield frozenset(token for token in printed if token.lower() in listed)
        return
    least = LEAST_SHARE_OF_SYMBOLS * sum(kinds[token] for token in printed)
    nested = [
        frozenset(token for token, kind in printed.items() if kind <= last)
        for last in range(MARK + 1)
    ]
    # Runes or emoji may stand among all that a keyboard types, left as it is.
    exotic = frozenset(token for token in nested[OTHER] if not plain_letters(token).isascii())
    # The commonest token may be the word break, while others of its kind are punctuation.
    commonest = {max(printed, key=kinds.__getitem__)}
    choices = (tokens | extra for tokens in [exotic, *nested] for extra in (set(), commonest))
    for chosen in dict.fromkeys(choices):
        if sum(kinds[token] for token in chosen) >= least:
            yield chosen


def _in_groups(sample: list[str]) -> bool:
    """Whether white space cuts the text into equal groups, or lines, whatever its words are."""
    lengths = Counter(
        len(group)
        for space, run in groupby(sample, str.isspace)
        if not space and GAP not in (group := list(run))
    )
    return lengths.total() > 3 and max(lengths.values()) >= 0.8 * lengths.total()


def _breaks(sample: list[str], symbols: frozenset[str], grouped: bool) -> tuple[str, ...]:
    words = [len(list(run)) for inside, run in groupby(sample, symbols.__contains__) if inside]
    wordy = sum(words) <= LONGEST_MEAN_WORD * (len(words) - sample.count(GAP))
    return BREAKS if wordy and not grouped else BREAKS[1:]


def _likely_break(sample: list[str], uses: Counter[str]) -> str | None:
    [(commonest, times)] = uses.most_common(1)
    doubled = sum(first == second == commonest for first, second in pairwise(sample))
    frequent = times >= LEAST_SHARE_OF_BREAKS * len(sample)
    return commonest if frequent and doubled <= MOST_DOUBLED_BREAKS * times else None


def _capitals_inside_words(sample: list[str], symbols: frozenset[str]) -> int:
    return sum(
        first in symbols and second in symbols and second.isupper() and not first.isupper()
        for first, second in pairwise(sample)
    )


def _cases(sample: list[str], symbols: frozenset[str]) -> list[str]:
    single = [symbol for symbol in symbols if len(symbol) == 1]
    if not any(map(str.isupper, single)):
        return ["lower"]
    if not any(map(str.islower, single)):
        return ["upper"]
    return ["lower", "distinct"] if _capitals_inside_words(sample, symbols) else ["lower"]


def _accents(language: Language, symbols: frozenset[str], hints: dict[str, str]) -> list[bool]:
    if not language.accents.keys().isdisjoint([*map(str.lower, symbols), *hints.values()]):
        return [True]
    only_a_to_z = all(len(s) == 1 and s.isascii() and s.isalpha() for s in symbols)
    return [False] if only_a_to_z or not language.accents else [False, True]


def _cost(reading: Reading, sample: list[str], grouped: bool) -> float:
    symbols, cost = reading.tokens, 0.0
    if reading.case == "lower":
        cost += USUAL * _capitals_inside_words(sample, symbols)
    for before, token, after in zip([GAP, *sample], sample, [*sample[1:], GAP], strict=False):
        if token in symbols or token == GAP:
            continue
        if token.isspace():
            idle = reading.breaks != "kept" and not grouped and not before.isspace()
            cost += USUAL * (idle and after != GAP)
        elif _kind(token, reading.language) in (DIGIT, MARK):
            cost += UNUSUAL if before in symbols and after in symbols else USUAL
        else:
            cost += USUAL if token.lower() in reading.language.accents else UNUSUAL
    return cost
