"""Sample the model that a Python file defines."""

import argparse
import runpy
import sys
import traceback
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from sojourn.cli.output import INTERRUPTED, show
from sojourn.support.errors import ConvergenceWarning, FileError, Interrupted, ModelError
from sojourn.support.files import require_writable

PASSED_ON = {
    "chains": (int, "number of chains (default 4)"),
    "draws": (int, "draws a chain (default 1,000, doubled until the verdict is good)"),
    "warmup": (int, "tuning iterations a chain (default: until the tuning has settled)"),
    "target_ess": (float, "ESS that a good verdict needs (default 400)"),
    "max_seconds": (float, "stop after this long, with the draws so far"),
    "seed": (int, "the same seed gives the same draws"),
    "threads": (int, "chains that run at once (default: one a core)"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        help="a Python file that defines `model`, and may define `data` and `kernel`",
    )
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a .json, .csv or .npz file; may be repeated, and later files win",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the draws (netCDF)")
    for name, (kind, text) in PASSED_ON.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    parser.add_argument("--all", action="store_true", help="print every row of a long table")


def run(options: argparse.Namespace) -> int:
    from sojourn.model.data import by_name
    from sojourn.run.sample import sample
    from sojourn.support.data_files import read_data

    output = options.output
    if output is not None:
        require_writable(output)
        if output.resolve() in [path.resolve() for path in (options.model, *options.data)]:
            raise FileError(f"{output} is one of the inputs. Name another file for the draws.")
    from_files = {name: v for path in options.data for name, v in read_data(path).items()}
    given = {name: value for name in PASSED_ON if (value := getattr(options, name)) is not None}
    # Whatever the user's code prints must not mix with the result.
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        defined = _run_file(options.model)
        try:
            data = by_name(defined.get("data")) | from_files
            fit = sample(defined["model"], data, kernel=defined.get("kernel"), **given)
        except Interrupted as interruption:
            fit = interruption.fit
    # An interrupt before the first draw has nothing to keep, and must not cost an earlier result.
    try:
        if output is not None and fit.draws:
            fit.save(output)
    finally:
        status = show(fit, options.json, options.all)
    return INTERRUPTED if fit.interrupted else status


def _run_file(path: Path) -> dict[str, Any]:
    from sojourn.model.model import Model

    if not path.is_file():
        raise FileError(f"Cannot read {path}: there is no such file.")
    sys.path.insert(0, str(path.resolve().parent))  # as `python FILE` does, for its own imports
    try:
        defined = runpy.run_path(str(path), run_name="sojourn_model")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f" on line {lines[-1]}" if lines else ""
        raise ModelError(f"{path} raised {type(error).__name__}{place}: {error}") from error
    if not isinstance(defined.get("model"), Model):
        raise ModelError(f"{path} must define `model = sj.Model(log_density, params)`.")
    return defined
