"""The driver: reproducibility, options, stopping, interruption and stored state."""

import _thread
import pickle
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from sojourn.model.target import Target
from sojourn.results.verdict import Finding, Kind, Verdict
from sojourn.run import engine, repair
from sojourn.run.driver import Driver, Settings
from sojourn.run.workers import Workers
from tests.checks import assert_moments, assert_quantiles
from tests.models import CENTRED_SCHOOLS, NORMAL, SCHOOLS, Y, one

LAW_OF_MU = stats.t(29, Y["y"].mean(), stats.sem(Y["y"]))


def assert_same(first, second):
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])
    assert first.evaluations == second.evaluations


@pytest.mark.parametrize(
    "kernel",
    [
        *(sj.NUTS(name) for name in ("auto", "identity", "diagonal", "low_rank", "dense")),
        sj.NUTS([[8, 1], [1, 60]]),
        sj.NUTS([8, 60], step_size=0.5),
        sj.HMC(),
        sj.HMC(steps=4),
        sj.HMC(step_size=0.3),
        sj.HMC(0.1, 5, "identity"),
    ],
    ids=repr,
)
def test_every_choice_of_kernel_is_right_and_its_tuning_is_frozen(kernel):
    fit = sj.sample(NORMAL, Y, kernel=kernel, seed=1)
    assert_quantiles(fit["mu"], LAW_OF_MU)
    [step_size] = np.unique(fit.stats["step_size"])
    assert step_size == (kernel.step_size or step_size)
    if steps := getattr(kernel, "steps", None):
        assert (fit.stats["n_steps"][fit.stats["halvings"] == 0] == steps).all()


def test_a_dense_metric_is_learned_where_it_pays_and_not_elsewhere():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 60)))[0]
    model = one(lambda x, root: -((root @ x) ** 2).sum() / 2, sj.Real(60))
    root = np.logspace(-2, 2, 60)[:, None] * rotation
    fit = sj.sample(model, {"root": root}, seed=1)
    assert_moments(fit["x"] @ root.T, 0, 1)
    assert fit.stats["n_steps"].mean() < 10
    assert "diagonal" in str(sj.sample(model, {"root": np.diag(np.logspace(-2, 2, 60))}, seed=1))


def test_a_seed_fixes_the_draws_whatever_the_threads_and_chunks(monkeypatch):
    first = sj.sample(CENTRED_SCHOOLS, SCHOOLS, seed=3, threads=1)
    assert_same(first, sj.sample(CENTRED_SCHOOLS, SCHOOLS, seed=3, threads=3))
    monkeypatch.setattr(engine, "CHUNK_SECONDS", 1e-5)
    assert_same(first, sj.sample(CENTRED_SCHOOLS, SCHOOLS, seed=3))
    other = sj.sample(CENTRED_SCHOOLS, SCHOOLS)
    assert not np.isin(other["mu"], first["mu"]).any()
    assert_same(other, sj.sample(CENTRED_SCHOOLS, SCHOOLS, seed=other.seed))


