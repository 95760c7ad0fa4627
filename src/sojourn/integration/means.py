"""`expectation`: an integral over the quantiles of a distribution."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.integration.axes import Axes
from sojourn.integration.driver import solve
from sojourn.integration.integrand import Integrand
from sojourn.integration.laws import law_of, taking_draws
from sojourn.integration.options import Options
from sojourn.support.errors import OptionError
from sojourn.support.estimate import Estimate


def expectation(
    h: Callable[[np.ndarray], Any],
    distribution: Any,
    *,
    rtol: float = 1e-3,
    atol: float = 0,
    method: str = "auto",
    samples: int | None = None,
    max_seconds: float | None = None,
    seed: Any = None,
    max_samples: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    """The mean of `h` under a SciPy distribution, or a list of independent ones.

    `h` takes draws along the first axis: (n,) for a scalar law, else (n, d). The options are those
    of `integrate`. A law with no quantile function, other than the multivariate normal, is sampled
    by the plain method.
    """
    options = Options(rtol, atol, method, samples, max_samples, max_seconds, seed, progress)
    law = law_of(distribution, "The distribution")
    h, size = taking_draws(h, law, "h"), math.prod(law.shape)
    cube = Axes(np.zeros(size), np.ones(size))
    if law.coordinates and method != "plain":
        return solve(Integrand(h, cube, "h", law.from_uniforms), options)
    if method not in ("auto", "plain"):
        raise OptionError(f'method={method!r} needs quantiles, which this law lacks. Use "plain".')
    integrand = Integrand(h, cube, "h", lambda rows: rows.reshape(-1, *law.shape))
    options = replace(options, method="plain")
    return solve(integrand, options, lambda count, rng: law.draw(count, rng).reshape(count, -1).T)
