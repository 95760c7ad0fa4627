"""What a model found in some documents: as data, as text, and as a table of shares."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.support.files import replacing
from sojourn.support.text import count
from sojourn.topics.estimator import LDA
from sojourn.topics.quality import top_columns
from sojourn.topics.text.documents import Documents

TYPICAL, EXCERPT = 3, 280
# Typical documents are sought among this many times as many, as some may be copies or empty.
SPARE = 10
# A settled chain's log likelihood moves by a tenth of this between its last two quarters.
STILL_RISING = 0.005
FORMULA_STARTS = tuple("=+-@\t\r")


def summarise(
    model: LDA, documents: Documents, shares: np.ndarray, top: int, perplexity: float | None
) -> dict[str, Any]:
    lengths = documents.counts.sum(axis=1)
    sizes, coherence = lengths @ shares / lengths.sum(), model.coherence(documents.counts)
    # A word that a topic never held would only fill up its list. An unused topic keeps one.
    tops = [
        columns[: max(1, np.count_nonzero(counts[columns] > model.topic_word_prior_))]
        for counts, columns in zip(
            model.components_, top_columns(model.components_, top), strict=True
        )
    ]
    candidates = top_columns(shares.T, SPARE * TYPICAL)
    topics = [
        {
            "topic": topic,
            "share": float(sizes[topic]),
            "coherence": float(coherence[topic]),
            "words": [documents.vocabulary[column] for column in tops[topic]],
            "probabilities": (counts[tops[topic]] / counts.sum()).tolist(),
            "typical_documents": list(
                _typical(documents, shares[:, topic], [r for r in candidates[topic] if lengths[r]])
            ),
        }
        for topic, counts in enumerate(model.components_)
    ]
    return {
        "documents": len(lengths),
        "words": len(documents.vocabulary),
        "tokens": int(lengths.sum()),
        "sweeps": model.n_iter_,
        "alpha": model.doc_topic_prior_.tolist(),
        "beta": model.topic_word_prior_,
        "log_likelihood": model.log_likelihood_.tolist(),
        "held_out_perplexity": perplexity,
        "topics": topics,
    }


def _typical(documents: Documents, shares: np.ndarray, rows: list[int]) -> Iterator[dict[str, Any]]:
    seen: set[str] = set()
    for row in rows:
        if len(seen) < TYPICAL and (excerpt := _excerpt(documents, row)) not in seen:
            seen.add(excerpt)
            yield {"document": documents.names[row], "share": float(shares[row]), "text": excerpt}


def _excerpt(documents: Documents, row: int) -> str:
    """The start of the text, or else the document's commonest words."""
    if documents.texts is None:
        cells = slice(*documents.counts.indptr[row : row + 2])
        order = np.argsort(-documents.counts.data[cells], kind="stable")[:EXCERPT]
        text = ", ".join(documents.vocabulary[c] for c in documents.counts.indices[cells][order])
    else:
        text = " ".join(documents.texts[row].split(maxsplit=EXCERPT)[:EXCERPT])
    return text if len(text) <= EXCERPT else text[:EXCERPT].rstrip() + "…"


def largest_first(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted(summary["topics"], key=lambda topic: -topic["share"])


def facts(summary: dict[str, Any]) -> list[str]:
    sizes = ", ".join(count(summary[f"{noun}s"], noun) for noun in ("document", "word", "token"))
    trace = np.array(summary["log_likelihood"])
    lines = [
        f"{count(len(summary['topics']), 'topic')}; {sizes}.",
        f"After {count(len(trace), 'sweep')}, the log likelihood is {trace[-1]:.3f} per token; "
        f"alpha sums to {sum(summary['alpha']):.3g}, and beta is {summary['beta']:.3g}.",
    ]
    if (perplexity := summary["held_out_perplexity"]) is not None:
        lines.append(f"Held-out perplexity is {perplexity:,.1f}.")
    if len(trace) < 4 or _is_rising(*np.array_split(trace, 4)[2:]):
        lines.append("The log likelihood has not settled: more sweeps may give better topics.")
    return lines


def _is_rising(earlier: np.ndarray, later: np.ndarray) -> bool:
    """By more than matters, and by more than the noise of a small corpus."""
    rise = later.mean() - earlier.mean()
    return bool(rise > max(STILL_RISING * abs(later.mean()), 2 * later.std()))


def as_text(summary: dict[str, Any]) -> str:
    rows = [
        f"{topic['topic']:>5}  {topic['share']:>6.1%}  {topic['coherence']:>9.2f}  "
        + printable(" ".join(topic["words"]))
        for topic in largest_first(summary)
    ]
    return "\n".join(["topic   share  coherence  top words", *rows, "", *facts(summary)])


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def write_shares(path: Path, documents: Documents, shares: np.ndarray) -> None:
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerow(["document", *(f"topic_{k}" for k in range(shares.shape[1]))])
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for name, row in zip(documents.names, shares, strict=True):
            writer.writerow([_inert(name), *row.round(8).tolist()])


def _inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even in quotes."""
    risky = isinstance(cell, str) and cell.lstrip(" \n").startswith(FORMULA_STARTS)
    return f"'{cell}" if risky else cell
