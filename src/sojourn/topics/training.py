"""Running a chain: when to learn the priors, what to average, and what Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sojourn.support.errors import LimitError
from sojourn.support.limits import most_stored_bytes
from sojourn.support.progress import Progress
from sojourn.topics.chain import MOST_DENSE, Chain, plan_for
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import Priors
from sojourn.topics.vectors import padded

# For the sparse sweep, a word's tokens start in this many random topics: the lists are then short
# from the first, and the likelihood rises sooner. With few topics it would only lead astray.
FIRST_TOPICS = 16
# Learning the priors costs a tenth of a sweep or less; early and often gave the best perplexity.
LEARN_EVERY = 5
# Neighbouring sweeps are much alike, so about this many are averaged, at least this far apart.
AVERAGED, LEAST_SPACING = 50, 3
# At the peak: 4 bytes a count, and for words two tables of averages at 8.
BYTES = {"token": 16, "document cell": 4, "word cell": 20}


class Settings(NamedTuple):
    sweeps: int
    earlier_sweeps: int
    learn_alpha: bool
    learn_beta: bool
    threads: int
    progress: bool | None


class Trained(NamedTuple):
    counts: np.ndarray
    """Topics by words, averaged over sweeps."""
    priors: Priors
    topics: np.ndarray
    log_likelihood: list[float]


def require_room(corpus: Corpus, topics: int) -> None:
    row = BYTES["word cell"] * corpus.words
    if not plan_for(corpus, topics, 1).by_word:
        row += BYTES["document cell"] * corpus.documents
    needed = BYTES["token"] * corpus.tokens + padded(topics) * row
    if needed > (limit := most_stored_bytes()):
        raise LimitError(
            f"{topics:,} topics on {corpus.documents:,} documents, {corpus.words:,} words and "
            f"{corpus.tokens:,} tokens would take {needed / 1e9:,.1f} GB, and the limit is "
            f"{limit / 1e9:,.1f} GB (half of this machine's memory). Use fewer topics, drop rare "
            "words, or use a sample of the documents."
        )


def random_topics(corpus: Corpus, count: int, random: np.random.Generator) -> np.ndarray:
    if count <= MOST_DENSE:
        return random.integers(count, size=corpus.tokens, dtype=np.uint16)
    choices = random.integers(count, size=(corpus.words, FIRST_TOPICS), dtype=np.uint16)
    topics = random.integers(FIRST_TOPICS, size=corpus.tokens, dtype=np.uint16)
    for piece in corpus.pieces():
        topics[piece.tokens] = choices[piece.words, topics[piece.tokens]]
    return topics


def train(
    corpus: Corpus,
    start: np.ndarray,
    priors: Priors,
    settings: Settings,
    random: np.random.Generator,
    stop: threading.Event,
) -> Trained:
    """Sweeps from the topics in `start`, and averages over the later half of the sweeps."""
    sweeps, count = settings.sweeps, len(priors.alpha)
    plan = plan_for(corpus, count, settings.threads)
    sums, averaged = np.zeros((corpus.words, count)), 0
    spacing = max(sweeps // (2 * AVERAGED), LEAST_SPACING)
    trace: list[float] = []
    with ThreadPoolExecutor(plan.threads) as pool, Progress(settings.progress) as bar:
        bar.show(lambda: ("Sweeps", 0, sweeps))
        chain = Chain(corpus, start, priors, plan)
        while len(trace) < sweeps and not (trace and stop.is_set()):
            key = random.integers(2**64, dtype=np.uint64)
            chain.sweep(key, pool.map if plan.threads > 1 else map)
            done = len(trace) + 1
            due = (settings.earlier_sweeps + done) % LEARN_EVERY == 0
            if due and (settings.learn_alpha or settings.learn_beta):
                chain.learn(settings.learn_alpha, settings.learn_beta)
            if 2 * done > sweeps and (sweeps - done) % spacing == 0:
                chain.add_word_counts(sums)
                averaged += 1
            trace.append(chain.log_likelihood() / corpus.tokens)
            bar.show(lambda: ("Sweeps", len(trace), sweeps))
    if not averaged:
        chain.add_word_counts(sums)
    sums /= max(averaged, 1)
    return Trained(chain.by_word(sums).T, chain.priors, chain.topics(), trace)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that it cannot leave the tables half updated."""
    stop, usual = threading.Event(), signal.default_int_handler

    def note(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)

    main = threading.current_thread() is threading.main_thread()
    if ours := main and signal.getsignal(signal.SIGINT) is usual:
        signal.signal(signal.SIGINT, note)
    try:
        yield stop
    finally:
        if ours:
            signal.signal(signal.SIGINT, usual)
