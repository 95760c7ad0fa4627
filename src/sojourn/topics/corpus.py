"""A matrix of word counts, checked, and read in pieces so that it is never copied whole."""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sojourn.support.errors import DataError, LimitError

MOST_TOKENS = 2**31 - 1
"""Counts are kept in 32 bits."""
# Pieces of about this many non-zero counts stay in the cache, and cost little to cut out.
PIECE = 2**15


class Piece(NamedTuple):
    """Whole documents, as the word of each token. Within a document the words are in order."""

    documents: slice
    tokens: slice
    starts: np.ndarray
    words: np.ndarray


class Corpus:
    def __init__(self, counts: Any) -> None:
        self.counts = sparse.csr_array(counts)
        self.documents, self.words = self.counts.shape
        marks = np.searchsorted(self.counts.indptr, np.arange(0, self.counts.nnz, PIECE)[1:])
        self._cuts = np.unique([0, *marks, self.documents]).tolist()
        lengths, frequencies = np.zeros(self.documents), np.zeros(self.words)
        for rows, part in self._parts():
            _require_counts(part, rows.start)
            lengths[rows] = part @ np.ones(self.words)
            np.add.at(frequencies, part.indices, part.data.astype(float))
        if (tokens := lengths.sum()) > MOST_TOKENS:
            raise LimitError(
                f"The corpus has {tokens:,.0f} tokens, and the limit is {MOST_TOKENS:,}. "
                "Use a sample of the documents."
            )
        self.tokens = int(tokens)
        self.lengths, self.frequencies = lengths.astype(np.int64), frequencies.astype(np.int64)

    def pieces(self) -> Iterator[Piece]:
        first = 0
        for rows, part in self._parts():
            words = np.repeat(part.indices.astype(np.uint32), part.data.astype(np.intp))
            starts = np.concatenate([[0], np.cumsum(self.lengths[rows])])
            yield Piece(rows, slice(first, first := first + len(words)), starts, words)

    def fingerprint(self) -> int:
        """Tells whether a saved state's tokens are these."""
        checksum = zlib.crc32(self.lengths.data)
        for piece in self.pieces():
            checksum = zlib.crc32(piece.words.data, checksum)
        return checksum

    def _parts(self) -> Iterator[tuple[slice, Any]]:
        for first, end in pairwise(self._cuts):
            part = self.counts[first:end].copy()  # a slice of all rows may share the user's arrays
            part.sum_duplicates()
            yield slice(first, end), part


def _require_counts(part: Any, first_row: int) -> None:
    values = part.data
    faults = [(values < 0, "Negative values in data", "")]
    if values.dtype.kind == "f":
        advice = (
            " Weights such as tf-idf are not counts: use CountVectorizer, not TfidfVectorizer, "
            "and do not normalise."
        )
        faults.append((values != np.floor(values), "Fractional values in data", advice))
    for wrong, cause, advice in faults:
        if wrong.any():
            cell = wrong.argmax()
            row = first_row + np.searchsorted(part.indptr, cell, side="right") - 1
            raise DataError(
                f"{cause}: row {row}, column {part.indices[cell]} holds {values[cell]!s}. LDA "
                f"needs the whole number of times that each word occurs in each document.{advice}"
            )
