"""Rank-normalised R-hat, effective sample sizes and Monte Carlo errors, many quantities at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and the tests
hold them to ArviZ's values. Unlike there, a quantity that never varies has no ESS at all.
"""

from functools import lru_cache, partial
from statistics import NormalDist

import numpy as np

COLUMNS = (
    "mean",
    "sd",
    "q5",
    "q50",
    "q95",
    "mcse_mean",
    "mcse_sd",
    "ess_bulk",
    "ess_tail",
    "r_hat",
)
FEWEST_DRAWS = 4
# Quantities are taken in blocks of about this many numbers, which bounds the memory used.
BLOCK_NUMBERS = 2**17
# Good chains decorrelate within this many lags, and summing those beats a Fourier transform.
DIRECT_LAGS = 16
# Tails with P(|x| > t) ~ t^(-1/k) have no variance from k = 1/2 and no mean from k = 1. Both of two
# estimates must pass their mark: Hill's reads high on a spike, the moment one low on long tails.
HEAVY_HILL, HEAVY_MOMENTS, TAIL_SHARE, FEWEST_IN_TAIL = 0.7, 0.3, 0.1, 20


def describe(draws: np.ndarray, walkers: int = 1) -> dict[str, np.ndarray]:
    """The columns of a summary, and `heavy`, for draws of shape (chain, draw, quantity)."""
    chains, length, count = draws.shape
    table = {name: np.full(count, np.nan) for name in COLUMNS} | {"heavy": np.zeros(count, bool)}
    if length == 0:
        return table
    width = max(1, BLOCK_NUMBERS // (chains * length))
    with np.errstate(all="ignore"):
        for start in range(0, count, width):
            block = np.moveaxis(draws[:, :, start : start + width], -1, 0)
            for name, values in _describe(
                np.ascontiguousarray(block, dtype=float), walkers
            ).items():
                table[name][start : start + width] = values
    return table


def _describe(draws: np.ndarray, walkers: int) -> dict[str, np.ndarray]:
    flat = draws.reshape(len(draws), -1)
    ordered = np.sort(flat)
    low, median, high = (_quantile(ordered, share) for share in (0.05, 0.5, 0.95))
    mean = flat.mean(axis=1)
    variance = ((flat - mean[:, None]) ** 2).mean(axis=1)
    sd = np.sqrt(variance * flat.shape[1] / np.float64(flat.shape[1] - 1))
    table = {"mean": mean, "sd": sd, "q5": low, "q50": median, "q95": high}
    if draws.shape[-1] < FEWEST_DRAWS:
        return table

    halves, ess = _split(draws), partial(effective_size_of_walkers, walkers=walkers)
    bulk, _ = _normal_scores(halves)
    folded, distances = _normal_scores(np.abs(halves - median[:, None, None]))
    deviations = halves - mean[:, None, None]
    squares = deviations**2
    heavy = _heavy_tailed(distances)
    tails = (ess((halves <= limit[:, None, None]) * 1.0) for limit in (low, high))
    diagnostics = {
        "mcse_mean": np.where(heavy, np.nan, sd / np.sqrt(ess(deviations))),
        "mcse_sd": np.where(
            heavy,
            np.nan,
            np.sqrt(squares.var(axis=(1, 2)) / ess(squares) / variance / 4),
        ),
        "ess_bulk": ess(bulk),
        "ess_tail": np.fmin(*tails),
        "r_hat": np.fmax(_r_hat(bulk), _r_hat(folded)),
    }
    varies = ordered[:, 0] < ordered[:, -1]  # false if there is a NaN too, as NaN sorts last
    table["heavy"] = heavy
    return table | {name: np.where(varies, value, np.nan) for name, value in diagnostics.items()}


def effective_size(draws: np.ndarray) -> np.ndarray:
    """ESS of the mean by Geyer's initial monotone sequence, for shape (quantity, chain, draw)."""
    _, chains, length = draws.shape
    means = draws.mean(axis=-1)
    centred = draws - means[..., None]
    between = means.var(axis=1, ddof=1) if chains > 1 else np.zeros(len(draws))
    lags = 2 * max((length - 1) // 2, 1)
    products = [
        np.einsum("qcn,qcn->q", centred[..., lag:], centred[..., : length - lag])
        for lag in range(min(lags, DIRECT_LAGS))
    ]
    time, ended = _correlation_time(np.stack(products, -1) / (chains * length), between, length)
    if lags > DIRECT_LAGS and not ended.all():
        size = 1 << (2 * length - 1).bit_length()
        spectrum = np.fft.rfft(centred[~ended], size)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        covariances = np.fft.irfft(power, size)[:, :lags] / length
        time[~ended] = _correlation_time(covariances, between[~ended], length)[0]
    total = chains * length
    return total / np.maximum(time, 1 / np.log10(total))


def effective_size_of_walkers(draws: np.ndarray, walkers: int) -> np.ndarray:
    """For draws that come from the walkers of an ensemble in turn.

    In that order they show the dependence between walkers, but Geyer's sum stops long before it
    reaches a walker's own next draw. So the two correlation times are found apart, and added.
    """
    between = effective_size(draws)
    if walkers == 1:
        return between
    within = effective_size(
        draws[..., np.argsort(np.arange(draws.shape[-1]) % walkers, kind="stable")]
    )
    return 1 / (1 / between + np.maximum(1 / within - 1 / draws[0].size, 0))


def _correlation_time(
    covariances: np.ndarray, between: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """The integrated autocorrelation, and whether its sum ended within the given lags."""
    variance = covariances[:, :1]
    correlations = 1 - (variance * length / (length - 1) - covariances) / (
        variance + between[:, None]
    )
    correlations[:, 0] = variance[:, 0] * 0 + 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    over = ~(pairs > 0)
    ended = over.any(axis=1)
    stop = np.where(ended, over.argmax(axis=1), pairs.shape[1] - 1)
    counted = np.arange(pairs.shape[1]) < stop[:, None]
    total = np.where(counted, np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1)
    time = 2 * total - 1 + np.maximum(correlations[np.arange(len(pairs)), 2 * stop], 0)
    return np.where(variance[:, 0] + between > 0, time, np.nan), ended


def energy_fraction(energy: np.ndarray) -> np.ndarray:
    """Each chain's E-BFMI: how much of the energy's spread one fresh momentum covers."""
    with np.errstate(all="ignore"):
        return (np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1, ddof=1)


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    place = share * (ordered.shape[1] - 1)
    below, above = ordered[:, int(place)], ordered[:, int(np.ceil(place))]
    return np.where(below == above, below, below + (place % 1) * (above - below))


def _r_hat(halves: np.ndarray) -> np.ndarray:
    length = halves.shape[-1]
    within = halves.var(axis=-1, ddof=1).mean(axis=1)
    return np.sqrt((length - 1) / length + halves.mean(axis=-1).var(axis=1, ddof=1) / within)


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal quantile of each draw's rank, with ties averaged; and the draws in order."""
    count, total = len(draws), draws[0].size
    order = (np.argsort(draws.reshape(count, total)) + total * np.arange(count)[:, None]).ravel()
    ordered = draws.ravel()[order]
    fresh = np.append(True, ordered[1:] != ordered[:-1])
    fresh[::total] = True
    starts = np.flatnonzero(fresh)
    ties = np.diff(starts, append=len(order))
    scores = np.empty(len(order))
    scores[order] = np.repeat(_scores_of_half_ranks(total)[2 * (starts % total) + ties - 1], ties)
    return scores.reshape(draws.shape), ordered.reshape(count, total)


@lru_cache(maxsize=4)
def _scores_of_half_ranks(total: int) -> np.ndarray:
    """Blom's scores for ranks 1, 1.5, ... total. SciPy's quantile would cost more to import."""
    shares = (np.arange(2, total + 2) / 2 - 3 / 8) / (total + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, shares.tolist()), float)
    return np.concatenate([lower, -lower[-2::-1]])


def _heavy_tailed(distances: np.ndarray) -> np.ndarray:
    """Whether ordered distances from the median fall off too slowly for a mean to settle."""
    size = int(TAIL_SHARE * distances.shape[1])
    if size < FEWEST_IN_TAIL:
        return np.zeros(len(distances), bool)
    threshold, tail = distances[:, -size - 1, None], distances[:, -size:]
    hill = np.log(tail / threshold).mean(axis=1)
    # The generalised Pareto shape by probability-weighted moments (Hosking and Wallis, 1987).
    excess = tail - threshold
    first, second = excess.mean(axis=1), excess @ np.linspace(1, 0, size) / size
    return (hill > HEAVY_HILL) & (2 - first / (first - 2 * second) > HEAVY_MOMENTS)
