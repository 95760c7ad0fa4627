"""Corpora that come as counts: UCI bag-of-words and LDA-C."""

import re
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

from sojourn.support.errors import DataError, LimitError
from sojourn.support.limits import most_stored_bytes
from sojourn.topics.text.documents import Documents
from sojourn.topics.text.files import from_lines, plain_name, text_of

UCI_HEADER = re.compile(r"\s*([0-9]+)[ \t]*\n\s*([0-9]+)[ \t]*\n\s*([0-9]+)[ \t]*(?:\n|\Z)")
NUMBER = r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?"
LDAC_LINE = re.compile(rf"\s*[0-9]+(?:\s+[0-9]+:{NUMBER})*\s*")
LDAC_START = re.compile(rf"\s*(?:0\s*\n\s*)*[0-9]+(?:[ \t]+[0-9]+:{NUMBER})+[ \t]*(?:\n|\Z)")
# Its name, its place in the matrix and its share of the sampler's indices.
BYTES_A_ROW = 150
# Lines are parsed in runs of about this many characters, as a list of them all would be huge.
RUN = 2**22


def format_of(text: str) -> str:
    return "uci" if UCI_HEADER.match(text) else "ldac" if LDAC_START.match(text) else "lines"


def vocabulary_beside(path: Path) -> Path | None:
    """vocab.kos.txt for docword.kos.txt.gz or kos.ldac, or else vocab.txt."""
    stem = plain_name(path).stem.removeprefix("docword.")
    for name in f"vocab.{stem}.txt", f"vocab.{stem}.txt.gz", f"{stem}.vocab", "vocab.txt":
        if (found := path.with_name(name)).is_file():
            return found
    return None


def from_uci(path: Path, text: str, vocabulary: Path | None) -> Documents:
    if not (header := UCI_HEADER.match(text)):
        raise DataError(
            f"{path} is not in UCI bag-of-words format, which starts with three lines: the numbers "
            "of documents, of words and of entries."
        )
    documents, words, promised = map(int, header.groups())
    entries = _entries(path, text, header.end())
    if len(entries) != promised:
        raise DataError(
            f"{path} has {len(entries):,} entries, but its third line says {promised:,}. "
            "Is it complete?"
        )
    names = _words(vocabulary)
    if names is not None and len(names) != words:
        raise DataError(f"{vocabulary} has {len(names):,} words, but {path} says {words:,}.")
    return _documents(path, entries, (documents, words), names, first=1)


def from_ldac(path: Path, text: str, vocabulary: Path | None) -> Documents:
    numbers, lines = from_lines(text)
    pairs = []
    for number, line in zip(numbers, lines, strict=True):
        cells = line.replace(":", " ").split()
        if not LDAC_LINE.fullmatch(line) or len(cells) != 2 * float(cells[0]) + 1:
            raise DataError(
                f"Line {number} of {path} is not in LDA-C format: a number of distinct words, and "
                "then that many of word:count."
            )
        pairs.append(np.array(cells[1:], float).reshape(-1, 2))
    rows = np.repeat(np.arange(len(pairs)), [len(part) for part in pairs])
    entries = np.column_stack([rows, np.concatenate([np.empty((0, 2)), *pairs])])
    names = _words(vocabulary)
    words = int(entries[:, 1].max(initial=-1)) + 1 if names is None else len(names)
    return _documents(path, entries, (len(pairs), words), names, first=0)._replace(names=numbers)


def _entries(path: Path, text: str, start: int) -> np.ndarray:
    runs = [np.empty((0, 3))]
    while start < len(text):
        end = text.find("\n", start + RUN) + 1 or len(text)
        lines = text[start:end].split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):  # of a run that is all blank lines
                run = np.loadtxt(lines, np.dtype([("entry", float, 3)]), ndmin=1)
        except ValueError as error:
            entry = re.compile(rf"\s*(?:{NUMBER}\s+{NUMBER}\s+{NUMBER}\s*)?")
            wrong = next((k for k, line in enumerate(lines) if not entry.fullmatch(line)), 0)
            number = text.count("\n", 0, start) + wrong + 1
            raise DataError(
                f"Line {number} of {path} is not three numbers: a document, a word and a count."
            ) from error
        runs.append(run["entry"])
        start = end
    return np.concatenate(runs)


def _words(vocabulary: Path | None) -> list[str] | None:
    return (
        None if vocabulary is None else [w.strip() for w in from_lines(text_of(vocabulary)).texts]
    )


def _documents(
    path: Path, entries: np.ndarray, shape: tuple[int, int], words: list[str] | None, first: int
) -> Documents:
    """From rows of (document, word, count), where the numbering starts at `first`."""
    if sum(shape) > (limit := most_stored_bytes() // BYTES_A_ROW):
        raise LimitError(
            f"{path} numbers {shape[0]:,} documents and {shape[1]:,} words, and this machine's "
            f"memory allows {limit:,} in all. Number them without gaps, or use a sample."
        )
    rows, columns, counts = entries.T
    faults = {
        "is negative": counts < 0,
        "is fractional. LDA needs whole counts, not weights such as tf-idf": counts
        != counts.round(),
        "is too large": counts > np.iinfo(np.int32).max,
    }
    for places, size, noun in zip((rows, columns), shape, ("documents", "words"), strict=True):
        outside = (places < first) | (places >= first + size) | (places != places.round())
        faults[f"has no place: the {noun} run from {first} to {first + size - 1}"] = outside
    for fault, wrong in faults.items():
        if wrong.any():
            row, column, value = entries[wrong.argmax()]
            raise DataError(
                f"In {path}, the count {value:g} of word {column:.12g} in document "
                f"{row + 1 - first:.12g} {fault}."
            )
    cells = rows.astype(np.int32) - first, columns.astype(np.int32) - first
    matrix = sparse.csr_array((counts.astype(np.int64), cells), shape=shape)
    matrix.eliminate_zeros()
    names = words or [str(column + first) for column in range(shape[1])]
    return Documents(matrix, names, range(1, shape[0] + 1))
