"""Find the topics in a collection of documents."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sojourn.cli.output import GOOD, INTERRUPTED
from sojourn.support.errors import DataError, FileError, Interrupted, OptionError
from sojourn.support.files import require_writable
from sojourn.support.options import require_positive, require_whole

if TYPE_CHECKING:
    from sojourn.topics import LDA

# Each option's name in the estimator, its type and its help.
MODEL_OPTIONS = {
    "topics": ("n_components", int, "number of topics (default 10)"),
    "sweeps": ("max_iter", int, "sweeps over the tokens (default 500; none with --model)"),
    "alpha": ("doc_topic_prior", float, "prior on a document's topics (default: learned)"),
    "beta": ("topic_word_prior", float, "prior on a topic's words (default: learned)"),
    "seed": ("random_state", int, "the same seed and --threads give the same result"),
    "threads": ("n_jobs", int, "default: one a core; with 1 the sampler is exact"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus",
        type=Path,
        help="a text file of one document a line, a folder of text files, a CSV file, or counts in "
        "UCI bag-of-words or LDA-C format; files may be gzipped",
    )
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    whole: dict[str, Any] = {"type": int, "metavar": "N"}

    add = parser.add_argument_group("model").add_argument
    for name, (_, kind, text) in MODEL_OPTIONS.items():
        add(*["-k"] * (name == "topics"), f"--{name}", type=kind, metavar="N", help=text)
    add("--holdout", type=float, metavar="SHARE", help="keep this share out, for the perplexity")
    add("--model", **file, help="apply a saved model, or with --sweeps train it further")

    add = parser.add_argument_group("reading").add_argument
    add("--format", choices=["lines", "csv", "uci", "ldac"], help="default: told from the file")
    add("--column", metavar="NAME", help="the CSV column that holds the text")
    add("--id-column", metavar="NAME", help="the CSV column that names the documents")
    add("--vocabulary", **file, help="for UCI and LDA-C: the words, one a line")
    languages = ["en", "fr", "de", "es", "zh", "none"]
    add("--language", choices=languages, help="of the stop words (default: told from the text)")
    add("--stop-words", **file, action="append", default=[], help="more words to leave out")
    add("--min-documents", **whole, help="leave out words in fewer (default 2; 1 if under 50)")
    add("--min-length", **whole, default=2, help="leave out shorter words (default 2)")

    add = parser.add_argument_group("results").add_argument
    add("--top", **whole, default=10, help="words to show for a topic (default 10)")
    add("-o", "--output", **file, help="write each document's topic shares (CSV)")
    add("--report", **file, help="write a report (HTML)")
    add("--save", **file, help="save the model")


def run(options: argparse.Namespace) -> int:
    _require_options(options)
    from sojourn.topics.inputs import require_room_for_shares
    from sojourn.topics.text import loading, report, summary

    def note(text: str) -> None:
        print(summary.printable(text), file=sys.stderr)

    _require_outputs(options)
    model = _model(options)
    reading = loading.Reading(*(getattr(options, name) for name in loading.Reading._fields))
    documents = loading.load(options.corpus, reading, getattr(model, "vocabulary_", None), note)
    require_room_for_shares(len(documents.names), model.n_components)
    training, held_out = _split(documents.counts, options.holdout)
    status = GOOD
    if options.model is None or options.sweeps is not None:
        try:
            model.fit(training, vocabulary=documents.vocabulary)
        except Interrupted:
            note("Interrupted. Writing the results so far; Ctrl-C again stops at once.")
            status = INTERRUPTED
    if options.save is not None:
        model.save(options.save)

    shares = model.transform(documents.counts)
    perplexity = None if held_out is None else model.perplexity(held_out)
    found = summary.summarise(model, documents, shares, options.top, perplexity)
    if options.output is not None:
        summary.write_shares(options.output, documents, shares)
    if options.report is not None:
        report.write_report(options.report, found, options.corpus.absolute().name)
    print(json.dumps(found, indent=2) if options.json else summary.as_text(found))
    return status


def _require_options(options: argparse.Namespace) -> None:
    for name in "topics", "sweeps", "threads", "top":
        require_whole(f"--{name}", getattr(options, name))
    require_whole("--seed", options.seed, least=0)
    for name in "alpha", "beta":
        require_positive(f"--{name}", getattr(options, name))
    if options.holdout is not None and not 0 < options.holdout < 1:
        raise OptionError(f"--holdout is a share between 0 and 1; got {options.holdout:g}.")
    if options.model is not None:
        settled = ["topics", "language", "stop_words", "min_documents"]
        for name in settled + ["alpha", "beta"] * (options.sweeps is None):
            if getattr(options, name):
                raise OptionError(f"--{name.replace('_', '-')} is settled by the saved --model.")


def _require_outputs(options: argparse.Namespace) -> None:
    from sojourn.topics.text.bags import vocabulary_beside
    from sojourn.topics.text.files import files_in

    corpus = options.corpus
    read = files_in(corpus)[0] if corpus.is_dir() else [corpus, vocabulary_beside(corpus)]
    taken = {path.resolve() for path in (*read, options.vocabulary, *options.stop_words) if path}
    # A model may be saved over the one that it continues, but nothing else may replace that.
    for path, writes in (
        (options.save, True),
        (options.model, False),
        (options.output, True),
        (options.report, True),
    ):
        if path is not None:
            if writes:
                require_writable(path)
                if path.resolve() in taken:
                    raise FileError(f"{path} is also an input or another output. Name a new file.")
            taken.add(path.resolve())


def _model(options: argparse.Namespace) -> "LDA":
    from sojourn.topics import LDA

    model = LDA() if options.model is None else LDA.load(options.model)
    if options.model is not None and model.vocabulary_ is None:
        raise DataError(f"{options.model} does not name its words. Give `fit` a vocabulary.")
    given = {own: getattr(options, name) for name, (own, *_) in MODEL_OPTIONS.items()}
    model.set_params(n_jobs=-1, warm_start=True, progress=None)
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    if hasattr(model, "feature_names_in_"):
        del model.feature_names_in_  # the columns are matched by word already
    return model


def _split(counts: Any, share: float | None) -> tuple[Any, Any]:
    """The same documents are held out whatever the seed, so that runs can be compared."""
    import numpy as np

    if share is None:
        return counts, None
    order = np.random.default_rng(0).permutation(np.flatnonzero(counts.sum(axis=1)))
    if not 0 < (size := round(share * len(order))) < len(order):
        raise OptionError(
            f"--holdout {share:g} of {len(order):,} documents leaves none on one of the two sides."
        )
    return counts[np.sort(order[size:])], counts[np.sort(order[:size])]
