"""A language as counts of letter sequences: training, saving, and the tables that are shipped."""

import os
import re
import string
import unicodedata
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from sojourn.ciphers.smoothing import Counts, Table, count_sequences, smooth
from sojourn.support.errors import DataError, FileError, LimitError, OptionError
from sojourn.support.files import replacing
from sojourn.support.text import count

FORMAT_VERSION = 1
TABLES = Path(__file__).parent / "tables"
SHIPPED = {"en": "English", "fr": "French", "de": "German", "es": "Spanish"}
# The smoothed table has an entry for every sequence: at most 125 MB for five of 35 letters and the
# word break. Larger alphabets get sequences of four.
MOST_LETTERS_FOR_FIVE, MOST_LETTERS = 35, 80
# Letters and accents that are rarer than this come from foreign names and quotations.
LEAST_SHARE = 5e-5
# With fewer letters than this, not even the common pairs have been seen.
LEAST_TRAINING_LETTERS = 2_000
ACCENT_MARKS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True, eq=False, repr=False)
class Language:
    """How often each sequence of `order` letters occurs. Make one with `train` or `load`."""

    name: str
    alphabet: str
    order: int
    accents: dict[str, float]
    """Each accented letter's share in the uses of its plain letter."""
    spaced: Counts
    """Of the text with its word breaks, which count as one more letter after the alphabet."""
    unspaced: Counts
    _tables: dict[tuple[bool, int], Table] = field(default_factory=dict)

    def __repr__(self) -> str:
        letters = count(int(self.unspaced.times.sum()) + self.order - 1, "letter")
        return f"<Language {self.name!r}: {self.alphabet}, from {letters}>"

    @classmethod
    def train(
        cls, text: str, *, name: str = "the trained language", alphabet: str | None = None
    ) -> "Language":
        """Count the sequences in `text`. By default the alphabet is the letters that it uses."""
        if not isinstance(text, str):
            raise DataError(f"The training text must be a string; got {type(text).__name__}.")
        text = unicodedata.normalize("NFC", text.lower())
        seen = Counter(text)
        plain = {character: plain_letters(character) for character in seen}
        uses: Counter[str] = Counter()
        for character, times in seen.items():
            uses.update(dict.fromkeys(filter(_is_letter, plain[character]), times))
        alphabet = _alphabet(uses, alphabet)
        known = {c: letters for c, letters in plain.items() if set(letters) <= set(alphabet)}
        accents = {
            character: seen[character] / uses[letters[0]]
            for character, letters in sorted(known.items())
            if letters not in ("", character) and seen[character] >= LEAST_SHARE * uses.total()
        }
        words = text.translate({ord(c): known.get(c, " ") for c in seen}).split()
        digits = {ord(letter): digit for digit, letter in enumerate(alphabet + " ")}
        letters = np.frombuffer(" ".join(words).translate(digits).encode("ascii"), np.uint8)
        size = len(alphabet)
        order = _order(size)
        spaced = count_sequences(letters, size + 1, order)
        unspaced = count_sequences(letters[letters < size], size, order)
        return cls(name, alphabet, order, accents, spaced, unspaced)

    def table(self, spaced: bool, order: int) -> Table:
        if (spaced, order) not in self._tables:
            counts = self.spaced if spaced else self.unspaced
            self._tables[spaced, order] = smooth(counts, len(self.alphabet) + spaced, order)
        return self._tables[spaced, order]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the counts as an NPZ archive of plain arrays."""
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            np.savez_compressed(
                file,
                format_version=FORMAT_VERSION,
                name=self.name,
                alphabet=self.alphabet,
                order=self.order,
                accents="".join(self.accents),
                accent_shares=list(self.accents.values()),
                spaced=_packed(self.spaced),
                unspaced=_packed(self.unspaced),
            )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Language":
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as saved:
                if (version := int(saved["format_version"])) > FORMAT_VERSION:
                    raise FileError(f"{path} has format {version}, which needs a later sojourn.")
                alphabet, order = str(saved["alphabet"]), int(saved["order"])
                shares = saved["accent_shares"].tolist()
                accents = dict(zip(str(saved["accents"]), shares, strict=True))
                strange = any(plain_letters(accent)[:1] not in alphabet for accent in accents)
                if strange or order != _order(len(alphabet)) or len(alphabet) > MOST_LETTERS:
                    raise ValueError("the order or the accents do not suit the alphabet")
                return cls(
                    str(saved["name"]),
                    alphabet,
                    order,
                    accents,
                    _unpacked(saved["spaced"], (len(alphabet) + 1) ** order),
                    _unpacked(saved["unspaced"], len(alphabet) ** order),
                )
        except OSError as error:
            raise FileError(f"Cannot read {path}: {error.strerror}.") from error
        except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FileError(
                f"{path} is not a language table, or is damaged. Make one from a text with "
                "Language.train, or with `sojourn decipher --train`."
            ) from error


def choose_languages(choice: "str | os.PathLike[str] | Language") -> list[Language]:
    if isinstance(choice, Language):
        return [choice]
    if isinstance(choice, str):
        codes = [c for c, name in SHIPPED.items() if choice.lower() in (c, name.lower(), "auto")]
        if codes:
            return [_shipped(code) for code in codes]
    if isinstance(choice, os.PathLike) or (isinstance(choice, str) and os.path.exists(choice)):
        return [Language.load(choice)]
    raise OptionError(
        f"There is no language {choice!r:.60}. Choose {', '.join(SHIPPED)} or auto, or give a "
        "table that you have trained, or the path of its file."
    )


def plain_letters(character: str) -> str:
    """In lower case and without accents: 'e' for 'É', and 'ss' for 'ß'."""
    bare = ACCENT_MARKS.sub("", unicodedata.normalize("NFD", character.casefold()))
    return unicodedata.normalize("NFC", bare)


@cache
def _shipped(code: str) -> Language:
    return Language.load(TABLES / f"{code}.npz")


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"  # many scripts write vowels as marks


def _order(size: int) -> int:
    return 5 if size <= MOST_LETTERS_FOR_FIVE else 4


def _alphabet(uses: Counter[str], given: str | None) -> str:
    if given is None:
        letters = {c for c, times in uses.items() if times >= LEAST_SHARE * uses.total()}
        # A cipher in Latin letters may use one that the training text happens to lack.
        if 2 * sum(uses[c] for c in string.ascii_lowercase) > uses.total():
            letters.update(string.ascii_lowercase)
    else:
        letters = set(filter(_is_letter, plain_letters(given)))
    if len(letters) > MOST_LETTERS:
        raise LimitError(
            f"The training text has {len(letters):,} distinct letters, and the limit is "
            f"{MOST_LETTERS}. Name the alphabet, or transliterate the text."
        )
    if (total := sum(uses[c] for c in letters)) < LEAST_TRAINING_LETTERS:
        raise DataError(
            f"The training text is too short: it has {count(total, 'letter')} of the alphabet, "
            f"and {LEAST_TRAINING_LETTERS:,} are needed. A whole book works best."
        )
    return "".join(sorted(letters))


def _packed(counts: Counts) -> np.ndarray:
    """The steps between sorted codes are small, and compress far better than the codes."""
    return np.stack([np.diff(counts.codes, prepend=-1), counts.times]).astype(np.uint32)


def _unpacked(packed: np.ndarray, size: int) -> Counts:
    steps, times = packed.astype(np.int64)
    codes = np.cumsum(steps) - 1
    if packed.min() < 1 or codes[-1] >= size:
        raise ValueError("the counts are out of range")
    return Counts(codes.astype(np.int32), times)
