"""Mistakes get a clear error, data in any form gives one answer, and nothing goes stale."""

import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from jax.scipy.stats import norm

import sojourn as sj
from tests.checks import assert_mean
from tests.models import NORMAL, Y, one

QUICK = {"seed": 1, "draws": 20, "check": False}


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda x: norm.logpdf(x + jnp.ones(3)), r"shape \(3,\).*\.sum\(\)"),
        (lambda x: None, "returns nothing"),
        (lambda X: -(X**2), "asks for 'X'.*Did you mean 'x'"),
        (lambda x: -x if x > 0 else x, r"(?s)branches on a parameter.*jnp\.where.*test_model\.py"),
        (lambda x: -np.exp(x), r"calls NumPy.*jax\.numpy"),
        (lambda x: -math.exp(x), "math module"),
        (lambda x: -(x**2).astype(np.float32), "float64"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: jnp.log(-1 - x**2), "log density of x is not finite.*init="),
        (lambda x: jnp.sqrt(0 * x), "gradient with respect to x is not finite"),
    ],
)
def test_a_mistake_is_named_with_its_fix(log_density, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.sample(one(log_density))


def test_a_nan_in_the_data_is_named():
    y = Y["y"].copy()
    y[7] = np.nan
    with pytest.raises(sj.ModelError, match=r"mu and sigma.*y\[7\] is nan"):
        sj.sample(NORMAL, {"y": y})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.Model(abs, {"x": sj.Real}), "with its brackets"),
        (lambda: sj.sample(one(abs, sj.Real("J")), {"j": 3}), "size 'J' of x.*Did you mean 'j'"),
        (lambda: sj.sample(one(abs, sj.Real("J")), {"J": 2.5}), "whole number"),
        (lambda: sj.sample(NORMAL, {**Y, "mu": 1}), "both params and the data"),
        (lambda: sj.sample(NORMAL, [1, 2]), "dict"),
        (lambda: sj.sample(NORMAL, {"y": ["1.5", "n/a"]}), "y holds text"),
        (lambda: sj.sample(sj.Model(lambda draw: -(draw**2), {"draw": sj.Real()})), "Rename"),
        (lambda: sj.sample(NORMAL, Y, chains=0), "chains"),
        (lambda: sj.sample(NORMAL, Y, draws=1.5), "draws"),
        (lambda: sj.sample(NORMAL, Y, kernel=sj.NUTS), "instance"),
        (lambda: sj.sample(NORMAL, Y, init={"sigma": -1}), "above zero"),
        (lambda: sj.sample(NORMAL, Y, init={"sigm": 1}), "Did you mean 'sigma'"),
        (lambda: sj.sample(NORMAL, Y, kernel=sj.NUTS(np.eye(3))), r"shape \(2, 2\)"),
        (lambda: sj.sample(NORMAL, Y, kernel=sj.NUTS([[1, 2], [2, 1]])), "positive definite"),
        (lambda: sj.NUTS("diag"), "diagonal"),
        (lambda: sj.HMC(step_size=-1), "step_size"),
        (lambda: sj.sample(NORMAL, Y, draws=10**12), "GB.*fewer draws"),
        (lambda: sj.sample(one(lambda x: -x @ x, sj.Real(9000)), kernel=sj.NUTS("dense")), "4,000"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call()


def scanned(x, group):
    return jax.lax.scan(lambda total, index: (total + x[index], None), 0.0, group)[0]


@pytest.mark.parametrize(
    "read",
    [
        lambda x, group: x[group].sum(),
        lambda x, group: jnp.take(x, group).sum(),
        lambda x, group: jax.ops.segment_sum(x, group, 3).sum(),
        lambda x, group: jax.vmap(lambda index: x[index])(group).sum(),
        lambda x, group: jax.checkpoint(lambda x: x[group].sum())(x),
        scanned,
    ],
)
def test_indices_that_count_from_one_are_caught(read):
    model = one(lambda x, group: read(x, group) - x @ x, sj.Real(3))
    with pytest.raises(sj.DataError, match=r"(?s)group runs from 1 to 3.*test_model\.py, line"):
        sj.sample(model, {"group": [1, 2, 3]})


def test_an_index_past_the_end_is_caught_in_derived_too():
    model = sj.Model(lambda x: -x @ x, {"x": sj.Real(3)}, derived=lambda x: {"last": x[3]})
    with pytest.raises(sj.DataError, match="derived uses an index"):
        sj.sample(model)


def test_deliberate_reads_out_of_range_are_legal():
    def log_density(x, group):
        guarded = jnp.where(group < 2, x[group], 0) + x[group] * (group < 2)
        filled = x.at[group].get(mode="fill", fill_value=0) + x.at[group].get(mode="clip")
        lower = jnp.zeros((3, 3)).at[jnp.tril_indices(3)].set(1).sum() - 6
        dropped = jnp.zeros(2).at[jnp.arange(2) + 1].set(x, mode="drop")[0]
        skipped = jnp.nansum(x.at[group].get(mode="fill") * jnp.array([0, 1]))
        return (guarded + filled).sum() + lower + dropped + skipped - x @ x / 2

    fit = sj.sample(one(log_density, sj.Real(2)), {"group": [0, 5]}, seed=1)
    assert_mean(fit["x"], [4, 1])


COUNTS = [1, 0, 0, 1, 1, 1, 0, 1]
FORMS = {
    "list": COUNTS,
    "tuple": tuple(COUNTS),
    "float32": np.float32(COUNTS),
    "uint8": np.uint8(COUNTS),
    "bool": np.array(COUNTS, bool),
    "pandas": pd.Series(COUNTS, index=range(10, 18)),
    "nullable": pd.Series(COUNTS, dtype="Int64"),
    "objects": pd.Series(COUNTS, dtype=object),
    "polars": pl.Series(COUNTS),
    "jax": jnp.array(COUNTS, jnp.float32),
}
SIGNED = one(lambda x, y: -((x + (-y) / 3) ** 2).sum())


@pytest.mark.parametrize("form", FORMS)
def test_data_in_any_form_gives_the_draws_of_float64(form):
    expected = sj.sample(SIGNED, {"y": np.float64(COUNTS)}, **QUICK)["x"]
    got = sj.sample(SIGNED, {"y": FORMS[form], "unused": object()}, **QUICK)["x"]
    np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_data_frame_is_data(frame):
    np.testing.assert_array_equal(
        sj.sample(NORMAL, frame(Y), **QUICK)["mu"], sj.sample(NORMAL, Y, **QUICK)["mu"]
    )


def centre(model, data=None):
    return round(sj.sample(model, data, seed=1)["x"].mean())


def test_new_data_needs_no_compilation_and_is_used(compilations):
    model, y = one(lambda x, y, sd: norm.logpdf(y, x, sd).sum()), np.zeros(5)
    assert centre(model, {"y": y, "sd": 0.1}) == 0
    assert compilations
    compilations.clear()
    for k in range(200):
        y[:] = k
        assert centre(model, {"y": y, "sd": 0.1 + k / 1000}) == k
        if k == 10:
            arrays = len(jax.live_arrays())
    assert not compilations
    assert len(jax.live_arrays()) <= arrays + 20


def test_a_function_may_need_its_data_concretely():
    def log_density(x, y, logs):
        steps = jax.lax.scan(lambda total, t: (total + 0 * y[t], None), 0.0, jnp.arange(2))[0]
        return steps + norm.logpdf(np.log(y[y > 0]) if logs else y, x, 0.1).sum()

    model, y = one(log_density), np.array([-1.0, np.e**2])
    assert centre(model, {"y": y, "logs": True}) == 2
    y[1] = np.e**5
    assert centre(model, {"y": y, "logs": True}) == 5
    assert centre(model, {"y": y, "logs": False}) == 74


SHIFT = 0.0


def shifted(x):
    return x - SHIFT


def test_what_a_function_reaches_never_goes_stale(monkeypatch):
    array, counts, table = np.zeros(2), np.zeros(2, np.int32), {"a": [0.0]}
    plain = one(lambda x: norm.logpdf(shifted(x), array + counts + table["a"][0], 0.1).sum())
    assert centre(plain) == 0
    array += 1
    assert centre(plain) == 1
    counts += 2
    assert centre(plain) == 3
    table["a"][0] = 4.0
    assert centre(plain) == 7
    monkeypatch.setitem(globals(), "SHIFT", 8.0)
    assert centre(plain) == 15

    holder = SimpleNamespace(y=np.zeros(2))
    opaque = one(jax.jit(lambda x: norm.logpdf(x, holder.y, 0.1).sum()))
    assert centre(opaque) == 0
    holder.y += 6
    assert centre(opaque) == 6


def loop_body(x, _):
    return x, -((shifted(x) / 0.1) ** 2)


@pytest.mark.parametrize(
    "helper",
    [lambda x: jax.lax.scan(loop_body, x, length=2)[1], jax.jit(lambda x: loop_body(x, None)[1])],
)
def test_nor_does_a_helper_that_jax_has_traced_before(monkeypatch, helper):
    model = one(lambda x: helper(x).sum())
    assert centre(model) == 0
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    assert centre(model) == 5


def test_a_corrected_derivative_rule_is_used():
    def model(slope):
        square = jax.custom_jvp(lambda x: x * x)
        square.defjvp(lambda x, dx: (x[0] * x[0], slope * x[0] * dx[0]))
        return one(lambda x: -square(x))

    with pytest.raises(sj.ModelError, match="gradient"):
        sj.sample(model(np.nan))
    assert centre(model(2.0)) == 0


def test_models_that_close_over_different_arrays_share_a_compilation(compilations):
    def make(y):
        return one(lambda x: norm.logpdf(y, x, 0.1).sum())

    assert centre(make(np.full(7, 1.0))) == 1
    compilations.clear()
    assert centre(make(np.full(7, 9.0))) == 9
    assert not compilations


def test_hundreds_of_separate_scalars():
    names = [f"p{k}" for k in range(500)]
    model = sj.Model(
        lambda **values: norm.logpdf(jnp.stack([values[n] for n in names]), np.arange(500)).sum(),
        dict.fromkeys(names, sj.Real()),
    )
    fit = sj.sample(model, seed=1)
    assert_mean(np.stack([fit[name] for name in names], -1), np.arange(500))
