"""The weight of a sample's upper tail, as the shape k of a generalised Pareto law.

Moments of order 1 / k and above do not exist: over 1/2 there is no variance, and over 1 no mean.
The fit is that of Zhang and Stephens (2009), with the tail length and the weak prior of
Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

# Past this k, no practical number of draws gives a reliable mean.
K_LIMIT = 0.7
LEAST_TAIL = 5
# The prior counts as this many draws from a tail with k = 1/2.
PRIOR_DRAWS = 10
# Values that agree to this many digits differ by rounding, which has no tail.
ROUNDING = 1e-12


def k_limit(draws: int) -> float:
    """The greatest k at which a mean of this many draws can be trusted."""
    return min(1 - 1 / math.log10(max(draws, 10)), K_LIMIT)


def tail_length(draws: int, efficiency: float = 1.0) -> int:
    """How many of the greatest draws count as the tail. `efficiency` is ESS per draw."""
    return int(min(draws / 5, 3 * math.sqrt(draws / efficiency)))


def pareto_k(values: ArrayLike, efficiency: float = 1.0) -> float:
    """k for the upper tail of finite values, such as weights (not their logs).

    NaN if there are too few to tell, and -inf if the tail is flat, as that of a constant is.
    """
    flat = np.asarray(values, float).ravel()
    if (length := tail_length(flat.size, efficiency)) < LEAST_TAIL:
        return math.nan
    return tail_shape(np.partition(flat, -length - 1)[-length - 1 :])


def tail_shape(greatest: np.ndarray) -> float:
    """k from the greatest values of a sample, the least of which is the threshold."""
    ordered = np.sort(greatest)
    excess = ordered[1:] - ordered[0]
    # Ties with the threshold are an atom below the tail, such as the zeros of a rare event.
    excess = excess[excess > ROUNDING * abs(ordered[0])]
    if (size := excess.size) < LEAST_TAIL or excess[-1] - excess[0] <= ROUNDING * excess[-1]:
        return -math.inf
    quartile = excess[int(size / 4 + 0.5) - 1]
    if excess[-1] * 1e-300 > quartile:
        return math.inf
    excess = excess / quartile
    points = 30 + math.isqrt(size)
    rates = 1 / excess[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / 3
    rates = rates[rates != 0]
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    log_likelihood = size * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(log_likelihood - log_likelihood.max())
    shape = np.log1p(-(weights @ rates / weights.sum()) * excess).mean()
    return float((size * shape + PRIOR_DRAWS / 2) / (size + PRIOR_DRAWS))
