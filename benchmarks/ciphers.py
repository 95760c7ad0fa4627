"""Reruns the figures of docs/ciphers.md, and prints their tables."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.resources import files
from itertools import pairwise, product
from os import environ
from string import ascii_lowercase as LETTERS

import numpy as np

import sojourn as sj
from scripts.build_language_tables import BOOKS, DATA, read_book, train
from sojourn.ciphers.language import plain_letters

UNSEEN = "english/sherlock_holmes"
CELLS = list(product((250, 100), (True, False)))


def table(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.translate({ord(c): plain_letters(c) for c in set(text)}))


@cache
def unseen() -> list[str]:
    return words(read_book(UNSEEN))


def ciphers(book: list[str], letters: int, spaces: bool, number: int) -> Iterator[tuple[str, str]]:
    """Ciphertexts with their plaintexts. Each starts at a random word, and has a random key."""
    chance = random.Random(f"{letters} {spaces}")
    for _ in range(number):
        start = chance.randrange(len(book) - letters)
        found = re.match(f"(?: ?[a-z]){{{letters}}}", " ".join(book[start : start + letters]))
        plain = found[0] if spaces else found[0].replace(" ", "")
        yield plain.translate(str.maketrans(LETTERS, "".join(chance.sample(LETTERS, 26)))), plain


def share_right(answer: str, plain: str) -> float:
    return np.mean([ours == true for ours, true in zip(answer, plain, strict=True) if true != " "])


def trial(solve: Callable[[str], object], cases: Iterator[tuple[str, str]]) -> tuple[list, ...]:
    """The results, the shares of letters right, and the seconds."""
    results, shares, seconds = [], [], []
    for cipher, plain in cases:
        start = time.perf_counter()
        results.append(solve(cipher))
        seconds.append(time.perf_counter() - start)
        shares.append(share_right(results[-1].plaintext, plain))
    return results, shares, seconds


def ours(**options: object) -> Callable[[str], object]:
    solve = partial(sj.decipher, seed=0, progress=False, **options)
    solve(next(ciphers(unseen(), 1000, True, 1))[0])  # compiles, and smooths the tables
    return solve


def accuracy(number: int) -> None:
    names = "letters right", "solved", "solved, under 90% right", "median s", "slowest s"
    table("letters", "spaces", *names)
    claims = []
    for letters, spaces in [*CELLS, (50, True), (50, False)]:
        cases = list(ciphers(unseen(), letters, spaces, number))
        results, shares, seconds = trial(ours(), cases)
        solved = np.array([result.solved for result in results])
        wrongly = (solved & (np.array(shares) < 0.9)).sum()
        times = f"{np.median(seconds):.3f}", f"{max(seconds):.2f}"
        row(
            letters,
            "yes" if spaces else "no",
            f"{np.mean(shares):.2%}",
            solved.sum(),
            wrongly,
            *times,
        )
        for result, (cipher, plain) in zip(results, cases, strict=True):
            true = dict(zip(cipher, plain, strict=True))
            claims += [(result.confidence[s], true.get(s) == result.key[s]) for s in result.key]
    print()
    table("confidence", "symbols", "mean confidence", "right")
    confidence, right = np.transpose(claims)
    for low, high in pairwise([0, 0.5, 0.8, 0.95, 1]):
        inside = (confidence >= low) & ((confidence < high) | (high == 1))
        means = (f"{values[inside].mean():.3f}" for values in (confidence, right))
        row(f"{low} to {high}", f"{inside.sum():,}", *means)


def subbreaker() -> Callable[[str], object]:
    from subbreaker.breaker import Breaker

    with (files("subbreaker") / "quadgram" / "EN.json").open() as file:
        return Breaker(file).break_cipher


def peers(length: int, number: int) -> None:
    solvers = ours(), ours(order=2), subbreaker()
    table("letters", "spaces", "sojourn", "sojourn, `order=2`", "subbreaker")
    random.seed(0)
    for letters, spaces in product([length], (True, False)):
        trials = (trial(solve, ciphers(unseen(), letters, spaces, number)) for solve in solvers)
        cells = (f"{np.mean(right):.1%} in {np.median(took):.3f} s" for _, right, took in trials)
        row(letters, "yes" if spaces else "no", *cells)


def gold_bug(_: int) -> None:
    story = json.loads((DATA / "text" / "ciphers" / "gold_bug.json").read_text("utf-8"))
    results = [sj.decipher(story["ciphertext"], seed=seed) for seed in range(20)]
    shares = [share_right(result.plaintext, story["plaintext"]) for result in results]
    print(f"Letters right over 20 seeds: {min(shares):.1%} to {max(shares):.1%}.\n\n{results[0]}")


def other_text(number: int) -> None:
    """Each other language has one book, so its last tenth is held out of a table made for this."""
    table("text", *(f"{letters}, {'spaces' if spaces else 'none'}" for letters, spaces in CELLS))
    news = words(read_book("raw/bbc_news"))
    sources = {"BBC news": (news[len(news) // 2 :], "en")}
    for code in "fr", "de", "es":
        text = "\n".join(map(read_book, BOOKS[code]))
        language = train(code, text[: (cut := len(text) * 9 // 10)])
        sources[language.name] = words(text[cut:]), language
    for name, (book, language) in sources.items():
        solve = partial(sj.decipher, language=language, seed=0, progress=False)
        row(name, *(f"{np.mean(trial(solve, ciphers(book, *c, number))[1]):.1%}" for c in CELLS))


def impostors(number: int) -> None:
    chance = random.Random(0)

    def vigenere(text: str, period: int) -> str:
        shifts = chance.sample(range(26), period)
        moved = (LETTERS[(ord(c) + shifts[k % period]) % 26] for k, c in enumerate(text))
        return "".join(" " if c == " " else new for c, new in zip(text, moved, strict=True))

    french = words(read_book("french/madame_bovary"))
    kinds = {
        "random letters": (unseen(), lambda text: "".join(chance.choices(LETTERS, k=len(text)))),
        "a transposition": (unseen(), lambda text: "".join(chance.sample(text, len(text)))),
        "Vigenère, period 2": (unseen(), partial(vigenere, period=2)),
        "written backwards": (unseen(), lambda text: text[::-1]),
        "French, read as English": (french, str),
    }
    table("text", "tried", "called solved", "most evidence")
    for name, (book, spoil) in kinds.items():
        cells = product((40, 100), (True, False))
        texts = [
            spoil(text) for cell in cells for text, _ in ciphers(book, *cell, number // 20 or 1)
        ]
        results = [sj.decipher(text, seed=0, progress=False) for text in texts]
        most = max(result.evidence for result in results)
        row(name, len(results), sum(result.solved for result in results), f"{most:.1f}")


def launch(_: int) -> None:
    """The command, from a new process to its answer."""
    key = "".join(random.Random(0).sample(LETTERS, 26))
    whole = read_book(UNSEEN).translate(str.maketrans(LETTERS + LETTERS.upper(), key + key.upper()))
    table("ciphertext", "seconds")
    with tempfile.TemporaryDirectory() as folder:

        def seconds(text: str) -> float:
            command = [sys.executable, "-m", "sojourn", "decipher", "--seed", "0"]
            settings = environ | {"NUMBA_CACHE_DIR": folder}
            start = time.perf_counter()
            subprocess.run(
                command, input=text.encode(), env=settings, check=True, capture_output=True
            )
            return time.perf_counter() - start

        short = whole[100_000:100_320]
        row("320 characters, on the first launch ever", f"{seconds(short):.2f}")
        for text in short, whole, 20 * whole:
            row(f"{len(text):,} characters", f"{np.median([seconds(text) for _ in range(3)]):.2f}")


FIGURES = {f.__name__: f for f in (accuracy, gold_bug, other_text, impostors, launch)}
FIGURES |= {f"peers_{length}": partial(peers, length) for length in (250, 100)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ciphers", description=__doc__)
    parser.add_argument("figures", nargs="*", help=f"of {', '.join(FIGURES)}; by default, all")
    parser.add_argument("--passages", type=int, default=100, help="of each kind (default 100)")
    options = parser.parse_args()
    if unknown := set(options.figures) - set(FIGURES):
        parser.error(f"there is no figure {unknown.pop()!r}")
    if not DATA.is_dir():
        parser.exit(
            message=f"Skipped: there is no data at {DATA}. Set SOJOURN_DATA to its folder.\n"
        )
    warnings.simplefilter("ignore", sj.ConvergenceWarning)
    for figure in options.figures or FIGURES:
        print(f"\n## {figure}\n")
        FIGURES[figure](options.passages)
