"""Running a chain: when to learn the priors, what to average, and what Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sojourn.support.progress import Progress
from sojourn.topics.chain import MOST_DENSE, Chain, plan_for
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import Priors

# For the sparse sweep, a word's tokens start in this many random topics: the lists are then short
# from the first, and the likelihood rises sooner. With few topics it would only lead astray.
FIRST_TOPICS = 16
# Priors that are to be learned first stay smooth, for this share of the sweeps or this many. Sharp
# ones would hold the first arrangement, which often has two topics merged and another split.
SMOOTH_SHARE, MOST_SMOOTH_SWEEPS = 0.2, 100
# Smooth is an alpha that sums to this share of a mean document, up to a limit, and this beta.
SMOOTH_ALPHA_SHARE, MOST_SMOOTH_ALPHA, SMOOTH_BETA = 0.25, 2.0, 0.1
# Learning the priors costs about a tenth of a sweep.
LEARN_EVERY = 5
# Neighbouring sweeps are much alike, so about this many are averaged, at least this far apart.
AVERAGED, LEAST_SPACING = 50, 3


class Settings(NamedTuple):
    sweeps: int
    warm: bool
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


def smooth_priors(corpus: Corpus, count: int) -> Priors:
    length = corpus.tokens / np.count_nonzero(corpus.lengths)
    alpha = min(SMOOTH_ALPHA_SHARE * length / count, MOST_SMOOTH_ALPHA)
    return Priors(np.full(count, alpha), SMOOTH_BETA)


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
    """Sweeps on from the topics in `start`, which it overwrites, and averages the later half."""
    sweeps, count = settings.sweeps, len(priors.alpha)
    plan = plan_for(corpus, count, settings.threads)
    sums, averaged = np.zeros((corpus.words, count)), 0
    spacing = max(sweeps // (2 * AVERAGED), LEAST_SPACING)
    smooth_sweeps = 0 if settings.warm else min(SMOOTH_SHARE * sweeps, MOST_SMOOTH_SWEEPS)
    trace: list[float] = []
    with ThreadPoolExecutor(plan.threads) as pool, Progress(settings.progress) as bar:
        bar.show(lambda: ("Sweeps", 0, sweeps))
        chain = Chain(corpus, start, priors, plan)
        while len(trace) < sweeps and not (trace and stop.is_set()):
            key = random.integers(2**64, dtype=np.uint64)
            chain.sweep(key, pool.map if plan.threads > 1 else map)
            done = len(trace) + 1
            due = done >= smooth_sweeps and (settings.earlier_sweeps + done) % LEARN_EVERY == 0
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
    return Trained(sums.T, chain.priors, chain.topics(out=start), trace)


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
