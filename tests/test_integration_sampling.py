import math

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import sojourn as sj
from sojourn.support.estimate import with_error
from sojourn.support.pareto import k_limit, pareto_k
from tests.test_integration import LIMIT, assert_honest, assert_right

COVARIANCE = np.array([[2, 0.9], [0.9, 1]])


@pytest.mark.parametrize(
    ("h", "law", "truth"),
    [
        (lambda x: x**2, stats.expon(scale=0.5), 0.5),
        (lambda x: x[:, 0] ** 2, stats.norm(1, 2), 5),
        (lambda x: x**2, stats.norm, 1),
        (lambda x: x**2, stats.Normal(mu=1, sigma=2), 5),
        (lambda x: x.prod(axis=1), stats.norm([1, 2], 0.5), 2),
        (lambda x: x.prod(axis=1), [stats.gamma(3), stats.poisson(2)], 6),
        (lambda k: np.array([1, 10, 100])[k], stats.binom(2, 0.5), 30.25),
        (lambda x: x.prod(axis=1), stats.multivariate_normal([1, 2], COVARIANCE), 2.9),
        (lambda x: x, stats.dirichlet([1, 2, 5]), np.array([1, 2, 5]) / 8),
        (lambda x: x, stats.wishart(4, COVARIANCE), 4 * COVARIANCE),
    ],
)
@pytest.mark.parametrize("method", ["auto", "plain"])
def test_expectations_under_each_kind_of_law(h, law, truth, method):
    assert_right(sj.expectation(h, law, rtol=1e-2, seed=1, method=method), truth, 1e-2)


@pytest.mark.parametrize(
    ("h", "truth"),
    [
        (lambda x: np.exp(3 * x), math.exp(4.5)),
        (lambda x: x > 5, stats.norm.sf(5)),
        (lambda x: x < -8, stats.norm.sf(8)),
    ],
)
def test_an_expectation_that_lies_in_a_tail(h, truth):
    result = sj.expectation(h, stats.norm(), seed=1)
    assert_right(result, truth)
    assert result.evaluations < 3e6


@pytest.mark.parametrize("method", ["auto", "plain"])
def test_the_cauchy_has_no_mean(method):
    with pytest.warns(sj.ConvergenceWarning, match="may not exist"):
        result = sj.expectation(
            lambda x: x, stats.cauchy(), atol=10, seed=1, method=method, max_samples=2**18
        )
    assert not result.converged


def test_a_nan_is_given_with_the_draw():
    with pytest.raises(sj.ModelError, match=r"h returned nan at x = -\d"):
        sj.expectation(np.log, stats.norm(), seed=1)


@pytest.mark.parametrize(
    ("law", "match"),
    [(stats.gamma, "parameters"), (stats.norm(0, -1), "out of range"), ("normal", "SciPy")],
)
def test_a_law_that_cannot_be_used(law, match):
    with pytest.raises(sj.ModelError, match=match):
        sj.expectation(np.exp, law)


def bell(x):
    return -np.square(x - 1) / 2 - 5000


def test_importance_errors_cover_the_truth():
    runs = [sj.importance_sample(bell, stats.t(4, 0, 2), 2000, seed=seed) for seed in range(200)]
    assert all(run.converged for run in runs)
    means = [run.expectation(lambda x: np.stack([x, x**2], axis=1)) for run in runs]
    z = np.array([(mean.value - [1, 2]) / mean.error for mean in means])
    logs = [run.log_normaliser for run in runs]
    truth = math.log(2 * math.pi) / 2 - 5000
    for scores in (*z.T, np.array([(log.value - truth) / log.error for log in logs])):
        assert_honest(scores)
        assert scores.std() > 0.8
    resampled = runs[0].resample(100_000, seed=1)
    assert abs(resampled.mean() - means[0].value[0]) < LIMIT / math.sqrt(100_000)


@pytest.mark.parametrize(
    ("log_density", "proposal", "truth"),
    [
        (lambda x: -np.square(x).sum(axis=1) / 2, [stats.t(3)] * 2, math.log(2 * math.pi)),
        (
            lambda x: -np.square(x).sum(axis=1) / 2,
            stats.multivariate_t([0, 0]),
            math.log(2 * np.pi),
        ),
        (lambda x: np.log(x).sum(axis=1), stats.dirichlet([1, 1, 1]), -math.log(120)),
        (lambda k: -special.gammaln(k + 1), stats.geom(0.4, loc=-1), 1),
        (lambda x: np.where(x > 0, -x, -np.inf), stats.Normal(sigma=8), 0),
    ],
)
def test_importance_with_each_kind_of_proposal(log_density, proposal, truth):
    log = sj.importance_sample(log_density, proposal, 20_000, seed=1).log_normaliser
    assert log.converged
    assert abs(log.value - truth) < LIMIT * log.error < 0.15


