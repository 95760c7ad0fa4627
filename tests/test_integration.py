import math
import warnings

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from benchmarks import integrands
from sojourn.integration import grid, integrand, nets
from sojourn.integration.axes import read_bounds
from sojourn.integration.plan import Plan

INF = math.inf
METHODS = ["auto", "plain", "qmc", "adaptive"]
# Errors come from 16 replicates. A correct run is this far out once in 10,000.
LIMIT = stats.t(15).isf(1e-4 / 2)


def cube(size):
    return [(0, 1)] * size


def normal(x, centre, sd):
    return np.exp(-np.square(x - centre).sum(axis=1) / (2 * sd**2)) / (2 * np.pi * sd**2) ** (
        x.shape[1] / 2
    )


def assert_right(result, truth, rtol=1e-3):
    assert result.converged, result
    assert np.all(result.error <= rtol * np.abs(result.value))
    assert np.all(np.abs(result.value - truth) <= LIMIT * result.error), (result, truth)


def refused(match, f, bounds, **options):
    with pytest.warns(sj.ConvergenceWarning, match=match):
        result = sj.integrate(f, bounds, seed=1, **options)
    assert not result.converged
    assert "Verdict: BAD" in repr(result)
    return result


class Counted:
    def __init__(self, f):
        self.f, self.sizes = f, []

    def __call__(self, x):
        self.sizes.append(len(x))
        return self.f(x)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("f", "bounds", "truth"),
    [
        (lambda x: np.square(x).sum(axis=1) < 1, [(-1, 1)] * 2, np.pi),
        (lambda x: x[:, 0] * np.exp(x[:, 0]), cube(1), 1),
        (lambda x: x[:, 0] ** 2 * np.exp(-2 * x[:, 0]), [(0, INF)], 0.25),
        (
            lambda x: np.exp(x[:, 0] - x[:, 1] ** 2 - x[:, 2]) * x[:, 3],
            [(-INF, 1), (None, None), (2, INF), (1, 3)],
            4 * math.sqrt(math.pi) / math.e,
        ),
    ],
)
def test_every_method_on_every_kind_of_bound(f, bounds, truth, method):
    assert_right(sj.integrate(f, bounds, method=method, seed=1, rtol=3e-3), truth, 3e-3)


@pytest.mark.parametrize("name", integrands.CASES)
def test_the_benchmark_integrands(name):
    case = integrands.CASES[name]
    result = sj.integrate(case.f, case.bounds, rtol=3e-4, seed=2)
    assert_right(result, case.truth, 3e-4)
    assert result.evaluations < (5e6 if "oscillatory" in name else 2e6)


