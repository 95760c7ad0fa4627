import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from benchmarks.accuracy import mcse_sd
from sojourn.kernels import hamiltonian
from sojourn.kernels.base import COMMON_STATS
from sojourn.results.diagnostics import describe, energy_fraction
from sojourn.results.fit import Fit
from sojourn.results.record import Provenance

RANDOM = np.random.default_rng(4)


def series(correlation, shape):
    return lfilter([1], [1, -correlation], RANDOM.normal(size=shape), axis=1)


@pytest.mark.parametrize("shape", [(4, 1000), (2, 301), (1, 400), (4, 26)])
def test_diagnostics_agree_with_arviz(shape):
    columns = [series(correlation, shape) for correlation in (-0.6, 0, 0.5, 0.95)]
    columns += [np.round(series(0.5, shape)), series(0, shape) + np.arange(shape[0])[:, None]]
    table, stacked = describe(np.stack(columns, -1)), np.array(columns)
    expected = {
        "ess_bulk": array_stats.ess(stacked, method="bulk"),
        "ess_tail": array_stats.ess(stacked, method="tail", prob=(0.05, 0.95)),
        "mcse_mean": array_stats.mcse(stacked, method="mean"),
        "mcse_sd": mcse_sd(stacked),
        "sd": stacked.std(axis=(1, 2), ddof=1),
        "q5": np.quantile(stacked, 0.05, axis=(1, 2)),
    }
    if shape[0] > 1:
        expected["r_hat"] = array_stats.rhat(stacked)
    for name, values in expected.items():
        # With an odd length the middle draw is left out, at a different stage in ArviZ.
        np.testing.assert_allclose(
            table[name],
            values,
            rtol=0.05 if shape[1] % 2 else 1e-6 if name != "mcse_sd" else 0.02,
            err_msg=name,
        )


def test_energy_fraction_of_an_autoregression():
    np.testing.assert_allclose(energy_fraction(series(0.9, (2, 200_000))), 2 * (1 - 0.9), rtol=0.05)


def made_up(x, **stats):
    shape = x.shape[:2]
    stats = {
        name: np.zeros(shape, stat.type)
        for name, stat in (COMMON_STATS | hamiltonian.STATS).items()
    } | {
        "energy": RANDOM.normal(size=shape),
        **stats,
    }
    dims = {"posterior": {"x": ["x_dim_0"]}}
    return Fit({"x": x}, stats, {}, dims, {}, Provenance(0, 400, None, ["x"], []))


def test_thousands_of_good_quantities_pass():
    assert made_up(series(0.5, (4, 1000, 3000))).converged


def test_one_frozen_chain_of_four_is_caught():
    x = series(0, (4, 1000, 3))
    x[2, :, 1] = 0.1
    fit = made_up(x)
    assert "In chain 2, x[1] never moved" in fit.problems[0]
    assert fit.summary()["ess_bulk"].isna().tolist() == [False, True, False]


def test_divergences_are_located():
    x = series(0, (4, 1000, 5))
    [problem] = made_up(x, diverging=x[..., 3] < -2.5).problems
    assert "most often where x[3] is small" in problem


def test_slow_energy_is_reported():
    [problem] = made_up(series(0, (4, 1000, 2)), energy=series(0.97, (4, 1000))).problems
    assert "E-BFMI" in problem


def test_a_chain_with_another_spread_is_caught():
    x = series(0, (4, 1000, 2))
    x[0, :, 1] *= 2
    assert "disagree on x[1] " in made_up(x).problems[0]


def test_only_tails_without_a_variance_lose_their_error():
    shape = (4, 1000)
    columns = (
        RANDOM.standard_cauchy(shape),
        RANDOM.standard_t(4, shape),
        RANDOM.lognormal(size=shape),
    )
    assert describe(np.stack(columns, -1))["heavy"].tolist() == [True, False, False]
