"""Break a simple substitution cipher."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from sojourn.cli.output import BAD_VERDICT, GOOD
from sojourn.support.errors import ConvergenceWarning, FileError, OptionError
from sojourn.support.files import read_text, replacing, require_writable

if TYPE_CHECKING:
    from sojourn.ciphers import Language

STANDARD_INPUT = Path("-")


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("file", nargs="?", type=Path, help="the ciphertext (default: piped in)")
    source.add_argument("--text", help="the ciphertext itself")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the plaintext")
    language = parser.add_mutually_exclusive_group()
    language.add_argument(
        "--language", default="en", help="en (default), fr, de, es, auto, or a table's file"
    )
    language.add_argument(
        "--train",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="learn the language from this text; may be repeated",
    )
    parser.add_argument("--alphabet", metavar="LETTERS", help="the letters that --train counts")
    parser.add_argument("--save-table", type=Path, metavar="FILE", help="keep what --train learned")
    parser.add_argument(
        "--hint",
        action="append",
        default=[],
        metavar="SYMBOL=LETTER",
        help="a known letter, as in Q=e, or a known word, as in XLQ=the; may be repeated",
    )
    parser.add_argument(
        "--breaks",
        choices=["auto", "kept", "absent", "enciphered"],
        default="auto",
        help="what became of the spaces between words (default: find out)",
    )
    parser.add_argument(
        "--symbols",
        help="those that are enciphered, with spaces between them if any is longer than one "
        "character (default: find out)",
    )
    parser.add_argument(
        "--order", type=int, metavar="N", help="letters in a sequence (default 5; 2 is Diaconis's)"
    )
    parser.add_argument(
        "--effort", type=float, default=1, metavar="N", help="work N times as long before giving up"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")


def run(options: argparse.Namespace) -> int:
    _check(options)
    hints = _hints(options.hint)
    only_training = options.save_table and options.file is None and options.text is None
    text = "" if only_training else _ciphertext(options)
    language = _trained(options) if options.train else options.language
    if only_training:
        saved = {"table": str(options.save_table), "alphabet": language.alphabet}
        words = f"Saved the table for the letters {language.alphabet} to {options.save_table}."
        print(json.dumps(saved) if options.json else words)
        return GOOD

    from sojourn.ciphers import decipher

    listed = (options.symbols or "").split()
    passed_on = {name: getattr(options, name) for name in ("breaks", "order", "effort", "seed")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        symbols = listed if len(listed) > 1 else options.symbols
        result = decipher(text, language=language, hints=hints, symbols=symbols, **passed_on)
    if options.output is not None and result.plaintext:
        with replacing(options.output) as draft:
            draft.write_text(result.plaintext, encoding="utf-8")
    if options.json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        print(result if options.output is None else result.summary())
    return GOOD if result.solved else BAD_VERDICT


def _check(options: argparse.Namespace) -> None:
    if not options.train and (options.save_table or options.alphabet):
        raise OptionError("--save-table and --alphabet need a text to learn from: add --train.")
    taken = [
        path.resolve() for path in (options.file, Path(options.language), *options.train) if path
    ]
    for output in filter(None, (options.output, options.save_table)):
        require_writable(output)
        if output.resolve() in taken:
            raise FileError(f"{output} is already used by this command. Name another file.")
        taken.append(output.resolve())


def _hints(given: list[str]) -> dict[str, str]:
    hints: dict[str, str] = {}
    for hint in given:
        symbols, _, letters = hint.rpartition("=")
        if not symbols or len(letters) not in (1, len(symbols)):
            raise OptionError(f"Write a hint as Q=e, or a whole word as XLQ=the; got {hint!r}.")
        pairs = zip(symbols, letters, strict=True) if len(letters) > 1 else [(symbols, letters)]
        for symbol, letter in pairs:
            if hints.setdefault(symbol, letter.lower()) != letter.lower():
                raise OptionError(
                    f"The hints make {symbol!r} both {hints[symbol]!r} and {letter!r}."
                )
    return hints


def _ciphertext(options: argparse.Namespace) -> str:
    if options.text is not None:
        return str(options.text)
    if options.file is None and sys.stdin.isatty():
        raise OptionError("Give the ciphertext: name its file, pipe it in, or use --text.")
    return _read(options.file or STANDARD_INPUT)


def _read(path: Path) -> str:
    if path != STANDARD_INPUT:
        return read_text(path)
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise FileError("The piped text is not UTF-8. Convert it to UTF-8.") from error


def _trained(options: argparse.Namespace) -> "Language":
    from sojourn.ciphers import Language

    text = "\n".join(map(_read, options.train))
    language = Language.train(text, alphabet=options.alphabet)
    if options.save_table:
        language.save(options.save_table)
    return language