CORRELATED = 0.05 * np.eye(5) + 0.95
AWKWARD = {
    "a pole at zero": (lambda x: x[:, 0] ** -0.9, cube(1), 10),
    "a pole at one": (lambda x: (1 - x[:, 0]) ** -0.5, cube(1), 2),
    "a pole within": (lambda x: abs(x[:, 0] - 0.3) ** -0.5, cube(1), 2 * (0.3**0.5 + 0.7**0.5)),
    "a slow tail": (lambda x: x[:, 0] ** -1.2, [(1, INF)], 5),
    "a far peak": (lambda x: normal(x, 1000, 1), [(-INF, INF)], 1),
    "a tiny scale": (lambda x: np.exp(-x[:, 0] / 1e-10), [(0, INF)], 1e-10),
    "a huge scale": (lambda x: np.exp(-x[:, 0] / 1e20), [(0, INF)], 1e20),
    "a huge box": (lambda x: normal(x, 0, 1), [(-1e6, 1e6)] * 3, 1),
    "a box far from zero": (lambda x: x[:, 0] - 1e9, [(1e9, 1e9 + 1)], 0.5),
    "a negative peak": (lambda x: -normal(x, 0.4, 0.01), cube(4), -1),
    "a hard peak": (lambda x: normal(x, 0.5, 0.01), cube(8), 1),
    "two peaks in a void": (lambda x: normal(x, 0.3, 0.01) + normal(x, 0.7, 0.01), cube(8), 2),
    "two peaks on one axis": (lambda x: normal(x, 0.3, 1e-4) + normal(x, 0.7, 1e-4), cube(1), 2),
    "peaks with no valley": integrands.diagonal_peaks(12),
    "a peak on a plain": (lambda x: 1 + normal(x, 0.37, 0.01), cube(4), 2),
    "a slanted cut": (lambda x: normal(x, 0.5, 0.02) * (x @ [1, 0.02, 0] < 0.51), cube(3), 0.5),
    "a jump beside a half": (
        lambda x: (x[:, 0] < 0.5002) * np.exp(x[:, 0]),
        cube(1),
        math.expm1(0.5002),
    ),
    "a sharp ridge": (lambda x: np.exp(-abs(x[:, 0] - x[:, 1]) / 0.002), cube(2), 0.004 * 0.998),
    "a curved ridge": (
        lambda x: np.exp(-(x[:, 0] ** 2) / 2 - (x[:, 1] - x[:, 0] ** 2) ** 2 / 0.08),
        [(-INF, INF)] * 2,
        0.4 * np.pi,
    ),
    "a simplex": (lambda x: x.sum(axis=1) < 1, cube(5), 1 / 120),
    "a correlated t": (stats.multivariate_t(np.ones(5), CORRELATED, 4).pdf, [(-INF, INF)] * 5, 1),
    "100 coordinates": integrands.genz("continuous", 100, difficulty=3),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("seed", [1, 2])
def test_awkward_integrands(name, seed):
    f, bounds, truth = AWKWARD[name]
    bounds = cube(bounds) if isinstance(bounds, int) else bounds
    assert_right(sj.integrate(f, bounds, seed=seed, max_samples=2**23), truth)


def z_scores(name, seeds, **options):
    case = integrands.CASES[name]
    results = [sj.integrate(case.f, case.bounds, seed=seed, **options) for seed in range(seeds)]
    return np.array([(result.value - case.truth) / result.error for result in results])


def assert_honest(z):
    assert np.sum(np.abs(z) < 2) >= stats.binom.ppf(1e-4, len(z), 0.93)
    assert abs(z.mean()) < 4 * z.std() / math.sqrt(len(z))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("oscillatory/10", {}),
        ("corner_peak/10", {"rtol": 3e-4}),
        ("diagonal_peaks/4", {}),
        ("gaussian/5", {"method": "plain", "rtol": 1e-2}),
        ("corner_peak/5", {"method": "adaptive"}),
    ],
)
def test_errors_cover_the_truth_and_adaptation_leaves_no_bias(name, options):
    z = z_scores(name, 100, **options)
    assert_honest(z)
    assert z.std() > 0.3


def test_that_check_catches_a_small_bias(monkeypatch):
    place = Plan.place

    def biased(self, piece, points):
        x, factor = place(self, piece, points)
        return x, factor * (1 + 2e-4 * self.learned)

    monkeypatch.setattr(Plan, "place", biased)
    with pytest.raises(AssertionError):
        assert_honest(z_scores("corner_peak/10", 100, rtol=3e-4))


def test_components_have_their_own_scales_and_errors():
    def f(x):
        return np.stack([x[:, 0], 1e60 * x[:, 1] ** 2, 1e200 * x[:, 0], 1e-200 * x[:, 1]], axis=1)

    for method in METHODS:
        result = sj.integrate(f, cube(2), seed=1, method=method)
        assert_right(result, [0.5, 1e60 / 3, 0.5e200, 0.5e-200])
    constants = sj.integrate(lambda x: np.ones((len(x), 2)) * [1, 1e60], cube(2), seed=1)
    assert_right(constants, [1, 1e60], rtol=1e-14)


def test_a_hundred_components_and_a_matrix():
    powers = np.arange(100).reshape(10, 10)
    result = sj.integrate(lambda x: x[:, :1, None] ** powers, cube(2), seed=1)
    assert result.value.shape == result.error.shape == (10, 10)
    assert_right(result, 1 / (powers + 1))
    assert "value[0, 2] = 0.33" in repr(result)
    assert "and 88 more" in repr(result)


