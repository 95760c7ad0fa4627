"""How much work to do for each draw: how long HMC follows the flow, and how many transitions."""

from typing import NamedTuple

import numpy as np

from sojourn.warmup.learner import Lesson
from sojourn.warmup.metric import frequency

NORMAL, FAR_FROM_NORMAL = 1.15, 1.6
"""The stiffness up to which a density is treated as normal, and from which as not normal at all."""
IRREGULAR = 0.8
"""The correlation between transitions to expect on a density that needed NUTS."""
MOST_REPEATS = 4
USUAL_DRAWS = 1000


class Style(NamedTuple):
    duration: float
    """In a lesson's units of time; below, in units of the slowest coordinate's sd."""
    spread: float
    acceptance: float
    """To tune the step to. Few long steps need more, or a chain would stick in the tails."""
    correlation: float
    """What can be expected between successive transitions."""


NEAR, FAR = Style(1.55, 0.15, 0.94, 0.25), Style(3.0, 0.5, 0.87, 0.5)


def choose_style(lesson: Lesson, hierarchical: bool) -> Style:
    """A quarter period of the slowest coordinate gives independent draws of a normal density.

    The further any coordinate is from normal, the longer and the more varied the best durations
    are. A hub tends to have a long tail that a short warm-up has not yet seen.
    """
    metric, sample = lesson.metric, lesson.sample
    accelerations = metric.unwhiten(lesson.whitened.gradients)
    restoring = -np.einsum("ij,ij->j", sample.positions, accelerations) / len(accelerations)
    periods = np.sqrt(sample.variances()[0] / np.maximum(restoring, 0.7 * metric.variances()))
    slowest = max(periods.max(), 1 / (frequency(lesson.whitened) or 1))
    stiffness = lesson.stiffness().max()
    far = 1.0 if hierarchical else np.interp(stiffness, (NORMAL, FAR_FROM_NORMAL), (0, 1))
    style = Style(*(float(a + far * (b - a)) for a, b in zip(NEAR, FAR, strict=True)))
    return style._replace(duration=style.duration * float(slowest)) if slowest < np.inf else FAR


def best_repeats(correlation: float, spent: float, each: float) -> int:
    """The most ESS for all the operations, given those `spent` and those of `each` transition.

    Where a transition costs little beside the start and the warm-up, several for each draw give
    more nearly independent draws for about the same wait.
    """
    repeats = np.arange(1, MOST_REPEATS + 1)
    left = correlation**repeats
    return int(repeats[np.argmax((1 - left) / (1 + left) / (spent + USUAL_DRAWS * each * repeats))])


def renewal(positions: np.ndarray, levels: np.ndarray) -> float:
    """One less the correlation between successive draws, of the slower coordinates or the level."""
    draws = np.concatenate([positions, levels[..., None]], axis=-1)
    shares = (np.diff(draws, axis=1) ** 2).mean(axis=(0, 1)) / (2 * draws.var(axis=(0, 1)))
    varying = shares[:-1][np.isfinite(shares[:-1])]
    if not len(varying):
        return 0.0
    # The least of many estimates would be mostly chance. A flat density's level is rounding alone.
    return float(min(np.quantile(varying, 0.1), shares[-1] if np.ptp(levels) > 1e-6 else 1, 1))


def paced(steps: int, renewed: float, most: int) -> int:
    """The proposals a draw that leave a correlation of about 1 / e, given what `steps` did."""
    rate = -np.log1p(-np.clip(renewed, 0.3, 0.9))
    return int(np.clip(np.ceil(steps / rate - 0.2), 1, most))
