"""The options that `integrate` and `expectation` share, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.integration.run import REPLICATES, Tolerance
from sojourn.support.errors import OptionError
from sojourn.support.options import require_positive, require_whole
from sojourn.support.text import suggestion

METHODS = ("auto", "plain", "qmc", "adaptive")
DEFAULT_MOST_SAMPLES = 2**28
# SciPy's Sobol sequence ends at 2^30 points, in each replicate.
MOST_SAMPLES = REPLICATES * 2**30


@dataclass(frozen=True)
class Options:
    rtol: float
    atol: float
    method: str
    samples: int | None
    max_samples: int | None
    max_seconds: float | None
    seed: Any
    progress: bool | None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            hint = suggestion(str(self.method), METHODS)
            raise OptionError(f"There is no method {self.method!r}. {hint}")
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if np.ndim(value) or value != 0:
                require_positive(f"{name}, unless it is 0,", value, optional=False)
        require_whole("samples", self.samples, least=2 if self.method == "plain" else REPLICATES)
        require_whole("max_samples", self.max_samples, least=REPLICATES)
        require_positive("max_seconds", self.max_seconds)
        if not (self.rtol or self.atol or self.samples or self.max_samples or self.max_seconds):
            raise OptionError("rtol and atol are both 0. Set one, or give samples or max_seconds.")

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.rtol, self.atol)

    @property
    def budget(self) -> int:
        usual = MOST_SAMPLES if self.max_seconds else DEFAULT_MOST_SAMPLES
        given = [limit for limit in (self.samples, self.max_samples) if limit]
        return min(*given or [usual], MOST_SAMPLES)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise OptionError(
            f"seed must be a whole number, at least 0, or a NumPy Generator; got {seed!r}."
        ) from None
