"""Texts from a file of lines, a folder or a table, gzipped or not."""

import csv
import gzip
import re
import shutil
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten
from typing import Any, NamedTuple

from sojourn.support.errors import DataError, FileError, OptionError
from sojourn.support.files import read_text
from sojourn.support.tables import LOOKED_AT, read_cells
from sojourn.support.text import count, listing, suggestion

TEXT_ENDING = re.compile(r"(\.(txt|text|md|rst|\d+))?", re.IGNORECASE)
# A column with this share of a table's letters is plainly the one that holds the documents.
MAIN_COLUMN = 2 / 3
# In words. A longer header may be the first document, which would then be lost.
LONGEST_NAME = 3
# Python's own limit is 131,072 characters, which a document can pass.
LONGEST_CELL = 2**31 - 1

Note = Callable[[str], None]


class Texts(NamedTuple):
    names: Sequence[Any]
    texts: Sequence[str]


def plain_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A plain file with the content of `path`. Messages still name `path`."""
    if path.suffix.lower() != ".gz":
        yield path
        return
    with TemporaryDirectory() as folder:
        plain = Path(folder) / path.stem
        try:
            with gzip.open(path) as packed, plain.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or "it is damaged, or is not a gzip file"
            raise FileError(f"Cannot read {path}: {cause}.") from error
        try:
            yield plain
        except (DataError, FileError, OptionError) as error:
            raise type(error)(str(error).replace(str(plain), str(path))) from error


def text_of(path: Path) -> str:
    with unpacked(path) as plain:
        text = read_text(plain)
    if "\0" in text:  # UTF-16 can pass for UTF-8 with a zero after each letter
        raise FileError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    return text


def from_lines(text: str) -> Texts:
    """Blank lines are no documents. The others are named by their line."""
    lines = text.split("\n")  # splitlines would also cut at a form feed within a document
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    return Texts(numbers, [lines[number - 1] for number in numbers])


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The text files below a folder, and the other files. Hidden ones are neither."""
    found: tuple[list[Path], list[Path]] = [], []
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts):
            found[not TEXT_ENDING.fullmatch(plain_name(path).suffix)].append(path)
    return found


def from_folder(folder: Path, note: Note) -> Texts:
    paths, others = files_in(folder)
    if others:
        note(
            f"Left out {count(len(others), 'file')} not named .txt, .text, .md or .rst: "
            f"{listing([path.name for path in others])}."
        )
    names = [path.relative_to(folder).as_posix() for path in paths]
    return Texts(names, [text_of(path) for path in paths])


def from_table(path: Path, column: str | None, id_column: str | None, note: Note) -> Texts:
    """Without `id_column`, documents are named by their row, from 1."""
    csv.field_size_limit(LONGEST_CELL)
    header, rows, _ = read_cells(path)

    def cells(name: str) -> list[str]:
        if (name := unicodedata.normalize("NFKC", name).strip()) not in header:
            raise OptionError(f"{path} has no column {name!r}. {suggestion(name, header)}")
        if header.count(name) > 1:
            raise DataError(f"{path} has {header.count(name)} columns named {name!r}.")
        return rows[header.index(name)].tolist()

    if column is None:
        column = _main_column(path, header, rows)
        note(f"The documents are the column {column!r}.")
    return Texts(range(1, len(rows) + 1) if id_column is None else cells(id_column), cells(column))


def _main_column(path: Path, header: list[str], rows: Any) -> str:
    letters = [sum(map(str.isalpha, "".join(rows[key].iloc[:LOOKED_AT]))) for key in rows]
    name = header[letters.index(max(letters))]
    if len(name.split()) > LONGEST_NAME:
        raise OptionError(
            f"The header of {path} seems to be {shorten(name, 60)!r}, which reads like a document. "
            "If it is the column's name, give it with --column. If not, put the name on the first "
            "line and leave no blank lines, or read each line as a document with --format lines."
        )
    if max(letters) < MAIN_COLUMN * sum(letters):
        raise OptionError(
            f"Say with --column which column of {path} holds the documents. "
            f"Its columns are {listing([repr(name) for name in header], 12)}."
        )
    return name
