"""The order in which a sweep visits the tokens.

With P threads, documents and words are each dealt into P groups, which makes P x P blocks of
tokens. Blocks that share no group can be swept at once. Within a block, tokens are sorted by their
outer side. For the dense sweep the block is then cut into BATCH stripes, which take turns, so that
neighbouring tokens come from different documents.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from sojourn.support.jitted import jitted
from sojourn.topics.corpus import Corpus, Piece
from sojourn.topics.draws import Tokens

# Enough independent draws to keep a core busy; with more, words would recur within a batch.
BATCH = 16
# Prime to BATCH. It parts neighbouring stripes, which may lie in one long document.
STRIPE_STEP = 7

T = TypeVar("T")


class Side:
    """Documents or words, renumbered so that each group is a range with a like share of tokens.

    `labels` has the new number of each, and `members` the old one.
    """

    def __init__(self, tokens: np.ndarray, groups: int) -> None:
        ranked = np.argsort(-tokens, kind="stable")
        dealt = [ranked[group::groups] for group in range(groups)]
        self.members, sizes = np.concatenate(dealt).astype(np.uint32), list(map(len, dealt))
        self.size, self.tokens = len(tokens), tokens[self.members]
        self.labels = np.empty(self.size, np.uint32)
        self.labels[self.members] = np.arange(self.size)
        self.group_of = np.repeat(np.arange(groups, dtype=np.uint32), sizes)
        self.firsts = np.cumsum([0, *sizes[:-1]])


class Layout:
    """Block `inner group * P + outer group` runs from its entry in `starts` to the next."""

    def __init__(self, corpus: Corpus, groups: int, by_word: bool, striped: bool) -> None:
        self._corpus, self._by_word, self._striped = corpus, by_word, striped
        self.documents, self.words = Side(corpus.lengths, groups), Side(corpus.frequencies, groups)
        self.outer, self.inner = self.oriented(self.documents, self.words)
        sizes = np.zeros((groups, self.outer.size), np.uint32)
        for piece in corpus.pieces():
            _take_places(*self._labels(piece), self.inner.group_of, sizes)
        firsts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.uint32)
        self._firsts = firsts[:-1].reshape(sizes.shape)
        corners = np.add.outer(np.arange(groups) * self.outer.size, self.outer.firsts)
        self.starts = np.append(firsts[corners], corpus.tokens).astype(np.int64)

    def oriented(self, first: T, second: T) -> tuple[T, T]:
        """Turns (documents', words') into (outer, inner), and back."""
        return (second, first) if self._by_word else (first, second)

    def arrange(self, topics: np.ndarray) -> Tokens:
        """The tokens in the sweep's order, given their topics in the corpus's."""
        kinds = np.uint32, np.uint32, np.uint16
        tokens = Tokens(*(np.empty(len(topics), kind) for kind in kinds))
        for piece, outer, inner, places in self._places():
            tokens.outer[places], tokens.inner[places] = outer, inner
            tokens.topics[places] = topics[piece.tokens]
        return tokens

    def restore(self, tokens: Tokens, topics: np.ndarray) -> np.ndarray:
        """Fills `topics` with the tokens' own, in the corpus's order."""
        for piece, _, _, places in self._places():
            topics[piece.tokens] = tokens.topics[places]
        return topics

    def _labels(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        documents = np.repeat(self.documents.labels[piece.documents], np.diff(piece.starts))
        return self.oriented(documents, self.words.labels.take(piece.words))

    def _places(self) -> Iterator[tuple[Piece, np.ndarray, np.ndarray, np.ndarray]]:
        vacant = self._firsts.copy()
        for piece in self._corpus.pieces():
            outer, inner = self._labels(piece)
            places = _take_places(outer, inner, self.inner.group_of, vacant)
            if self._striped:
                groups = self.outer.group_of, self.inner.group_of, len(vacant)
                _stripe(places, outer, inner, *groups, self.starts)
            yield piece, outer, inner, places


@jitted
def _take_places(
    outer: np.ndarray, inner: np.ndarray, inner_groups: np.ndarray, vacant: np.ndarray
) -> np.ndarray:
    """Gives each token the next vacant place of its inner group and outer row."""
    places = np.empty(len(outer), np.int64)
    for token in range(len(outer)):
        places[token] = vacant[inner_groups[inner[token]], outer[token]]
        vacant[inner_groups[inner[token]], outer[token]] += 1
    return places


@jitted
def _stripe(
    places: np.ndarray,
    outer: np.ndarray,
    inner: np.ndarray,
    outer_groups: np.ndarray,
    inner_groups: np.ndarray,
    groups: int,
    starts: np.ndarray,
) -> None:
    for token in range(len(places)):
        block = inner_groups[inner[token]] * groups + outer_groups[outer[token]]
        rank = np.uint32(places[token] - starts[block])
        length = np.uint32((starts[block + 1] - starts[block]) // BATCH)
        if rank < length * BATCH:  # the few that are left over stay at the end
            stripe, step = np.int64(rank // length), np.int64(rank % length)
            places[token] = starts[block] + step * BATCH + stripe * STRIPE_STEP % BATCH
