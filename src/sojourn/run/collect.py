"""Gathering the rows of a run into a `Fit`, under the model's names."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sojourn.kernels.base import COMMON_STATS, Move
from sojourn.kernels.tempering import Ladder
from sojourn.model.layout import Block
from sojourn.model.target import Target
from sojourn.results.evidence import from_ladder
from sojourn.results.fit import Fit
from sojourn.results.record import Provenance
from sojourn.run.engine import Engine
from sojourn.run.notes import notes
from sojourn.run.state import Run
from sojourn.run.suspicions import missed_mode, nan_is_near, walled_in
from sojourn.support.errors import ModelError
from sojourn.support.text import assignments, listing
from sojourn.warmup.base import named_stats
from sojourn.warmup.compose import Plan
from sojourn.warmup.modes.symmetry import Symmetry


class Record(NamedTuple):
    seed: int
    target_ess: float
    cut_by: str | None


class _Column(NamedTuple):
    group: str
    name: str
    shape: tuple[int, ...]
    dtype: Any
    dims: tuple[str, ...]


def check_names(target: Target) -> None:
    """Refuse names that could not be exported, before the work rather than after it."""
    columns = list(_columns(target))
    dims = {"chain", "draw", *(dim for column in columns for dim in column.dims)}
    for column in columns:
        if column.name in dims or "/" in column.name or not column.name:
            raise ModelError(
                f"{column.name!r} cannot name a result: it must differ from chain, draw and the "
                "names of dimensions, and have no slash. Rename it."
            )
    if reserved := {"chain", "draw"} & {d for block in target.layout.blocks for d in block.dims}:
        raise ModelError(f"{listing(sorted(reserved))} cannot name a dimension. Rename it.")


def collect(engine: Engine, run: Run | None, plan: Plan, record: Record) -> Fit:
    target = engine.target
    if run is None or run.warming:
        rows = np.empty((plan.chains, 0, engine.width))
        stats = named_stats(Move(), np.empty((plan.chains, 0, len(COMMON_STATS))))
    else:
        rows, stats = run.values[:, : run.complete], run.named_stats()
    stats.setdefault("diverging", np.zeros(rows.shape[:2], bool))
    groups: dict[str, dict[str, np.ndarray]] = {"posterior": {}, "log_likelihood": {}}
    dims: dict[str, dict[str, tuple[str, ...]]] = {"posterior": {}, "log_likelihood": {}}
    for column, values in _split(target, rows):
        groups[column.group][column.name], dims[column.group][column.name] = values, column.dims
    coords = {**target.coords, **{f"{name}_bis": labels for name, labels in target.coords.items()}}
    provenance = _provenance(engine, run, plan, record, bool(stats["met_nan"].any()))
    return Fit(groups["posterior"], stats, groups["log_likelihood"], dims, coords, provenance)


def _provenance(
    engine: Engine, run: Run | None, plan: Plan, record: Record, nan: bool
) -> Provenance:
    target, roles = engine.target, defaultdict(list)
    for block in target.layout.blocks:
        partly = block.space.event or (block.space.discrete and block.size > 1)
        sure = block.name in plan.trusted and not (run and walled_in(run, engine, block))
        roles["sure" if sure else "partly" if partly else "free"].append(block.name)
    roles["sure"] += [target.summed.name] if target.summed else []
    provenance = Provenance(*record, roles["free"], roles["partly"], discrete=roles["sure"])
    curved = {b.name: s.family for b, s in target.layout.frames if s.family != "simplex"}
    provenance = provenance._replace(curved=curved)
    if run is None:
        return provenance
    evidence = None
    move, symmetry = run.stage.move, run.findings.symmetry
    if isinstance(move, Ladder) and move.reference.normalised and not run.warming:
        evidence = from_ladder(move.powers, run.stats[:, : run.complete, : move.kept])
    return provenance._replace(
        evaluations=run.evaluations if target.host is None else target.host.evaluations,
        warmup=run.warmup.schedule.used,
        sampler=run.warmup.describe(),
        runaway=target.layout.names(run.warmup.tuner.runaway),
        nan_at=_nan_at(engine, run) if nan else None,
        notes=list(notes(run, engine)),
        summed=target.summed is not None,
        nan_is_near=nan and run.complete > 1 and nan_is_near(run, engine),
        walkers=run.warmup.tuner.walkers,
        missed_mode=missed_mode(run, engine),
        log_evidence=evidence,
        mirrored=symmetry.names(target.layout),
        reordered=Symmetry(orders=symmetry.orders).names(target.layout),
    )


def _columns(target: Target) -> Iterator[_Column]:
    """What each row holds, in the order in which `run.programs.report_program` writes it."""
    yield from map(_parameter, target.layout.blocks)
    for role, extra in target.extras.items():
        if role == "labels" and target.summed:
            yield _parameter(target.summed)
            continue
        results = extra.trace.results
        group = "posterior" if role == "derived" else role
        for name, leaf in (
            sorted(results.items()) if isinstance(results, dict) else [("y", results)]
        ):
            dtype = float if leaf.dtype.kind == "f" else leaf.dtype
            yield _Column(group, name, leaf.shape, dtype, _dims(name, [None] * len(leaf.shape)))


def _parameter(block: Block) -> _Column:
    return _Column(
        "posterior", block.name, block.shape, block.space.dtype, _dims(block.name, block.dims)
    )


def _dims(name: str, declared: Any) -> tuple[str, ...]:
    """An axis without a name gets ArviZ's usual one, and a repeated name gets a suffix."""
    seen: Counter[str] = Counter()
    dims = []
    for axis, dim in enumerate(declared):
        dims.append(f"{name}_dim_{axis}" if dim is None else dim + "_bis" * seen[dim])
        seen[dim] += 1
    return tuple(dims)


def _split(target: Target, rows: np.ndarray) -> Iterator[tuple[_Column, np.ndarray]]:
    start = 0
    for column in _columns(target):
        stop = start + math.prod(column.shape)
        values = rows[..., start:stop].reshape(rows.shape[:-1] + column.shape)
        with np.errstate(invalid="ignore"):
            typed = values.astype(column.dtype, copy=False)
        # A black box may return an integer at one point and a fraction at the next.
        yield column, typed if target.host is None or np.array_equal(typed, values) else values
        start = stop


def _nan_at(engine: Engine, run: Run) -> str:
    position = next(chain.nan_at for chain in run.chains if not np.isnan(chain.nan_at).all())
    return assignments(engine.target.layout.split(engine.parameters(position[None])[0]))
