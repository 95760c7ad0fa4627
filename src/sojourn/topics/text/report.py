"""A summary as one HTML page, with no script and nothing to fetch."""

from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from sojourn.support.files import replacing
from sojourn.topics.text.summary import facts, largest_first

OVERVIEW_WORDS = 8
# The page draws the trace no wider than this, so more points would add nothing.
PLOT_WIDTH, PLOT_HEIGHT = 600, 120


def write_report(path: Path, summary: dict[str, Any], title: str) -> None:
    topics = largest_first(summary)
    page = Template((files(__package__) / "report.html").read_text("utf-8")).substitute(
        title=escape(title),
        facts=escape(" ".join(facts(summary))),
        overview="\n".join(_overview_row(topic, topics[0]["share"]) for topic in topics),
        topics="\n".join(map(_section, topics)),
        trace=_trace(np.array(summary["log_likelihood"])),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _text(value: object) -> str:
    """Users' text: never markup, and unable to turn the direction of what is around it."""
    return f"<bdi>{escape(str(value))}</bdi>"


def _bar(value: float, largest: float) -> str:
    return f'<td class="bar"><span style="width:{value / largest:.1%}"></span></td>'


def _overview_row(topic: dict[str, Any], largest: float) -> str:
    number, words = topic["topic"], ", ".join(map(_text, topic["words"][:OVERVIEW_WORDS]))
    return (
        f'<tr><td class="number"><a href="#topic-{number}">{number}</a></td>'
        f'<td class="number">{topic["share"]:.1%}</td>{_bar(topic["share"], largest)}'
        f"<td>{words}</td></tr>"
    )


def _section(topic: dict[str, Any]) -> str:
    chances = topic["probabilities"]
    words = "".join(
        f"<tr><td>{_text(word)}</td>{_bar(chance, chances[0])}"
        f'<td class="number">{chance:.1%}</td></tr>'
        for word, chance in zip(topic["words"], chances, strict=True)
    )
    documents = "".join(
        f"<li><small>Document {_text(item['document'])}, {item['share']:.0%} this topic</small>"
        f'<p dir="auto">{escape(item["text"])}</p></li>'
        for item in topic["typical_documents"]
    )
    return (
        f'<section id="topic-{topic["topic"]}"><h2>Topic {topic["topic"]} '
        f"<small>{topic['share']:.1%} of tokens, coherence {topic['coherence']:.2f}</small></h2>"
        f"<div><h3>Top words</h3><table>{words}</table></div>"
        f"<div><h3>Typical documents</h3><ul>{documents}</ul></div></section>"
    )


def _trace(values: np.ndarray) -> str:
    sweeps = np.unique(np.linspace(0, len(values) - 1, PLOT_WIDTH).round().astype(int))
    low, high = values.min(), values.max()
    across = sweeps / max(len(values) - 1, 1) * PLOT_WIDTH
    down = (high - values[sweeps]) / (high - low or 1) * PLOT_HEIGHT
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
    below = PLOT_HEIGHT + 20
    return (
        f'<svg viewBox="-60 -10 {PLOT_WIDTH + 70} {PLOT_HEIGHT + 40}" role="img" '
        f'aria-label="Log likelihood per token, from {values[0]:.2f} to {values[-1]:.2f}">'
        f'<path d="M0 0V{PLOT_HEIGHT}H{PLOT_WIDTH}"/><polyline points="{points}"/>'
        f'<text x="-8" y="4">{high:.2f}</text><text x="-8" y="{PLOT_HEIGHT + 4}">{low:.2f}</text>'
        f'<text x="4" y="{below}">1</text>'
        f'<text x="{PLOT_WIDTH}" y="{below}">sweep {len(values):,}</text></svg>'
    )
