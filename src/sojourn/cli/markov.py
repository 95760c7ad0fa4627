"""Forecast a Markov chain, given as a matrix or as a log of events."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.cli.output import GOOD
from sojourn.support.errors import FileError
from sojourn.support.files import replacing, require_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")


def step_counts(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a CSV file: a matrix, a list of moves, or a log")
    ask = parser.add_argument_group("questions").add_argument
    ask("--start", "--from", metavar="STATE", help="the state now (default: a log's last, or each)")
    ask(
        "-n",
        "--steps",
        type=step_counts,
        action="extend",
        default=[],
        metavar="N[,N...]",
        help="give the law after so many steps",
    )
    ask(
        "--target",
        action="append",
        default=[],
        metavar="STATE",
        help="give the chance of reaching a state, and the expected steps; may be repeated",
    )
    ask("--simulate", type=int, metavar="N", help="draw a path of so many steps")
    ask("--seed", type=int, metavar="N", help="the same seed gives the same path")
    ask("--plot", type=Path, metavar="FILE", help="draw the graph; with --start, the convergence")
    say = parser.add_argument_group("reading the file").add_argument
    say("--state", metavar="COLUMN", help="a log's column of states")
    say("--by", metavar="COLUMN", help="the column that tells a log's sequences apart, or none")
    say("--time", metavar="COLUMN", help="the column that orders a log, or none")
    say("--counts", action="store_true", help="the matrix holds counts of observed moves")
    say("--transpose", action="store_true", help="a column holds the moves out of a state")
    say("--prior", type=float, default=0, metavar="N", help="add this to the count of every move")
    say(
        "--absorbing",
        action="append",
        default=[],
        metavar="STATE",
        help="a state that is never left; may be repeated",
    )
    parser.add_argument("--all", action="store_true", help="print every row of a long table")


def run(options: argparse.Namespace) -> int:
    from sojourn.markov import report
    from sojourn.markov.files import read_chain
    from sojourn.markov.files.reading import Choices, label

    if options.plot is not None:
        require_writable(options.plot)
        if options.plot.suffix.lower() not in PICTURES:
            raise FileError(f"Cannot draw into {options.plot}: name a .png, .svg or .pdf file.")
    columns = options.state, options.by, options.time
    absorbing = [label(state) for state in options.absorbing]
    choices = Choices(*columns, options.counts, options.transpose, options.prior, absorbing)
    reading = read_chain(options.file, choices)
    chain, start = reading.chain, None if options.start is None else label(options.start)
    steps, target = list(dict.fromkeys(options.steps)), [label(state) for state in options.target]
    found = report.answers(reading, start, steps, target)
    if options.simulate is not None:
        origin = reading.latest if start is None else start
        found["path"] = chain.simulate(options.simulate, origin, options.seed).tolist()
    if options.plot is not None:
        last = max(steps, default=0) or None
        _save(chain.plot() if start is None else chain.plot_convergence(start, last), options.plot)
    print(json.dumps(found, indent=2) if options.json else report.text(found, options.all))
    return GOOD


def _save(figure: "Figure", path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())