def test_a_run_stored_between_any_chunks_goes_on_to_the_same_draws(monkeypatch):
    settings, stored = Settings(None, 2, 300, None, 100, None, 5, True), []
    run_chunk, drivers = engine.Engine._run_chunk, []

    def storing(self, run, *rest):
        if run is drivers[-1].run:  # and not one of its excursions
            stored.append(pickle.dumps(run))
        return run_chunk(self, run, *rest)

    def finish(state=None):
        with Workers(1) as workers:
            driver = Driver(Target(CENTRED_SCHOOLS, SCHOOLS), settings, workers)
            drivers.append(driver)
            if state is None:
                driver.start(None)
            else:
                driver.run = pickle.loads(state)
            return driver.finish()

    with monkeypatch.context() as patch:
        patch.setattr(engine, "CHUNK_SECONDS", 1e-5)
        patch.setattr(engine.Engine, "_run_chunk", storing)
        whole = finish()
    states = stored[:: len(stored) // 8]
    assert {pickle.loads(state).warming for state in states} == {True, False}
    for state in states:
        assert b"jaxlib" not in state
        assert_same(whole, finish(state))


@pytest.mark.parametrize(
    ("chains", "draws", "warmup"), [(1, 1, 0), (2, 3, 1), (5, 37, 7), (1, 600, 333)]
)
def test_numbers_are_taken_exactly(chains, draws, warmup):
    fit = sj.sample(NORMAL, Y, chains=chains, draws=draws, warmup=warmup, seed=1, check=False)
    assert fit["mu"].shape == fit.stats["lp"].shape == (chains, draws)
    assert f"after {warmup} of warm-up" in str(fit)
    assert fit.evaluations > fit.stats["n_steps"].sum()


def test_chains_start_where_init_says():
    kernel, init = sj.HMC(1e-9, 1, "identity"), [{"mu": 5, "sigma": 7}, {"mu": -4}]
    fit = sj.sample(NORMAL, Y, kernel=kernel, chains=2, init=init, warmup=0, draws=1, check=False)
    np.testing.assert_allclose([*fit["mu"][:, 0], fit["sigma"][0, 0]], [5, -4, 7], atol=1e-6)


def test_draws_double_until_the_target_is_met_and_extend_the_earlier_ones():
    fit, short = sj.sample(NORMAL, Y, seed=1, target_ess=10_000), sj.sample(NORMAL, Y, seed=1)
    assert (short.draws, fit.draws) == (1000, 4000)
    np.testing.assert_array_equal(fit["mu"][:, :1000], short["mu"])
    assert sj.sample(NORMAL, Y, seed=1, target_ess=10_000, check=False).draws == 1000
    with pytest.warns(sj.ConvergenceWarning, match="too few effective draws"):
        assert sj.sample(NORMAL, Y, seed=1, draws=50).draws == 50


@pytest.mark.parametrize(
    ("kind", "ess", "draws", "retunings", "action"),
    [
        (Kind.DIVERGENCES, 900, 1000, 0, "RETUNE"),
        (Kind.DIVERGENCES, 900, 1000, 2, "STOP"),
        (Kind.DIVERGENCES, 900, 1000, None, "STOP"),
        (Kind.NAN, 900, 1000, 0, "STOP"),
        (Kind.MIXING, 200, 1000, 0, "LENGTHEN"),
        (Kind.MIXING, 30, 1000, 0, "RETUNE"),
        (Kind.MIXING, 30, 1000, 1, "LENGTHEN"),
        (Kind.MIXING, 6, 1000, 1, "STOP"),
        (Kind.MIXING, 399, 32_000, 1, "STOP"),
    ],
)
def test_repairs_keep_to_their_budget(kind, ess, draws, retunings, action):
    verdict = Verdict([Finding(kind, "", "")], ess, 400)
    assert repair.next_action(verdict, 4, draws, repair.most_draws(400), retunings).name == action


def test_max_seconds_ends_a_run_that_would_take_hours():
    sj.sample(NORMAL, Y, seed=1)
    with pytest.warns(sj.ConvergenceWarning, match="max_seconds"):
        fit = sj.sample(
            NORMAL, Y, kernel=sj.HMC(1e-9, 10**5), warmup=0, draws=10**6, max_seconds=0.5
        )
    assert fit.draws < 10**6


@pytest.mark.parametrize("warming", [True, False])
def test_ctrl_c_keeps_the_draws_and_does_not_wait_for_the_chunk(monkeypatch, tmp_path, warming):
    whole = sj.sample(NORMAL, Y, seed=1, draws=5000)
    run_chunk, release, still_running = engine.Engine._run_chunk, threading.Event(), []

    def stuck(self, run, team, chunk):
        if 2 in team and run.warming == warming and (warming or run.complete > 600):
            _thread.interrupt_main()
            still_running.append(True)
            release.wait(60)
            still_running.clear()
        return run_chunk(self, run, team, chunk)

    monkeypatch.setattr(engine.Engine, "_run_chunk", stuck)
    with pytest.raises(KeyboardInterrupt) as caught:
        sj.sample(NORMAL, Y, seed=1, draws=5000)
    assert still_running
    release.set()
    fit = caught.value.fit
    assert fit is sj.last_fit()
    assert fit.draws == 0 if warming else 600 < fit.draws < 5000
    np.testing.assert_array_equal(fit["mu"], whole["mu"][:, : fit.draws])
    fit.save(tmp_path / "cut.nc")
    for result in fit, sj.load(tmp_path / "cut.nc"):
        assert result.interrupted
        assert not result.converged
        assert "interrupted" in str(result)


def test_memory_does_not_grow_with_the_warmup():
    model, peaks = one(lambda x: -x @ x / 2, sj.Real(10_000)), []
    for warmup in 500, 1500:
        tracemalloc.start()
        sj.sample(
            model, kernel=sj.HMC(metric="diagonal"), warmup=warmup, draws=1, seed=1, check=False
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]


def test_progress_goes_to_standard_error_when_asked_for(capsys):
    sj.sample(NORMAL, Y, seed=1)
    assert capsys.readouterr() == ("", "")
    sj.sample(NORMAL, Y, seed=1, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "compiling" in err


def test_progress_in_a_notebook_is_html_that_is_cleared(monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    monkeypatch.setitem(
        sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: handle)
    )
    monkeypatch.setattr("sojourn.support.progress.QUIET_SECONDS", 0)
    sj.sample(NORMAL, Y, seed=1)
    assert "<progress" in shown[0]
    assert shown[-1] == ""
