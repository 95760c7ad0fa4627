"""One reading of a ciphertext, as arrays: what the chain scores, and how a key is judged."""

from functools import cached_property
from math import lgamma

import numpy as np

from sojourn.ciphers.chain import Target
from sojourn.ciphers.language import plain_letters
from sojourn.ciphers.readings import Reading
from sojourn.ciphers.smoothing import UNITS, Table, in_units
from sojourn.ciphers.tokens import GAP

RESTART = -1
# For a letter that the training text never wrote without an accent.
LEAST_PLAIN_SHARE = 1e-3
# Random symbols may be spread over the alphabet, or be of a few kinds.
CHANCE_PRIORS = 1.0, 0.05


class Puzzle:
    """The text as items: a symbol's number, or the number of slots plus a letter in the clear.

    A key is a permutation, so symbols that never occur stand by to hold the unused slots.
    """

    def __init__(self, reading: Reading, sample: list[str], hints: dict[str, str]) -> None:
        self.reading, self.slots = reading, reading.slots
        self.known = reading.known(hints)
        # A word break that was picked from the text is held fixed too, but is not certain.
        self.hinted = set(map(reading.symbol, hints))
        self.symbols = sorted({*map(reading.symbol, reading.tokens), *self.known})
        self.spaced = reading.breaks != "absent"
        self.alphabet = reading.language.alphabet + " " * self.spaced
        self.letters = np.array([self.alphabet.index(plain_letters(s)[0]) for s in self.slots])

        items = np.array(self._items(sample))
        position = np.arange(len(items))
        restarts = np.maximum.accumulate(np.where(items == RESTART, position, -1))
        self._context = (position - restarts - 1)[items != RESTART]
        self._text = items[items != RESTART]
        self._counts = np.bincount(self._text, minlength=len(self.slots) + len(self.alphabet))
        self.uses = self._counts[: len(self.slots)]
        self._accents = np.outer(self.uses, in_units(self._accent_shares()))

    def table(self, order: int) -> Table:
        return self.reading.language.table(self.spaced, order)

    def target(self, order: int) -> Target:
        table, size = self.table(order), len(self.slots)
        weights = np.zeros((len(self._counts), len(self._text)), np.int32)
        for lag in range(order):
            windows = np.flatnonzero(self._context >= lag)
            weights[self._text[windows - lag], windows] += table.radix**lag
        free = np.delete(np.arange(size), [self.symbols.index(symbol) for symbol in self.known])
        pairs = free[np.column_stack(np.triu_indices(len(free), 1))]
        pairs = pairs[pairs[:, 0] < len(self.symbols)]
        strides = weights[pairs[:, 0]] - weights[pairs[:, 1]]
        moved = np.flatnonzero(strides != 0)
        bounds = np.searchsorted(moved, len(self._text) * np.arange(len(pairs) + 1))
        return Target(
            table.values,
            self.letters,
            self._accents,
            np.ascontiguousarray(pairs),
            bounds.astype(np.uint32),
            moved.astype(np.uint32) % len(self._text),
            strides.ravel()[moved],
        )

    def score(self, key: np.ndarray, order: int) -> tuple[np.ndarray, int]:
        """The place of each window in the table, and the log probability of the text in `UNITS`."""
        table = self.table(order)
        plain = np.concatenate([self.letters[key], np.arange(table.radix)])[self._text]
        places = table.starts[np.minimum(self._context, order - 1)]
        for lag in range(order):
            places += np.roll(plain, lag) * (self._context >= lag) * table.radix**lag
        accents = self._accents[np.arange(len(key)), key].sum()
        return places.astype(np.int32), int(table.values[places].sum() + accents)

    def log_probability(self, key: np.ndarray) -> float:
        """Of the text and this key, under the full model, when all keys are as likely."""
        keys = lgamma(len(self.slots) - len(self.hinted) + 1)
        keys -= lgamma(len(self.slots) - len(self.symbols) + 1)
        return self.score(key, self.reading.language.order)[1] / UNITS - keys

    @cached_property
    def log_probability_by_chance(self) -> float:
        """Of the text as random symbols, drawn independently or each after the one before."""
        kinds = len(self.slots) + int(np.count_nonzero(self._counts[len(self.slots) :]))
        pairs = np.zeros((len(self._counts), len(self._counts)), int)
        np.add.at(pairs, (np.roll(self._text, 1), self._text), 1)
        return max(
            sum(_log_polya(row, kinds, prior) for row in rows)
            for rows in ([self._counts], pairs[self._counts > 0])
            for prior in CHANCE_PRIORS
        )

    def worst_stretch(self, key: np.ndarray) -> tuple[float, float]:
        """The nats that a stretch loses at most against uniform letters, and its share of all."""
        table = self.table(order := self.reading.language.order)
        gains = table.values[self.score(key, order)[0]] / UNITS + np.log(table.radix)
        total = np.concatenate([[0], np.cumsum(gains)])
        stop = np.argmax(np.maximum.accumulate(total) - total)
        start = np.argmax(total[: stop + 1])
        return float(total[start] - total[stop]), float((stop - start) / len(gains))

    def first_key(self, guesses: dict[str, str], order: int) -> np.ndarray:
        """The hints, then the guesses for tokens that fit, then the rest by their frequency."""
        guessed = {self.reading.symbol(token): guesses[token] for token in sorted(guesses)}
        by_frequency = [self.alphabet[letter] for letter in self.table(order).by_frequency]
        unused = [slot for slot in dict.fromkeys(by_frequency + self.slots) if slot in self.slots]
        commonest = np.argsort(-self.uses, kind="stable").tolist()
        names = dict(enumerate(self.symbols))
        key = {}
        for source in self.known, guessed:
            for number in commonest:
                if number not in key and (slot := source.get(names.get(number, GAP))) in unused:
                    key[number] = unused.pop(unused.index(slot))
        key.update(zip([number for number in commonest if number not in key], unused, strict=True))
        return np.array([self.slots.index(key[number]) for number in range(len(key))])

    def _items(self, sample: list[str]) -> list[int]:
        word_break = [len(self.slots) + len(self.alphabet) - 1] * (self.reading.breaks == "kept")
        meanings = {GAP: [RESTART]}
        for token in set(sample) - {GAP}:
            if token in self.reading.tokens:
                meanings[token] = [self.symbols.index(self.reading.symbol(token))]
            elif set(plain := plain_letters(token)) <= set(self.reading.language.alphabet):
                meanings[token] = [len(self.slots) + self.alphabet.index(c) for c in plain]
            else:
                meanings[token] = word_break
        items = list(word_break)
        for meaning in [*(meanings[token] for token in sample), word_break]:
            if meaning is not word_break or items[-1:] != word_break:
                items += meaning
        return items

    def _accent_shares(self) -> np.ndarray:
        """Each slot's share in the uses of its plain letter."""
        shares = np.array([self.reading.language.accents.get(slot, 0) for slot in self.slots])
        left = 1 - np.bincount(self.letters, shares)[self.letters]
        return np.where(shares > 0, shares, np.maximum(left, LEAST_PLAIN_SHARE))


def _log_polya(counts: np.ndarray, kinds: int, prior: float) -> float:
    """Of a sequence with these counts, when its frequencies have a symmetric Dirichlet prior."""
    each = sum(lgamma(prior + times) - lgamma(prior) for times in counts[counts > 0].tolist())
    return each + lgamma(kinds * prior) - lgamma(kinds * prior + counts.sum())
