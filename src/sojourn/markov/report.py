"""The answers of `sojourn markov`, as plain data and as text."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sojourn.markov.chain import MarkovChain
from sojourn.markov.files.reading import Reading
from sojourn.support.errors import LimitError
from sojourn.support.text import count, listing

# Up to this many states, the mixing time and the gap add under a second, and are given unasked.
MOST_SUMMARISED = 300
MOST_ROWS, MOST_COLUMNS = 30, 8

Answers = dict[str, Any]


def answers(reading: Reading, start: str | None, steps: list[int], target: list[str]) -> Answers:
    chain = reading.chain
    start = reading.latest if start is None and steps else start
    recurrent, small = chain.recurrent_classes, len(chain.states) <= MOST_SUMMARISED
    found: Answers = {
        "read_as": reading.layout,
        "notes": reading.notes,
        "states": chain.states,
        "classes": chain.classes,
        "recurrent_classes": recurrent,
        "period": chain.period,
        "reversible": chain.is_reversible,
        "start": start,
    }
    if steps:
        if start is None and not small:
            raise LimitError(f"With over {MOST_SUMMARISED} states, --steps needs a --start.")
        found["distributions"] = [
            {"start": origin, "steps": step, "distribution": law.to_dict()}
            for origin in (chain.states if start is None else [start])
            for step, law in chain.distribution(origin, steps).iterrows()
        ]
    unique = len(recurrent) == 1 or start is not None
    found["stationary"] = chain.stationary(start).to_dict() if unique else None
    found["stationary_laws"] = _laws(chain)
    if chain.transient_states:
        found["absorption_times"] = _finite(chain.absorption_times())
    if chain.transient_states and 1 < len(recurrent) <= MOST_SUMMARISED:
        found["absorption"] = chain.absorption().to_dict()
    if target:
        found["target"] = target
        found["hitting_probabilities"] = chain.hitting_probabilities(target).to_dict()
        found["hitting_times"] = _finite(chain.hitting_times(target))
    if small:
        found |= _finite({"mixing_time": chain.mixing_time()})
        with suppress(LimitError):
            found["spectral_gap"] = chain.spectral_gap()
    if reading.estimated:
        found["transitions"] = chain.intervals().reset_index().to_dict("records")
    return found


def _laws(chain: MarkovChain) -> list[dict[str, float]]:
    """Each on the states of its own class."""
    weights = chain.stationary_laws(as_sparse=True).sum(axis=0).tolist()
    by_state = dict(zip(chain.states, weights, strict=True))
    return [{state: by_state[state] for state in states} for states in chain.recurrent_classes]


def _finite(values: Any) -> dict[str, float | None]:
    """JSON has no infinity."""
    return {key: None if value == math.inf else value for key, value in values.items()}


def text(found: Answers, every_row: bool) -> str:
    parts = [f"{count(len(found['states']), 'state')}, from {found['read_as']}."]
    if moves := found.get("transitions"):
        names = ["from", "to", "count", "probability", "low (95%)", "high (95%)"]
        seen = [list(move.values()) for move in moves if move["count"] or every_row]
        parts.append(_table(names, seen, every_row, labels=2))
    if found["start"] is None and "distributions" in found:
        parts += _from_every_start(found, every_row)
    columns = _columns(found, every_row)
    rows = [[state, *(c.get(state, 0) for c in columns.values())] for state in found["states"]]
    heading = "" if found["start"] is None else f"Starting from {found['start']}:\n"
    parts.append(heading + _table(["state", *columns], rows, every_row))
    parts.append("\n".join([*_summary(found), *(f"Note: {note}" for note in found["notes"])]))
    if "path" in found:
        parts.append("Simulated: " + ", ".join(found["path"]))
    return "\n\n".join(parts)


def _from_every_start(found: Answers, every_row: bool) -> list[str]:
    tables: dict[int, list[list[Any]]] = {}
    for item in found["distributions"]:
        tables.setdefault(item["steps"], []).append([item["start"], *item["distribution"].values()])
    return [
        f"After {count(steps, 'step')}:\n" + _table(["from", *found["states"]], rows, every_row)
        for steps, rows in tables.items()
    ]


def _columns(found: Answers, every_row: bool) -> dict[str, dict[str, Any]]:
    columns = {}
    if found["start"] is not None:
        for item in found.get("distributions", ()):
            columns[f"after {count(item['steps'], 'step')}"] = item["distribution"]
    if found["stationary"] is not None:
        columns["long run"] = found["stationary"]
    else:
        laws = found["stationary_laws"]
        columns["long run within its class"] = {s: p for law in laws for s, p in law.items()}
    for state, chances in list(found.get("absorption", {}).items())[
        : None if every_row else MOST_COLUMNS
    ]:
        columns[f"ends with {state}"] = chances
    if "absorption_times" in found:
        columns["steps to the end"] = found["absorption_times"]
    if "target" in found:
        target = " or ".join(found["target"])
        columns[f"reaches {target}"] = found["hitting_probabilities"]
        columns[f"steps to {target}"] = found["hitting_times"]
    return columns


def _summary(found: Answers) -> list[str]:
    recurrent = found["recurrent_classes"]
    cycle = "aperiodic" if found["period"] == 1 else f"of period {found['period']}"
    kind = f"{cycle} and {'' if found['reversible'] else 'not '}reversible"
    lines = [f"The chain is {'ir' * (len(found['classes']) == 1)}reducible, {kind}."]
    if len(found["classes"]) > 1:
        groups = listing([f"{{{listing(states)}}}" for states in recurrent], MOST_COLUMNS)
        lines.append(f"It ends in {'one of ' * (len(recurrent) > 1)}{groups}.")
    if found["stationary"] is None:
        lines.append("Each of these has its own stationary law; --start gives the long run.")
    if found["period"] > 1:
        lines.append("Its law may cycle for ever; the long run is the average over time.")
    if found.get("mixing_time") is not None:
        gap = (
            f"; the spectral gap is {found['spectral_gap']:.4g}" if "spectral_gap" in found else ""
        )
        lines.append(f"It mixes in {count(found['mixing_time'], 'step')}{gap}.")
    return lines


def _table(names: list[str], rows: Sequence[list[Any]], every_row: bool, labels: int = 1) -> str:
    from rich.cells import cell_len

    shown = rows if every_row else rows[:MOST_ROWS]
    lines = [names, *([_cell(value) for value in row] for row in shown)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(k: int, cell: str) -> str:
        space = " " * (widths[k] - cell_len(cell))
        return cell + space if k < labels else space + cell

    written = ["  ".join(padded(k, cell) for k, cell in enumerate(line)) for line in lines]
    if len(shown) < len(rows):
        written.append(f"... and {len(rows) - len(shown):,} more rows; --all prints them.")
    return "\n".join(written)


def _cell(value: Any) -> str:
    return "inf" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