def test_many_components_with_overlapping_peaks():
    centres = np.linspace(0.25, 0.75, 30)

    def f(x):
        return np.exp(-(np.square(x[:, :, None] - centres)).sum(axis=1) / 0.005)

    result = sj.integrate(f, cube(3), rtol=3e-3, seed=1, max_samples=2**20)
    assert_right(result, (0.005 * np.pi) ** 1.5, 3e-3)


def test_components_with_peaks_of_their_own():
    def f(x):
        return np.stack([normal(x, centre, 0.01) for centre in (0.2, 0.5, 0.8)], axis=1)

    assert_right(sj.integrate(f, cube(5), seed=1), np.ones(3))


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_is_quick_and_noted(method):
    result = sj.integrate(lambda x: np.full(len(x), 3), [(0, 2), (1, 4)], method=method, seed=1)
    assert_right(result, 18, rtol=1e-14)
    assert result.evaluations < 1e5
    assert "No variation" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_zero_is_never_given_a_small_error(method):
    result = refused("zero", lambda x: 0 * x[:, 0], cube(3), method=method, atol=1)
    assert (result.value, result.error) == (0, INF)


def test_a_zero_component_is_named_and_the_other_is_right():
    result = refused(r"zero for value\[1\]", lambda x: x * [1, 0], cube(2))
    assert abs(result.value[0] - 0.5) < LIMIT * result.error[0] < 0.01


@pytest.mark.parametrize(
    ("f", "bounds", "end"),
    [
        (lambda x: 1 / x[:, 0], cube(1), "lower end of coordinate 0"),
        (lambda x: x[:, 0] / (1 - x[:, 1]), cube(2), "upper end of coordinate 1"),
        (lambda x: 1 / x[:, 0], [(1, INF)], "upper end"),
        (lambda x: np.ones(len(x)), [(-INF, 0)], "lower end"),
        (lambda x: (1 - x[:, 0]) ** -0.9, cube(1), "upper end"),
    ],
)
def test_mass_beyond_the_reach_of_floats_is_reported(f, bounds, end):
    assert refused(end, f, bounds).error == INF


def test_a_divergent_component_spoils_no_other():
    result = refused(r"mass for value\[1\] does", lambda x: x ** np.array([1, -1]), cube(1))
    assert abs(result.value[0] - 0.5) < LIMIT * result.error[0] < 0.5


@pytest.mark.parametrize("method", ["plain", "qmc"])
@pytest.mark.parametrize("power", [-1, -0.8])
def test_heavy_tails_fail_however_loose_the_tolerance(method, power):
    options = {"method": method, "rtol": 0.5, "max_samples": 2**19}
    refused("tails are heavy", lambda x: x[:, 0] ** power, cube(1), **options)


def test_a_pole_within_that_has_no_integral():
    refused("may not exist|Mass", lambda x: 1 / abs(x[:, 0] - 0.3), cube(1), max_samples=2**20)


@pytest.mark.parametrize("method", ["plain", "qmc"])
def test_an_unresolved_peak_fails_even_within_atol(method):
    options = {"method": method, "atol": 1e3, "max_samples": 2**16}
    refused("few points", lambda x: normal(x, np.linspace(0.3, 0.7, 8), 0.01), cube(8), **options)


def test_a_peak_that_is_found_late_is_resolved_or_reported():
    def late():
        """The peak is there only once the first points have been taken."""
        f = Counted(lambda x: np.cos(3 * x.sum(axis=1)) + (sum(f.sizes) > 9000) * peak(x))
        return f

    def peak(x):
        return normal(x, 0.37, 0.03)

    truth = 1 + math.cos(6) * np.sinc(1.5 / np.pi) ** 4
    assert_right(sj.integrate(late(), cube(4), rtol=2e-4, seed=1), truth)
    refused("too late", late(), cube(4), samples=2**15, method="qmc", rtol=0.9)


def test_a_peak_in_the_middle_is_found_however_many_the_coordinates():
    assert_right(sj.integrate(lambda x: 1 + normal(x, 0.5, 0.02), cube(12), seed=1), 2)
    assert_right(sj.integrate(lambda x: normal(x, 0.5, 0.01), cube(20), seed=1), 1)


