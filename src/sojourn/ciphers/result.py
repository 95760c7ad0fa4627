"""What `decipher` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

COLUMNS = 13


@dataclass(frozen=True)
class Decipherment:
    """The best reading of a ciphertext, and whether to believe it."""

    plaintext: str
    key: dict[Any, str]
    """The letter for each symbol."""
    confidence: dict[Any, float]
    """For each symbol, the probability that its letter is right."""
    problems: list[str]
    """Why the text counts as unsolved, in plain sentences."""
    language: str
    breaks: str | None = None
    """Whether word breaks were found 'kept', 'enciphered' or 'absent'."""
    evidence: float | None = None
    """The log odds, in nats, that this is the language under this key, against random symbols."""
    trace: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False, compare=False)
    """The log likelihood of the coldest chain after each sweep."""

    @property
    def solved(self) -> bool:
        return not self.problems

    def as_json(self) -> dict[str, Any]:
        names = "solved", "plaintext", "key", "confidence", "problems", "language", "breaks"
        fields = {name: getattr(self, name) for name in (*names, "evidence")}
        for name in "key", "confidence":
            fields[name] = {str(symbol): value for symbol, value in fields[name].items()}
        return fields

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.plaintext.rstrip(), self.summary()]))

    def summary(self) -> str:
        """The key in the order of the alphabet, with its confidence, and the verdict."""
        columns = [("symbol", "letter", "confidence")] + [
            (_visible(str(symbol)), _visible(letter), f"{self.confidence[symbol]:.2f}")
            for symbol, letter in sorted(self.key.items(), key=lambda item: item[1])
        ]
        parts = [
            _block([columns[0], *columns[start : start + COLUMNS]])
            for start in range(1, len(columns), COLUMNS)
        ]
        if self.solved:
            verdict = f"solved, as {self.language} with word breaks {self.breaks}."
        else:
            verdict = f"UNSOLVED. {' '.join(self.problems)}"
        return "\n\n".join([*parts, f"Verdict: {verdict}"])


def _visible(text: str) -> str:
    return repr(text) if text.isspace() or not text.isprintable() else text


def _block(columns: list[tuple[str, str, str]]) -> str:
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(" ".join(row).rstrip() for row in zip(*padded, strict=True))
