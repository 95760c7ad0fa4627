"""Deciding whether a model's labels can be summed out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.model.indices import check_indices
from sojourn.model.target import Target
from sojourn.run.engine import Engine
from sojourn.run.summing import summable, summed_out
from sojourn.run.workers import Workers

TRIAL_POINTS = 4


class LabelsInteract(Exception):
    """A stored draw has shown that labels which were summed out are not independent."""


def without_labels(target: Target, workers: Workers) -> Target:
    """The target with its labels summed out, if they prove independent at a few points."""
    if (block := summable(target)) is None:
        return target
    reduced, random = summed_out(target, block), np.random.default_rng(0)
    trials = reduced.layout.start(random.uniform(-1, 1, (TRIAL_POINTS, reduced.layout.size)))
    rows = workers.gather([workers.submit(Engine(reduced, workers).report, trials)])[0]
    if interact(reduced, rows):
        return target
    position = target.layout.start(random.uniform(-1, 1, target.layout.size))
    for bound in target.density, *target.extras.values():
        check_indices(bound, target.layout, position)
    return reduced


def interact(target: Target, rows: np.ndarray) -> bool:
    """Whether any of the stored rows says so. The labels follow the other parameters."""
    return target.summed is not None and bool(np.isnan(rows[..., target.layout.stored]).any())


def without_start(init: Any, name: str) -> Any:
    """Labels that are summed out need no start."""
    if isinstance(init, Mapping):
        return {key: value for key, value in init.items() if key != name}
    return [without_start(one, name) for one in init] if isinstance(init, list | tuple) else init