def test_a_value_of_zero_needs_atol():
    refused("set atol", lambda x: np.sin(x).sum(axis=1), [(-1, 1)] * 2)
    result = sj.integrate(lambda x: np.sin(x).sum(axis=1), [(-1, 1)] * 2, atol=1e-4, seed=1)
    assert result.converged
    assert abs(result.value) < LIMIT * result.error <= LIMIT * 1e-4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_nan_is_an_error_with_the_point(method, bad):
    def f(x):
        values = np.where(x[:, 1] > 2.9, bad, x[:, 0])
        x[:] = -1
        return values

    with pytest.raises(sj.ModelError, match=rf"returned {bad} at x = \[0\.\d+, 2\.9\d+\]"):
        sj.integrate(f, [(0, 1), (2, 3)], method=method, seed=1)


def test_overflow_far_out_is_zero_but_another_nan_is_not():
    result = sj.integrate(lambda x: np.exp(x[:, 0]) * normal(x, 0, 1), [(-INF, INF)], seed=1)
    assert_right(result, math.exp(0.5))
    assert "NaN" in result.notes[0]
    with pytest.raises(sj.ModelError, match="nan at x"):
        sj.integrate(lambda x: np.where(x > 5, np.nan, np.exp(-x)), [(0, INF)], seed=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("samples", [16, 1000, 2**14, 100_000])
def test_samples_are_spent_and_never_passed(method, samples):
    f = Counted(lambda x: normal(x, 0.5, 0.1))
    with warnings.catch_warnings(action="ignore" if samples < 1e4 else "error"):
        result = sj.integrate(f, cube(2), samples=samples, method=method, seed=1)
    assert result.evaluations == sum(f.sizes)
    assert (1 if method == "plain" else 0.94) * samples <= result.evaluations <= samples
    assert abs(result.value - 1) < LIMIT * result.error + 2e-6


def test_fixed_samples_still_adapt():
    assert_right(sj.integrate(lambda x: normal(x, 0.5, 0.01), cube(8), samples=200_000, seed=1), 1)


def test_errors_fall_at_the_rate_of_the_method():
    def fall(method):
        few, many = (
            sj.integrate(np.exp, cube(1), samples=count, method=method, seed=1).error[0]
            for count in (2**10, 2**16)
        )
        return few / many

    assert fall("plain") == pytest.approx(8, rel=0.1)
    assert fall("qmc") > 64


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("most", [16, 5000, 9000, 12_000, 20_000, 30_000])
def test_a_budget_may_end_at_any_stage(method, most):
    case = integrands.CASES["diagonal_peaks/4"]
    options = {"rtol": 1e-7, "max_samples": most, "method": method}
    assert 0 < refused("above the tolerance", case.f, case.bounds, **options).evaluations <= most


@pytest.mark.parametrize("method", METHODS)
def test_a_time_limit_holds_for_a_slow_integrand(method, monkeypatch):
    f = Counted(lambda x: x.sum(axis=1))
    monkeypatch.setattr(integrand.time, "monotonic", lambda: sum(f.sizes) / 1000)
    result = refused("tolerance", f, cube(3), rtol=1e-9, max_seconds=2, method=method)
    assert 2000 <= result.evaluations <= 2200
    assert abs(result.value - 1.5) < LIMIT * result.error


def test_batches_are_bounded():
    f = Counted(lambda x: np.cos(x[:, :1] * np.linspace(0, 1, 1000)))
    sj.integrate(f, cube(2), samples=20_000, seed=1)
    assert max(f.sizes) * 1000 <= 2**19


def test_a_seed_fixes_the_answer_and_numpy_is_left_as_it_was():
    case, before = integrands.CASES["diagonal_peaks/4"], (np.geterr(), np.getbufsize())
    first, again, other = (sj.integrate(case.f, case.bounds, seed=s).value for s in (1, 1, 2))
    assert first == again != other
    assert (np.geterr(), np.getbufsize()) == before


def test_a_jax_integrand_sees_two_shapes():
    import jax
    import jax.numpy as jnp

    shapes = []

    @jax.jit
    def f(x):
        shapes.append(x.shape)
        return jnp.exp(-jnp.square(x - 0.5).sum(axis=1) / 2e-4)

    assert_right(sj.integrate(f, cube(4), seed=1), (2e-4 * np.pi) ** 2)
    assert len(shapes) == 2


def test_numpy_integrands_do_not_wait_for_jax(fresh_python):
    fresh_python("""
        import sys, sojourn as sj
        assert sj.integrate(lambda x: x[:, 0], (0, 1)).converged
        assert not {"jax", "numba", "pandas"} & set(sys.modules)
    """)


def test_an_empty_region():
    result = sj.integrate(lambda x: 1 / x[:, 0], [(0, 0), (0, 1)])
    assert (result.value, result.error, result.converged) == (0, 0, True)


@pytest.mark.parametrize(
    ("f", "match"),
    [
        (lambda x: np.sum(x**2), "axis=1"),
        (lambda x: x[0], r"x\[:, 0\]"),
        (lambda x: [x[:, 0], x[:, 0]], "np.stack"),
        (lambda x: x * x[:, 0], r"\(n, 1\)"),
        (lambda x: 1j * x[:, 0], "complex"),
        (lambda x: None, "array of numbers"),
        (lambda x, y: x * y, "one array"),
        (3, "must be a function"),
    ],
)
def test_a_miswritten_integrand_is_told_the_fix(f, match):
    with pytest.raises(sj.ModelError, match=match):
        sj.integrate(f, cube(1))


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"bounds": [(1, 0)]}, r"bounds\[0\]"),
        ({"bounds": [(0, 1), (0, np.nan)]}, r"bounds\[1\]"),
        ({"bounds": [(0, 1, 2)]}, "list of"),
        ({"bounds": []}, "list of"),
        ({"bounds": 3}, "list of"),
        ({"method": "QMC"}, "Did you mean 'qmc'"),
        ({"rtol": -1}, "rtol"),
        ({"rtol": 0}, "both 0"),
        ({"samples": 3}, "at least 16"),
        ({"max_seconds": 0}, "max_seconds"),
        ({"seed": "a"}, "seed"),
    ],
)
def test_bad_options(options, match):
    with pytest.raises(sj.OptionError, match=match):
        sj.integrate(**{"f": np.exp, "bounds": cube(1)} | options)


