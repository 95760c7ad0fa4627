"""Reruns the figures of docs/topics.md, and prints their tables."""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

import sojourn as sj
from sojourn.topics.chain import MOST_DENSE, Chain, Plan
from sojourn.topics.corpus import Corpus
from sojourn.topics.priors import Priors
from sojourn.topics.text import bags, files
from sojourn.topics.vectors import padded

ROOT = Path(__file__).parents[1]
TEXT = Path(os.environ.get("SOJOURN_DATA", ROOT.parent / "shared" / "data")) / "text"
KEPT = ROOT / "build" / "benchmarks" / "topics_peers.json"
CORPORA = {
    "kos": "docword.kos.txt.gz",
    "ap": "ap.ldac.gz",
    "newsgroups": "docword.newsgroups.txt.gz",
}
ALPHA, BETA = 0.1, 0.01  # tomotopy's defaults
SWEEPS = {20: 100, 100: 100, 1000: 50}

TINY = np.array([[2, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
TINY_PRIORS = Priors(np.array([0.3, 0.6, 1.2]), 0.4)
PLANS = {
    "dense": Plan(sparse=False, by_word=False, threads=1),
    "sparse by document": Plan(sparse=True, by_word=False, threads=1),
    "sparse by word": Plan(sparse=True, by_word=True, threads=1),
}


def row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|" + ("\n" + "|---" * len(cells) + "|") * header)


def load(name: str):
    path = TEXT / "lda" / CORPORA[name]
    read = bags.from_ldac if name == "ap" else bags.from_uci
    return read(path, files.text_of(path), bags.vocabulary_beside(path)).counts


def tokens_of(counts) -> tuple[np.ndarray, np.ndarray]:
    cells = sparse.csr_array(counts).sorted_indices().tocoo()
    return np.repeat(cells.row, cells.data), np.repeat(cells.col, cells.data)


def log_joint(documents, words, topics, vocabulary: int, priors: Priors) -> float:
    """log p(words, topics), straight from the formula and apart from the library's code."""
    alpha, beta = priors

    def cells(rows):
        keys, repeats = np.unique(rows.astype(np.int64) * len(alpha) + topics, return_counts=True)
        return keys % len(alpha), repeats

    def rise(counts, prior):
        return (gammaln(counts + prior) - gammaln(prior)).sum()

    columns, counts = cells(documents)
    above = rise(counts, alpha[columns]) + rise(cells(words)[1], beta)
    below = rise(np.bincount(documents), alpha.sum()) + rise(np.bincount(topics), vocabulary * beta)
    return above - below


def visits(plan: Plan, sweeps: int, priors: Priors = TINY_PRIORS) -> tuple[np.ndarray, np.ndarray]:
    """The chain's states on TINY, as numbers, and the exact probability of each state."""
    count, size = len(priors.alpha), TINY.sum()
    chain = Chain(Corpus(TINY), np.zeros(size, np.uint16), priors, plan)
    outer, inner, topics = chain.tokens
    sides = (inner, outer) if plan.by_word else (outer, inner)
    states = np.array(list(product(range(count), repeat=size)))
    exact = softmax([log_joint(*sides, state, TINY.shape[1], TINY_PRIORS) for state in states])
    seen = np.empty((sweeps, size), np.int64)
    for sweep, key in enumerate(np.random.default_rng(1).integers(2**64, size=sweeps, dtype="u8")):
        chain.sweep(key)
        seen[sweep] = topics
    return seen @ count ** np.arange(size)[::-1], exact


def exact(_) -> None:
    row("sweep", "total variation", "that of as many independent draws", header=True)
    for name, plan in PLANS.items():
        states, law = visits(plan, 10**6)
        ideal = np.random.default_rng(1).multinomial(len(states), law)
        samples = np.bincount(states, minlength=len(law)), ideal
        row(name, *(f"{abs(n / len(states) - law).sum() / 2:.4f}" for n in samples))


def timed(counts, topics: int, sweeps: int, threads: int = 1) -> tuple[float, sj.LDA]:
    model = sj.LDA(topics, ALPHA, BETA, sweeps, threads, random_state=1, progress=False)
    began = time.perf_counter()
    model.fit(counts)
    return time.perf_counter() - began, model


def tomotopy_run(counts, topics: int, sweeps: int, threads: int) -> tuple[float, float]:
    """Seconds for its sweeps alone, and the log likelihood per token of where they end."""
    import tomotopy

    model = tomotopy.LDAModel(k=topics, alpha=ALPHA, eta=BETA, seed=1)
    model.optim_interval = 0
    documents, words = tokens_of(counts)
    for part in np.split(words, np.flatnonzero(np.diff(documents)) + 1):
        model.add_doc(list(map(str, part.tolist())))
    model.train(0, workers=threads)
    began = time.perf_counter()
    model.train(sweeps, workers=threads, callback_interval=sweeps)
    seconds = time.perf_counter() - began
    words = np.concatenate([document.words for document in model.docs])
    drawn = np.concatenate([document.topics for document in model.docs])
    priors = Priors(np.full(topics, ALPHA), BETA)
    return seconds, log_joint(documents, words, drawn, counts.shape[1], priors) / len(words)


def rate(options) -> None:
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    names = "million tokens/s", "tomotopy's", "ratio", "log likelihood", "tomotopy's"
    row("corpus", "topics", "threads", *names, header=True)
    for name in options.corpora:
        counts = load(name)
        for topics, threads in product(options.topics, (1, 2)):
            sweeps, key = SWEEPS[topics], f"{name} {topics} {threads}"
            if key not in kept or not options.again:
                kept[key] = tomotopy_run(counts, topics, sweeps, threads)
                KEPT.parent.mkdir(parents=True, exist_ok=True)
                KEPT.write_text(json.dumps(kept))
            timed(counts[:50], topics, 1)
            seconds, model = timed(counts, topics, sweeps, threads)
            priors = Priors(np.full(topics, ALPHA), BETA)
            ours = log_joint(*tokens_of(counts), model.assignments_, counts.shape[1], priors)
            theirs, their_level = kept[key]
            rates = (f"{counts.sum() * sweeps / s / 1e6:.1f}" for s in (seconds, theirs))
            levels = f"{ours / counts.sum():.3f}", f"{their_level:.3f}"
            row(name, f"{topics:,}", threads, *rates, f"{theirs / seconds:.1f}x", *levels)


def grown(counts, tokens: float):
    """A corpus of any size, whose documents each join random halves of two real ones."""
    random, size = np.random.default_rng(1), round(tokens / counts.sum() * counts.shape[0])
    halves = [counts[random.integers(counts.shape[0], size=size)] for _ in range(2)]
    for half in halves:
        half.data = random.binomial(half.data, 0.5).astype(np.int32)
    return halves[0] + halves[1]


def scale(options) -> None:
    row("million tokens", *(f"ns a token, {k:,} topics" for k in options.topics), header=True)
    real, sweeps = load("newsgroups"), 10
    for topics in options.topics:
        timed(real[:50], topics, 1)
    for millions in options.millions:
        counts = grown(real, millions * 1e6)
        times = (timed(counts, topics, sweeps)[0] for topics in options.topics)
        row(millions, *(f"{seconds / sweeps / counts.sum() * 1e9:.0f}" for seconds in times))


def bytes_a_token(counts, topics: int) -> float:
    """The peak of a whole fit, less the tables of counts and of their averages."""
    timed(counts[:50], topics, 1)
    tracemalloc.start()
    timed(counts, topics, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    documents, words = counts.shape
    width = padded(topics)
    by_word = 4 * width * words
    if topics > MOST_DENSE:  # lists of topics and counts
        by_word = (2 + 4) * padded(np.minimum(counts.sum(axis=0), width) + 1).sum()
    return (peak - 4 * width * documents - by_word - 8 * topics * words) / counts.sum()


def memory(options) -> None:
    row("million tokens", *(f"bytes a token, {k:,} topics" for k in options.topics), header=True)
    real = load("newsgroups")
    for millions in options.millions:
        counts = grown(real, millions * 1e6)
        row(millions, *(f"{bytes_a_token(counts, topics):.1f}" for topics in options.topics))


def quality(options) -> None:
    """Both with their defaults, and judged by the same document completion."""
    from sklearn.decomposition import LatentDirichletAllocation

    row("corpus", "model", "seconds", "held-out perplexity", "coherence", header=True)
    for name in options.corpora:
        counts = load(name)
        held = np.arange(counts.shape[0]) % 10 == 0
        ours = sj.LDA(20, random_state=1, progress=False)
        theirs = LatentDirichletAllocation(20, random_state=1)
        for label, model in ("sojourn", ours), ("scikit-learn", theirs):
            began = time.perf_counter()
            model.fit(counts[~held])
            seconds = time.perf_counter() - began
            ours.components_ = model.components_
            ours.doc_topic_prior_ = np.full(20, model.doc_topic_prior_)
            scores = f"{ours.perplexity(counts[held]):,.0f}", f"{ours.coherence(counts).mean():.2f}"
            row(name, label, f"{seconds:.1f}", *scores)


def loses_a_topic(seed: int, **options) -> bool:
    """Whether a fit to 400 documents from 10 known topics has no match for one of them."""
    random = np.random.default_rng(seed)
    truth = random.dirichlet(np.full(500, 0.05), 10)
    counts = random.multinomial(80, random.dirichlet(np.full(10, 0.1), 400) @ truth)
    found = sj.LDA(random_state=seed, progress=False, **options).fit(counts).components_
    distances = abs(truth[:, None] - found / found.sum(axis=1, keepdims=True)).sum(axis=2) / 2
    return distances.min(axis=1).max() > 0.25  # a match is near 0.07, and a merged topic near 0.5


def modes(_) -> None:
    row("priors", "runs that lose a topic, of 40", header=True)
    true = {"doc_topic_prior": 0.1, "topic_word_prior": 0.05}
    for name, options in ("learned", {}), ("fixed at the true values", true):
        row(name, sum(loses_a_topic(seed, **options) for seed in range(40)))


def launch(_) -> None:
    row("file", "seconds from launch to topics", header=True)
    for name in (
        "raw/bbc_news.txt.gz",
        "raw/chinese_wikipedia.txt.gz",
        f"lda/{CORPORA['newsgroups']}",
    ):
        began = time.perf_counter()
        command = [sys.executable, "-m", "sojourn", "topics", TEXT / name, "-k", "20"]
        subprocess.run(command, check=True, capture_output=True)
        row(Path(name).name, f"{time.perf_counter() - began:.1f}")


FIGURES = {
    figure.__name__: figure for figure in (exact, rate, scale, memory, quality, modes, launch)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.topics", description=__doc__)
    parser.add_argument("figures", nargs="*", choices=list(FIGURES), help="by default, all")
    parser.add_argument("--corpora", nargs="+", choices=list(CORPORA), default=list(CORPORA))
    parser.add_argument("--topics", nargs="+", type=int, choices=list(SWEEPS), default=list(SWEEPS))
    parser.add_argument("--millions", nargs="+", type=int, default=[2, 10, 50])
    parser.add_argument("--again", action="store_true", help="keep tomotopy's last results")
    options = parser.parse_args()
    if not TEXT.is_dir():
        parser.exit(message=f"Skipped: there is no data at {TEXT}. Set SOJOURN_DATA.\n")
    for figure in options.figures or FIGURES:
        print(f"\n## {figure}\n")
        FIGURES[figure](options)