def test_a_proposal_that_is_the_density():
    run = sj.importance_sample(lambda x: 1e6 - x**2 / 2, stats.norm(), 1000, seed=1)
    assert run.converged
    assert run.ess == pytest.approx(1000)
    assert "Verdict: good" in repr(run)


@pytest.mark.parametrize(
    ("log_density", "match"),
    [
        (stats.norm(0, 5).logpdf, "Pareto k"),
        (stats.norm(7).logpdf, "Pareto k"),
        (lambda x: np.where(x > 3.5, 0, -np.inf), "effective"),
    ],
)
def test_a_poor_proposal_spoils_the_verdict(log_density, match):
    with pytest.warns(sj.ConvergenceWarning, match=match):
        run = sj.importance_sample(log_density, stats.norm(), 100_000, seed=1)
    assert not run.converged
    assert not run.expectation(np.cos).converged


def test_good_weights_do_not_vouch_for_a_heavy_h():
    run = sj.importance_sample(stats.cauchy.logpdf, stats.cauchy(0, 2), 20_000, seed=1)
    assert run.expectation(np.cos).converged
    with pytest.warns(sj.ConvergenceWarning, match="heavy-tailed"):
        assert not run.expectation(lambda x: x).converged


@pytest.mark.parametrize(
    ("log_density", "match"),
    [(np.log, "nan at x = -"), (lambda x: x - np.inf, "zero at every"), (np.sum, "as many rows")],
)
def test_a_density_that_cannot_be_used(log_density, match):
    with pytest.raises(sj.ModelError, match=match):
        sj.importance_sample(log_density, stats.norm(), 100, seed=1)


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(sj.LimitError, match="fewer samples"):
        sj.importance_sample(bell, stats.norm(), 10**13)


def test_rejection_under_an_envelope_that_touches():
    law = stats.beta(3, 2)
    run = sj.rejection_sample(law.logpdf, stats.uniform(), law.logpdf(2 / 3), 50_000, seed=1)
    assert np.shape(run) == run.draws.shape == (50_000,)
    assert stats.kstest(run.draws, law.cdf).pvalue > 1e-4
    assert stats.kstest(run.draws, stats.beta(3, 2.1).cdf).pvalue < 1e-4
    assert abs(run.log_normaliser.value) < LIMIT * run.log_normaliser.error < 0.02
    assert run.acceptance_rate == pytest.approx(9 / 16, abs=LIMIT * 0.5 / math.sqrt(80_000))
    assert run.headroom < 1e-6


def test_rejection_in_two_coordinates():
    def disc(x):
        return np.where(np.square(x).sum(axis=1) < 1, 0, -np.inf)

    run = sj.rejection_sample(disc, [stats.uniform(-1, 2)] * 2, math.log(4), 5000, seed=1)
    assert stats.kstest(np.square(run.draws).sum(axis=1), "uniform").pvalue > 1e-4


def test_an_envelope_that_is_too_low_is_an_error_even_for_one_draw():
    law = stats.beta(3, 2)
    with pytest.raises(sj.ModelError, match=r"too low: at x = 0\.66.* by 0\.5753"):
        sj.rejection_sample(law.logpdf, stats.uniform(), law.logpdf(2 / 3) - 1e-3, 1, seed=1)


def test_an_envelope_that_fails_only_where_the_proposal_draws_nothing():
    with pytest.raises(sj.ModelError, match="heavier tails"):
        sj.rejection_sample(stats.cauchy.logpdf, stats.norm(), 12, 1, seed=1)


def test_a_hopeless_acceptance_rate_is_refused():
    with pytest.raises(sj.LimitError, match="acceptance rate"):
        sj.rejection_sample(stats.norm.logpdf, stats.cauchy(), 40, 10, seed=1)
    with pytest.raises(sj.OptionError, match="log_bound"):
        sj.rejection_sample(stats.norm.logpdf, stats.cauchy(), math.inf, 10)


@pytest.mark.parametrize("shape", [-0.5, 0, 0.3, 0.7, 1.5])
@pytest.mark.parametrize("count", [100, 4000])
def test_pareto_k_is_that_of_arviz(shape, count):
    weights = 1 + stats.genpareto(shape).rvs(count, random_state=1)
    _, theirs = array_stats.psislw(-np.log(weights))
    assert pareto_k(weights) == pytest.approx(float(theirs), abs=0.02)


def test_pareto_k_where_there_is_no_tail_to_fit():
    assert pareto_k(np.ones(1000)) == pareto_k(np.arange(1000) < 20) == -math.inf
    assert math.isnan(pareto_k(np.arange(20)))
    assert (k_limit(100), k_limit(10**6)) == (0.5, 0.7)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (3.141592, 0.00123, "3.1416 +/- 0.0012"),
        (-1234.5, 250, "-1234 +/- 250"),
        (1.23456e60, 2e56, "1.23456e+60 +/- 2e+56"),
        (0, math.inf, "0 +/- inf"),
    ],
)
def test_a_value_is_printed_to_the_place_of_its_error(value, error, text):
    assert with_error(value, error) == text
