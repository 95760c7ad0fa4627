"""From text to counts of words."""

import html
import logging
import re
import unicodedata
import warnings
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from sojourn.support.errors import DataError
from sojourn.topics.text.documents import Documents
from sojourn.topics.text.files import Texts

LANGUAGES = {"en": "English", "fr": "French", "de": "German", "es": "Spanish", "zh": "Chinese"}
# Prose is about half stop words. With far fewer it is in no known language, or was cleaned already.
LEAST_STOP_SHARE = 0.1
# Below this share of the characters, Chinese is a stray quotation, and jieba is not asked for.
LEAST_CHINESE_SHARE = 0.01
HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f]")
NOT_WORDS = re.compile(
    r"(?:https?://|www\.)[!-~]+"
    r"|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+"
    r"|</?(?:br|div|em|h\d|img|li|ol|span|strong|td|tr|ul)\b|\b(?:class|href|src|style)=",
    re.ASCII,
)
"""Web and mail addresses, and the commonest remains of HTML."""
JOINERS = "\u200c\u200d"


def normal(text: str) -> str:
    return unicodedata.normalize("NFKC", html.unescape(text)).lower().replace("\xad", "")


def tokenise(source: Texts, shortest: int) -> Documents:
    """A word is a run of letters, digits and underscores that starts with a letter."""
    # What lies between spaces recurs, so each distinct stretch is taken apart only once.
    in_documents, stretches = _count(text.split() for text in source.texts)
    stretches = [normal(stretch) for stretch in stretches]
    runs = _runs_pattern("".join(stretches)).findall
    cut = _segmenter(stretches, in_documents.sum(axis=0))

    def words(stretch: str) -> Iterable[str]:
        found = [stretch] if stretch.isalpha() else runs(NOT_WORDS.sub(" ", stretch))
        if cut is not None:
            found = [part for run in found for part in (cut(run) if HAN.search(run) else [run])]
        bare = (run.strip("_") for run in found)
        return [word for word in bare if len(word) >= shortest and word[0].isalpha()]

    in_stretches, vocabulary = _count(map(words, stretches))
    counted = Documents(in_documents @ in_stretches, vocabulary, *source)
    return counted.over(sorted(vocabulary))


def listed_words(text: str) -> set[str]:
    """The words of a list, however it is set out."""
    text = normal(text)
    return {*text.split(), *_runs_pattern(text).findall(text)}


def stop_words(language: str) -> set[str]:
    return set((files(__package__) / "stop_words" / f"{language}.txt").read_text("utf-8").split())


def languages_of(documents: Documents) -> list[str]:
    """The language whose stop words are commonest, and Chinese too if there is any."""
    totals = dict(zip(documents.vocabulary, documents.counts.sum(axis=0).tolist(), strict=True))
    found = {code: sum(totals.get(word, 0) for word in stop_words(code)) for code in LANGUAGES}
    chinese = ["zh"] if found.pop("zh") else []
    best = max(found, key=found.__getitem__)
    return [*chinese, best if found[best] >= LEAST_STOP_SHARE * sum(totals.values()) else "en"]


def _count(rows: Iterable[Iterable[str]]) -> tuple[Any, list[str]]:
    """A matrix of how often each row has each item, and the items of its columns."""
    columns: dict[str, int] = defaultdict(count().__next__)
    indices, ends = array("i"), array("q", [0])
    for row in rows:
        indices.extend(map(columns.__getitem__, row))
        ends.append(len(indices))
    parts = np.ones(len(indices), np.int32), np.asarray(indices), np.asarray(ends)
    return sparse.csr_array(parts, shape=(len(ends) - 1, len(columns))), list(columns)


def _runs_pattern(text: str) -> re.Pattern[str]:
    r"""Python's \w leaves out combining marks, which would cut up words in Hindi or Tamil."""
    marks = "".join(sign for sign in set(text) if unicodedata.category(sign).startswith("M"))
    return re.compile(rf"[\w{marks}{JOINERS}]+")


def _segmenter(stretches: list[str], repeats: np.ndarray) -> Callable[[str], Iterable[str]] | None:
    chinese = repeats @ [0 if text.isascii() else len(HAN.findall(text)) for text in stretches]
    if chinese <= LEAST_CHINESE_SHARE * (repeats @ [len(text) for text in stretches]):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # its source predates today's Python
            import jieba
    except ImportError as error:
        raise DataError(
            "The text is Chinese, and finding its words needs jieba: pip install jieba"
        ) from error
    jieba.setLogLevel(logging.WARNING)
    return jieba.cut
