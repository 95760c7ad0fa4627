"""A trained model, and its file: a NumPy .npz of plain arrays, one of which holds JSON."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sojourn.support.errors import FileError
from sojourn.support.files import replacing
from sojourn.topics.priors import LEAST_PRIOR, MOST_PRIOR

FORMAT_VERSION = 1
FORMAT_KEY = "sojourn_lda_format"


class Fitted(NamedTuple):
    """Each field is the estimator's attribute of that name with an underscore after it."""

    components: np.ndarray
    doc_topic_prior: np.ndarray
    topic_word_prior: float
    word_counts: np.ndarray
    assignments: np.ndarray
    log_likelihood: np.ndarray
    vocabulary: list[str] | None
    fingerprint: int
    seed: int


def save(path: Path, fitted: Fitted, extras: dict[str, Any]) -> None:
    arrays = {name: v for name, v in fitted._asdict().items() if isinstance(v, np.ndarray)}
    plain = {name: v for name, v in fitted._asdict().items() if name not in arrays}
    text = json.dumps({"fitted": plain, "extras": extras}, default=lambda value: value.tolist())
    members: dict[str, Any] = {FORMAT_KEY: FORMAT_VERSION, "json": np.bytes_(text), **arrays}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **members)


def read(path: Path) -> tuple[Fitted, dict[str, Any]]:
    foreign = FileError(f"{path} is damaged, or is not a topic model that sojourn saved.")
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False).items())
        if (version := int(arrays.pop(FORMAT_KEY))) > FORMAT_VERSION:
            raise FileError(
                f"{path} is in format {version}, and this sojourn reads up to {FORMAT_VERSION}. "
                "Upgrade sojourn."
            )
        described = json.loads(arrays.pop("json").item())
        fitted = Fitted(**arrays, **described["fitted"])
        if not _is_sound(fitted):
            raise foreign
        return fitted, described["extras"]
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, EOFError) as error:
        raise foreign from error
    except (zipfile.BadZipFile, zlib.error) as error:
        raise foreign from error


def _is_sound(fitted: Fitted) -> bool:
    """The compiled loops check no bounds, so what they will index by is checked here."""
    topics, words = fitted.components.shape
    priors = np.append(fitted.doc_topic_prior, fitted.topic_word_prior)
    return bool(
        fitted.doc_topic_prior.shape == (topics,)
        and fitted.word_counts.shape == (words,)
        and fitted.assignments.shape == (fitted.word_counts.sum(),)
        and fitted.assignments.dtype == np.uint16
        and fitted.assignments.max() < topics
        and (fitted.vocabulary is None or len(fitted.vocabulary) == words)
        and ((priors >= LEAST_PRIOR) & (priors <= MOST_PRIOR)).all()
        and np.isfinite(fitted.components).all()
    )
