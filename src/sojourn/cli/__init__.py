"""The `sojourn` command. Each command's file imports its heavy libraries only when it runs."""

import argparse
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from sojourn import __version__
from sojourn.cli.output import BAD_INPUT, INTERRUPTED
from sojourn.support.errors import SojournError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="sojourn",
        description="Markov chain Monte Carlo that says whether the answer can be trusted.",
        epilog="Exit status: 0 good, 1 bad input, 2 bad usage, 3 bad verdict, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"sojourn {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(__path__):
        if not hasattr(command := import_module(f"{__name__}.{name}"), "configure"):
            continue
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(own)
        own.add_argument("--json", action="store_true", help="print the result as JSON")
        own.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, in a narrow locale
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except SojournError as error:
        print(f"sojourn: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:  # as after `| head`; without this, Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BAD_INPUT
    except KeyboardInterrupt:
        status = INTERRUPTED
    if status == INTERRUPTED:
        os._exit(status)  # an ordinary exit would wait for the chunks that are still running
    return status
