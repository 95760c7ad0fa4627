"""From a path to documents that are ready for the model."""

from pathlib import Path
from typing import NamedTuple

from sojourn.support.errors import DataError, OptionError
from sojourn.support.options import require_whole
from sojourn.support.text import count, listing
from sojourn.topics.text import bags, files, tokenising
from sojourn.topics.text.documents import Documents
from sojourn.topics.text.files import Note

# A word in one document only links it to no other. A small corpus has few other words, though.
LEAST_DOCUMENTS, SMALL_CORPUS = 2, 50


class Reading(NamedTuple):
    format: str | None
    column: str | None
    id_column: str | None
    vocabulary: Path | None
    language: str | None
    stop_words: list[Path]
    min_documents: int | None
    min_length: int


def load(path: Path, reading: Reading, known_words: list[str] | None, note: Note) -> Documents:
    """With `known_words`, those are the columns; otherwise all but stop words and rare words."""
    require_whole("--min-documents", reading.min_documents)
    require_whole("--min-length", reading.min_length)
    source = _source(path, reading, note)
    if not source.names:
        raise DataError(f"The corpus is empty: {path} holds no documents.")
    if isinstance(source, files.Texts):
        if reading.vocabulary is not None:
            raise OptionError(f"--vocabulary is for UCI and LDA-C files, and {path} is text.")
        source = tokenising.tokenise(source, reading.min_length if known_words is None else 1)
    if not source.counts.nnz:
        rule = f" of {reading.min_length} or more letters (--min-length)" if source.texts else ""
        raise DataError(f"The corpus is empty: {path} holds no words{rule}.")
    documents = _pruned(source, reading, note) if known_words is None else source.over(known_words)
    if not documents.counts.nnz:
        raise DataError(
            f"The corpus is empty: every word of {path} is a stop word or is too rare. "
            "Try --language none or --min-documents 1."
            if known_words is None
            else f"The model knows none of the words of {path}."
        )
    if empty := int((documents.counts.sum(axis=1) == 0).sum()):
        note(f"No word is left in {count(empty, 'document')}; the shares there are the prior's.")
    return documents


def _source(path: Path, reading: Reading, note: Note) -> files.Texts | Documents:
    form, columns = reading.format, (reading.column, reading.id_column)
    if path.is_dir():
        if form or any(columns):
            raise OptionError(f"{path} is a folder, so it has no --format and no columns.")
        return files.from_folder(path, note)
    tabular = files.plain_name(path).suffix.lower() in (".csv", ".tsv")
    if form == "csv" or (form is None and (tabular or any(columns))):
        with files.unpacked(path) as plain:
            return files.from_table(plain, *columns, note)
    text = files.text_of(path)
    if (form := form or bags.format_of(text)) == "lines":
        return files.from_lines(text)
    if (words := reading.vocabulary) is None:
        words = bags.vocabulary_beside(path)
        note(f"The words are from {words}." if words else "Name the words with --vocabulary.")
    return (bags.from_uci if form == "uci" else bags.from_ldac)(path, text, words)


def _pruned(documents: Documents, reading: Reading, note: Note) -> Documents:
    """Counts that come ready-made lose only the words that an option names."""
    raw = documents.texts is not None
    if reading.language is None:
        languages = tokenising.languages_of(documents) if raw else []
    else:
        languages = [] if reading.language == "none" else [reading.language]
    stop_words = set().union(
        *map(tokenising.stop_words, languages),
        *(tokenising.listed_words(files.text_of(path)) for path in reading.stop_words),
    )
    usual = LEAST_DOCUMENTS if len(documents.names) >= SMALL_CORPUS else 1
    least = reading.min_documents or (usual if raw else 0)
    dropped = [f"{tokenising.LANGUAGES[code]} stop words" for code in languages]
    dropped += [f"words in fewer than {least} documents"] * (least > 1)
    if dropped:
        note(f"Left out {listing(dropped)}.")
    return documents.without(stop_words, least)