def test_limits_of_size():
    with pytest.raises(sj.LimitError, match="volume"):
        sj.integrate(lambda x: x[:, 0], [(-10, 10)] * 300)
    with pytest.raises(sj.LimitError, match="plain"):
        sj.integrate(lambda x: x[:, 0], cube(30_000))


def test_each_replicate_is_a_net_however_it_is_batched():
    net = nets.Sobol(3, np.random.default_rng(1))
    masks = net.masks(4)
    whole = np.concatenate(list(net.points(masks, 0, 2048, 2**20)), axis=2)
    parts = [*net.points(masks, 0, 1024, 100), *net.points(masks, 1024, 2048, 4096)]
    np.testing.assert_array_equal(whole, np.concatenate(parts, axis=2))
    assert (np.sort((whole + 0.5) * 2048 // 1, axis=2) == np.arange(2048)).all()


def test_a_grid_follows_its_quantiles_far_into_both_tails():
    table = grid.normal_grid(1)
    shares = np.geomspace(1e-11, 0.49, 200)
    x, volume = table.place(np.concatenate([shares, -shares])[None])
    np.testing.assert_allclose(x[0], [*stats.norm.ppf(shares), *stats.norm.isf(shares)], atol=0.01)
    np.testing.assert_allclose(volume * stats.norm.pdf(x[0]), 1, atol=0.25)
    np.testing.assert_array_equal(table.volume_at(x), volume)


def test_bounds_in_other_forms():
    for bounds in ((0, 2), np.array([[0, 2]]), [[0, 2.0]], zip([0], [2], strict=True)):
        assert read_bounds(bounds).width.tolist() == [[2]]
