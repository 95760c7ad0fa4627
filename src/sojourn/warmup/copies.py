"""Several tuners of one kernel, whose moves run from one stack."""

from collections.abc import Sequence

import jax
import numpy as np

from sojourn.kernels.base import Move, stacked
from sojourn.warmup.base import Tuner
from sojourn.warmup.schedule import Schedule


def staged(tuners: Sequence[Tuner], schedule: Schedule, final: bool) -> tuple[Move, np.ndarray]:
    """The stacked move, and the memories by chain and copy. If one changes kernel, all do."""
    moves, memories = zip(*(tuner.stage(schedule, final) for tuner in tuners), strict=True)
    if len(set(map(jax.tree.structure, moves))) > 1:
        for tuner in tuners:
            tuner.generalise()
        return staged(tuners, schedule, final)
    return stacked(moves), np.stack(memories, axis=1)
