"""Documents as counts of named words, and choosing among those words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Documents(NamedTuple):
    counts: Any
    vocabulary: list[str]
    names: Sequence[Any]
    texts: Sequence[str] | None = None

    def over(self, vocabulary: list[str]) -> "Documents":
        """The same documents with these words as their columns. Other words are dropped."""
        if vocabulary == self.vocabulary:
            return self
        columns = {word: column for column, word in enumerate(vocabulary)}
        pairs = [
            (old, columns[word]) for old, word in enumerate(self.vocabulary) if word in columns
        ]
        places = np.array(pairs, np.int32).reshape(-1, 2).T
        shape = len(self.vocabulary), len(vocabulary)
        moves = sparse.csr_array((np.ones(len(pairs), np.int32), tuple(places)), shape=shape)
        return self._replace(counts=self.counts @ moves, vocabulary=vocabulary)

    def without(self, stop_words: set[str], least_documents: int) -> "Documents":
        holding = np.bincount(self.counts.indices, minlength=len(self.vocabulary))
        pairs = zip(self.vocabulary, holding.tolist(), strict=True)
        return self.over(
            [w for w, n in pairs if n >= least_documents and w.lower() not in stop_words]
        )
