"""What a run has to say beyond its draws: what it learned, and how it dealt with modes."""

from collections.abc import Iterator, Sequence

import numpy as np

from sojourn.geometry.families import Family
from sojourn.kernels.hamiltonian import FAILURES
from sojourn.model.layout import Layout
from sojourn.run.engine import Engine
from sojourn.run.state import Run
from sojourn.support.text import count, listing
from sojourn.warmup.modes.jumping import JumpTuner
from sojourn.warmup.modes.ladder import LadderTuner


def notes(run: Run, engine: Engine) -> Iterator[str]:
    target, tuner, modes = engine.target, run.warmup.tuner, run.findings.modes
    if learned := [
        text for own, families in tuner.families for text in _learned(families, own, target.layout)
    ]:
        yield f"Warm-up learned that {'; '.join(learned)}."
    if moved := min(len(run.warmup.moved) + run.findings.moved, len(run.chains)):
        yield (
            f"{count(moved, 'chain')} ended up at a minor mode of negligible mass in warm-up, and "
            "went on from a position in a major one."
        )
    if len(modes) > 1 and isinstance(tuner, JumpTuner | LadderTuner):
        number = len(modes) if run.findings.complete else f"at least {len(modes)}"
        how = "jump between them exactly" if isinstance(tuner, JumpTuner) else "are tempered"
        yield f"The search found {number} separated modes, so the chains {how}.{_shares(run)}"
    if symmetry := run.findings.symmetry:
        changes = " and ".join(["signs"] * bool(symmetry.flips) + ["order"] * bool(symmetry.orders))
        yield (
            f"The density is blind to the {changes} of columns of "
            f"{listing(symmetry.names(target.layout))}, so each draw got its own at random."
        )
    if not run.warming and (failures := int(np.sum(run.named_stats().get(FAILURES, 0)))):
        yield (
            f"{count(failures, 'step')} could not be projected onto the surface or undone, and "
            "counted as rejections, which leaves the law exact."
        )
    if run.repairs:
        yield (
            f"The run was tuned again {count(len(run.repairs), 'time')}, more cautiously, "
            f"because of {listing(list(dict.fromkeys(run.repairs)))}. Earlier draws were discarded."
        )
    if target.summed is not None:
        yield (
            f"The elements of {target.summed.name} are independent given the rest, so they were "
            "summed out, and drawn exactly for each draw."
        )
    if target.host is None and (obstacle := target.density.trace.obstacle):
        yield f"The run used no gradient, because {obstacle}."
    if target.host is not None and (error := target.host.overlooked) is not None:
        yield (
            f"The model raised {type(error).__name__} at far points that were tried in looking "
            "for starts and modes. They were passed over."
        )


def _shares(run: Run) -> str:
    if run.warming or not run.complete or "mode" not in (stats := run.named_stats()):
        return ""
    seen = (
        np.bincount(stats["mode"].ravel(), minlength=len(run.findings.modes)) / stats["mode"].size
    )
    return f" Their shares of the draws are {listing([f'{share:.1%}' for share in seen], 6)}."


def _learned(families: Sequence[Family], own: np.ndarray, layout: Layout) -> Iterator[str]:
    """A clause for the families of each set of hubs, such as the levels of one series."""

    def names(coordinates: np.ndarray) -> str:
        chosen = np.isin(np.arange(layout.size), own[coordinates])
        return listing(layout.names(chosen, roughly=True))

    by_hubs: dict[bytes, list[Family]] = {}
    for family in reversed(families):
        by_hubs.setdefault(family.hubs().tobytes(), []).append(family)
    for group in by_hubs.values():
        children = np.concatenate([family.children for family in group])
        parents = np.setdiff1d(np.concatenate([family.parents() for family in group]), children)
        centre = f", and its centre follows {names(parents)}" if len(parents) else ""
        yield f"the spread of {names(children)} follows {names(group[0].hubs())}{centre}"
