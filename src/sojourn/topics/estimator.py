"""`LDA`, the scikit-learn estimator."""

import math
import os
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from sojourn.support.errors import DataError, Interrupted, OptionError, SojournError
from sojourn.support.options import require_whole
from sojourn.topics import folding, inputs, quality, storage, training
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import Priors


class NotFittedError(SojournError, exceptions.NotFittedError):
    """The model has not been trained."""


class TrainingInterrupted(Interrupted):
    """Ctrl-C during training. `fit` is the estimator, fitted as far as it got."""

    def __init__(self, model: "LDA") -> None:
        super().__init__(model)
        self.args = (f"The model keeps its {model.n_iter_:,} sweeps. warm_start=True continues.",)


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Latent Dirichlet allocation by collapsed Gibbs sampling, on counts of documents by words.

    Parameters
    ----------
    n_components : the number of topics.
    doc_topic_prior : alpha, one number or one for each topic. None learns one for each topic.
    topic_word_prior : beta, one number. None learns it.
    max_iter : sweeps in each call of `fit`. The topics are averaged over the later half.
    n_jobs : threads; -1 is one a core. On one, the default, the sampler is exact. Several see each
        other's changes to the topic totals a little late.
    random_state : the same seed and `n_jobs` give the same result.
    warm_start : whether `fit` continues from the present state.
    progress : whether to show a bar. None shows one in terminals and notebooks.

    Attributes
    ----------
    components_ : pseudo-counts, topics by words: the mean counts plus beta.
    doc_topic_prior_, topic_word_prior_ : alpha, for each topic, and beta.
    log_likelihood_ : log p(words, topics) per token, after each of the `n_iter_` sweeps.
    assignments_ : the topic of each token after the last sweep, by row and then by column.
    word_counts_, vocabulary_ : each word's number of tokens, and its name if that is known.
    """

    components_: np.ndarray
    doc_topic_prior_: np.ndarray
    topic_word_prior_: float
    word_counts_: np.ndarray
    assignments_: np.ndarray
    log_likelihood_: np.ndarray
    vocabulary_: list[str] | None
    fingerprint_: int
    seed_: int

    def __init__(
        self,
        n_components: int = 10,
        doc_topic_prior: Any = None,
        topic_word_prior: float | None = None,
        max_iter: int = 500,
        n_jobs: int | None = None,
        random_state: Any = None,
        *,
        warm_start: bool = False,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.warm_start = warm_start
        self.progress = progress

    def fit(self, X: Any, y: Any = None, vocabulary: Any = None) -> Self:
        """Learns the topics. `vocabulary` names the columns, as a data frame's own names do."""
        warm = self.warm_start and self.__sklearn_is_fitted__()
        inputs.require_topics(self.n_components)
        require_whole("max_iter", self.max_iter, optional=False)
        seed, threads = inputs.seed_of(self.random_state), inputs.threads_of(self.n_jobs)
        learned = self.doc_topic_prior is None, self.topic_word_prior is None

        corpus = self._matching(X) if warm else inputs.corpus_of(self, X, reset=True)
        if not corpus.tokens:
            raise DataError("The corpus is empty: every count is zero.")
        priors = self._first_priors(corpus, warm)
        inputs.require_room_to_train(corpus, len(priors.alpha))
        if vocabulary is None:
            vocabulary = self.vocabulary_ if warm else getattr(self, "feature_names_in_", None)
        names = None if vocabulary is None else inputs.words_of(vocabulary, corpus.words)

        fingerprint = corpus.fingerprint()
        same = warm and (fingerprint, corpus.tokens) == (self.fingerprint_, len(self.assignments_))
        earlier = self.log_likelihood_ if same else np.empty(0)
        random = np.random.default_rng([seed, len(earlier)])
        start = self.assignments_.copy() if same else self._first_topics(corpus, random, warm)
        settings = training.Settings(
            int(self.max_iter), warm, len(earlier), *learned, threads, self.progress
        )
        with training.deferred_interrupt() as stop:
            counts, (alpha, beta), topics, trace = training.train(
                corpus, start, priors, settings, random, stop
            )
            counts += beta
            state = corpus.frequencies, topics, np.append(earlier, trace), names, fingerprint, seed
            self._adopt(storage.Fitted(counts, alpha, beta, *state))
        if stop.is_set():
            raise TrainingInterrupted(self)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each document's topic shares. Words that training never saw are left out."""
        corpus = self._matching(X)
        inputs.require_room_for_shares(corpus.documents, len(self.components_))
        shares = np.empty((corpus.documents, len(self.components_)))
        for folded in self._fold_in(corpus):
            shares[folded.piece.documents] = folded.shares
        return shares

    def score(self, X: Any, y: Any = None) -> float:
        """The log probability of a random half of each document, given the other half."""
        return self._completion(X)[0]

    def perplexity(self, X: Any) -> float:
        """exp(-`score` per token): lower is better. Use documents that were not trained on."""
        log_probability, tokens = self._completion(X)
        return math.exp(-log_probability / tokens)

    def top_words(self, n: int = 10, vocabulary: Any = None) -> list[list[Any]]:
        """Each topic's `n` likeliest words, or their columns where no vocabulary is known."""
        tops = self._top_columns(n).tolist()
        size = self.components_.shape[1]
        names = self.vocabulary_ if vocabulary is None else inputs.words_of(vocabulary, size)
        return tops if names is None else [[names[column] for column in top] for top in tops]

    def coherence(self, X: Any, n: int = 10, measure: str = "npmi") -> np.ndarray:
        """For each topic, how much its top words share the documents of `X`: higher is better.

        "npmi" runs from -1, never together, through 0, by chance, to 1. "umass" is the other.
        """
        require_whole("n", n, least=2, optional=False)
        return quality.coherence(self._matching(X).counts, self._top_columns(n), measure)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes all that `transform` and further training need."""
        self._require_fitted()
        fitted = storage.Fitted(*(getattr(self, f"{name}_") for name in storage.Fitted._fields))
        options = self.get_params()
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        extras = {"options": options, "columns": getattr(self, "feature_names_in_", None)}
        storage.save(Path(path).expanduser(), fitted, extras)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        fitted, extras = storage.read(Path(path).expanduser())
        model = cls(**extras["options"])
        model._adopt(fitted)
        if extras["columns"] is not None:
            model.feature_names_in_ = np.array(extras["columns"], dtype=object)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _adopt(self, fitted: storage.Fitted) -> None:
        for name, value in fitted._asdict().items():
            setattr(self, f"{name}_", value)
        self._n_features_out, self.n_features_in_ = fitted.components.shape
        self.n_iter_ = len(fitted.log_likelihood)

    def _first_priors(self, corpus: Corpus, warm: bool) -> Priors:
        count = int(self.n_components)
        alpha, beta = training.smooth_priors(corpus, count)
        if warm:
            alpha, beta = self.doc_topic_prior_, self.topic_word_prior_
            if len(alpha) != count:
                raise OptionError(
                    f"The model has {len(alpha)} topics, so it cannot continue with {count}."
                )
        if self.doc_topic_prior is not None:
            alpha = inputs.prior_of("doc_topic_prior", self.doc_topic_prior, count)
        if self.topic_word_prior is not None:
            beta = float(inputs.prior_of("topic_word_prior", self.topic_word_prior))
        return Priors(alpha, beta)

    def _first_topics(self, corpus: Corpus, random: np.random.Generator, warm: bool) -> np.ndarray:
        """At random, or as the present topics explain a new corpus."""
        topics = training.random_topics(corpus, self.n_components, random)
        for piece, _, drawn, _ in self._fold_in(corpus) if warm else ():
            np.copyto(topics[piece.tokens], drawn, where=self.word_counts_[piece.words] > 0)
        return topics

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This LDA is not fitted yet. Call fit first.")

    def _matching(self, counts: Any) -> Corpus:
        self._require_fitted()
        self.n_features_in_ = self.components_.shape[1]  # a later fit that failed may have reset it
        return inputs.corpus_of(self, counts, reset=False)

    def _top_columns(self, n: int) -> np.ndarray:
        self._require_fitted()
        require_whole("n", n, optional=False)
        return quality.top_columns(self.components_, n)

    def _fold_in(self, corpus: Corpus, hide_half: bool = False) -> Iterator[folding.Folded]:
        seen, threads = self.word_counts_ > 0, inputs.threads_of(self.n_jobs)
        topics = folding.fixed_topics(self.components_, seen, self.doc_topic_prior_, self.seed_)
        return folding.fold_in(corpus, topics, threads, self.progress, hide_half)

    def _completion(self, counts: Any) -> tuple[float, int]:
        corpus = self._matching(counts)
        if not corpus.tokens:
            raise DataError("The corpus is empty: every count is zero, so there is none to score.")
        return folding.completion(self._fold_in(corpus, hide_half=True), self.components_)
