import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import sojourn as sj
from sojourn.cli import main

MODEL = """
import sojourn as sj

print("loading")
model = sj.Model(lambda mu, y, sd: -(((y - mu) / sd) ** 2).sum() / 2, {"mu": sj.Real()})
data = {"sd": 0.1, "y": [0.0, 0.0]}
"""
# A test runner in the background passes on its deafness to Ctrl-C.
AS_IN_A_SHELL = (
    "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "runpy.run_module('sojourn')"
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "model.py").write_text(MODEL)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_every_format_of_data_gives_the_same_result(command, tmp_path):
    (tmp_path / "d.json").write_text('{"y": [1.5, 2.5]}')
    (tmp_path / "d.csv").write_text("y;note\n1,5;a\n2,5;b\n")
    np.savez(tmp_path / "d.npz", y=[1.5, 2.5])
    results = [
        command(f"sample model.py --data d.{kind} --seed 1 --json")
        for kind in ("json", "csv", "npz")
    ]
    assert results[0] == results[1] == results[2]
    status, out, err = results[0]
    assert (status, err) == (0, "loading\n")
    row = json.loads(out)["summary"]["mu"]
    assert abs(row["mean"] - 2) < 4.5 * row["mcse_mean"]


def test_a_model_file_may_choose_its_kernel(command, tmp_path):
    (tmp_path / "sliced.py").write_text(MODEL + "kernel = sj.Slice()")
    assert json.loads(command("sample sliced.py --seed 1 --json")[1])["sampler"].startswith("Slice")


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--draws 20", 3)])
def test_summary_repeats_what_sample_printed(command, options, status):
    sampled = command(f"sample model.py -o fit.nc --seed 1 {options}")
    assert sampled[0] == status
    assert command("summary fit.nc") == (status, sampled[1], "")
    assert json.loads(command("summary fit.nc --json")[1])["converged"] == (status == 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample nothing.py", "no such file"),
        ("sample empty.py", "must define `model"),
        ("sample broken.py", "NameError on line 2"),
        ("sample model.py --data nothing.csv", "No such file"),
        ("sample model.py --data bad.csv", "'x' on line 4"),
        ("sample model.py -o nowhere/fit.nc", "does not exist"),
        ("sample model.py -o model.py", "one of the inputs"),
        ("sample model.py --chains 0", "chains must be"),
        ("summary model.py", "not a netCDF file"),
    ],
)
def test_bad_input_gets_one_clear_line(command, tmp_path, line, message):
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "broken.py").write_text("\nmodel = oops\n")
    (tmp_path / "bad.csv").write_text("y\n1\n2\nx\n")
    status, out, err = command(line)
    assert (status, out) == (1, "")
    assert message in err.splitlines()[-1]


def test_a_terminal_shows_progress_and_ctrl_c_writes_the_draws(command, tmp_path):
    pty = pytest.importorskip("pty")
    slow = "import numpy\ndata['y'] = numpy.zeros(100_000)"
    (tmp_path / "model.py").write_text(MODEL + slow)
    screen, terminal = pty.openpty()
    line = "sample model.py --draws 5000000 --seed 1 -o fit.nc"
    with subprocess.Popen(
        [sys.executable, "-c", AS_IN_A_SHELL, *line.split()],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"of 5,000,000") < 5:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.stdout.read()
    os.close(screen)
    assert process.returncode == 130
    assert 0 < sj.load("fit.nc").draws < 5_000_000
