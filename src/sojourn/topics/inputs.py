"""Checks of what users give the estimator."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from sojourn.support.cores import available_cores
from sojourn.support.errors import DataError, LimitError, OptionError
from sojourn.support.limits import most_stored_bytes
from sojourn.support.options import require_whole
from sojourn.topics.chain import plan_for
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import LEAST_PRIOR, MOST_PRIOR
from sojourn.topics.vectors import padded

MOST_TOPICS = 65_000
"""A token's topic is kept in 16 bits."""
# A count takes 4 bytes, and the average of a word's takes 8 more.
BYTES = {"token": 16, "document cell": 4, "word cell": 12, "share": 8}
KEPT_TYPES = [np.float64, np.float32, np.bool_, *map(np.dtype, np.typecodes["AllInteger"])]


def corpus_of(estimator: Any, counts: Any, reset: bool) -> Corpus:
    try:
        checked = validate_data(
            estimator, counts, reset=reset, accept_sparse="csr", dtype=KEPT_TYPES
        )
    except ValueError as error:
        raise DataError(f"{_cause(counts)}{error}") from error
    return Corpus(checked)


def _cause(counts: Any) -> str:
    if 0 in getattr(counts, "shape", ()) or (isinstance(counts, list | tuple) and not counts):
        return "The corpus is empty. "
    if np.iterable(counts) and isinstance(next(iter(counts), None), str):
        return "LDA takes counts, documents by words. Turn text into them with CountVectorizer. "
    return ""


def require_topics(count: Any) -> None:
    require_whole("n_components", count, optional=False)
    if count > MOST_TOPICS:
        raise LimitError(f"{count:,} topics is past the limit of {MOST_TOPICS:,}. Ask for fewer.")


def require_room_to_train(corpus: Corpus, topics: int) -> None:
    row = BYTES["word cell"] * corpus.words
    if not plan_for(corpus, topics, 1).by_word:
        row += BYTES["document cell"] * corpus.documents
    _require_room(
        BYTES["token"] * corpus.tokens + padded(topics) * row,
        f"{topics:,} topics on {corpus.documents:,} documents and {corpus.words:,} words",
        "Use fewer topics, drop rare words, or use a sample of the documents.",
    )


def require_room_for_shares(documents: int, topics: int) -> None:
    _require_room(
        BYTES["share"] * documents * topics,
        f"The shares of {topics:,} topics in {documents:,} documents",
        "Take fewer documents at a time.",
    )


def _require_room(needed: int, subject: str, advice: str) -> None:
    if needed > (limit := most_stored_bytes()):
        raise LimitError(
            f"{subject} would take {needed / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f} GB "
            f"(half of this machine's memory). {advice}"
        )


def prior_of(name: str, value: Any, size: int | None = None) -> np.ndarray:
    """One number, or else `size` of them."""
    values = np.asarray(value, dtype=object)
    shaped = values.shape in ((), (size,))
    real = all(isinstance(v, Real) and not isinstance(v, bool) for v in values.flat)
    if not (shaped and real and all(LEAST_PRIOR <= v <= MOST_PRIOR for v in values.flat)):
        several = f", or one for each of the {size} topics" if size else ""
        raise OptionError(
            f"{name} must be a positive number between {LEAST_PRIOR:g} and {MOST_PRIOR:g}"
            f"{several}; got {value!r}. Leave it out to have it learned."
        )
    return np.broadcast_to(values, size or ()).astype(float)


def threads_of(n_jobs: Any) -> int:
    """As in scikit-learn: None is one, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise OptionError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(available_cores() + 1 + int(n_jobs), 1)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63, dtype=np.int64))
    if not isinstance(random_state, np.random.Generator):
        require_whole("random_state", random_state, least=0)
    return int(np.random.default_rng(random_state).integers(2**63))


def words_of(vocabulary: Any, size: int) -> list[str]:
    """From a list of the columns' words, or a dict from word to column."""
    if isinstance(vocabulary, Mapping) and sorted(vocabulary.values()) == list(range(size)):
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    if isinstance(vocabulary, str | Mapping | set) or np.shape(vocabulary) != (size,):
        raise DataError(
            f"The vocabulary must list the word of each of the {size:,} columns in order, as "
            "CountVectorizer's get_feature_names_out() does, or map each word to its column."
        )
    return [str(word) for word in vocabulary]
