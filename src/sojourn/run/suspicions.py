"""What the verdict needs to know, and only the run or the density can tell."""

import numpy as np

from sojourn.model.layout import Block
from sojourn.run.engine import Engine
from sojourn.run.mirrors import comparable
from sojourn.run.state import Run
from sojourn.spaces.discrete import Integer
from sojourn.support.text import assignments
from sojourn.warmup.modes.mode import shares

MATTERS = 0.01
"""A mode that seems to hold this share of the mass must be visited."""

NEAR = 8.0
"""In sds of the draws. A NaN further off is most often an overflow after a wild proposal."""
MOST_NEIGHBOURS = 32


def missed_mode(run: Run, engine: Engine) -> str | None:
    """Where a mode of real mass lies that no draw is nearest to, if there is one."""
    modes, layout = run.findings.modes, engine.target.layout
    if len(modes) < 2 or run.warming or not run.complete:
        return None
    draws = run.values[:, : run.complete, : layout.stored]
    draws = draws[:, :: 1 + draws.size // 2**22]
    examples = [engine.parameters(mode.positions) for mode in modes]
    distances, values = [], [comparable(run, layout, rows) for rows in examples]
    draws = comparable(run, layout, draws)
    least = 1e-6 * np.ptp(np.vstack(values), axis=0) + 0.2 * layout.stored_discrete + 1e-300
    for rows in values:
        spread = np.maximum(rows.std(axis=0), least)
        distances.append((((draws - rows.mean(axis=0)) / spread) ** 2 / 2 + np.log(spread)).sum(-1))
    nearest = run.named_stats().get("mode", np.argmin(distances, axis=0))
    visits = np.bincount(nearest.ravel(), minlength=len(modes))
    for rows, share, seen in zip(examples, shares(modes), visits, strict=True):
        if not seen and share > max(MATTERS, 10 / visits.sum()):
            place = assignments(layout.split(rows[len(rows) // 2]))
            return f"near {place}, with about {share:.0%} of the mass"
    return None


def nan_is_near(run: Run, engine: Engine) -> bool:
    draws = run.values[:, : run.complete, : engine.target.layout.stored]
    places = np.array([chain.nan_at for chain in run.chains if not np.isnan(chain.nan_at).all()])
    with np.errstate(all="ignore"):
        gaps = abs(engine.parameters(places) - draws.mean(axis=(0, 1)))
        reach = NEAR * draws.std(axis=(0, 1)) + NEAR * engine.target.layout.stored_discrete
    return bool((gaps <= reach).all(axis=1).any())


def walled_in(run: Run, engine: Engine, block: Block) -> bool:
    """Whether an integer that has stayed put did so because its neighbours are all impossible.

    That does not make it certain: under a constraint, the moves may not reach the other states.
    """
    if not isinstance(block.space, Integer) or run.warming or not run.complete or engine.halted:
        return False
    values = engine.target.layout.split(run.values[0, : run.complete : 1 + run.complete // 200])
    if np.ptp(values[block.name], axis=0).any():
        return False
    sites = np.arange(block.start, block.span.stop)[:MOST_NEIGHBOURS]
    steps = sites[:, None] == np.arange(engine.size)
    neighbours = run.chains[0].position + np.vstack([steps, -1.0 * steps])
    low, high = engine.target.layout.integer_ends
    inside = ((np.round(neighbours) >= low) & (np.round(neighbours) <= high)).all(axis=1)
    return bool(inside.any()) and not np.isfinite(engine.probe.levels(neighbours[inside])).any()
