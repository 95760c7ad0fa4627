"""Builds the language tables that ship with sojourn.decipher, from books in the public domain.

The books are Project Gutenberg's, without its header and footer, as gzipped UTF-8 text. The same
books give the same counts.
"""

import argparse
import gzip
import os
import string
from pathlib import Path

from sojourn.ciphers.language import SHIPPED, TABLES, Language, plain_letters

DATA = Path(os.environ.get("SOJOURN_DATA", Path(__file__).parents[2] / "shared" / "data"))
# With their numbers at Project Gutenberg. The Adventures of Sherlock Holmes (1661) must stay out:
# the benchmark takes its passages from there.
BOOKS = {
    "en": {
        "english/war_and_peace": 2600,
        "english/moby_dick": 2701,
        "english/tale_of_two_cities": 98,
        "english/pride_and_prejudice": 1342,
    },
    "fr": {"french/madame_bovary": 14155},
    "de": {"german/effi_briest": 5323},
    "es": {"spanish/don_quijote": 2000},
}
SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def read_book(name: str) -> str:
    return gzip.decompress((DATA / "text" / f"{name}.txt.gz").read_bytes()).decode()


def train(code: str, text: str) -> Language:
    if code == "en":  # its accents are all in Russian and French names
        text = text.translate({ord(character): plain_letters(character) for character in set(text)})
    if code == "de":  # ciphers in 26 letters write "für" as "fuer" or as "fur", so learn both
        lines = text.lower().splitlines()
        lines[::3] = [line.translate(SPELLED_OUT) for line in lines[::3]]
        text = "\n".join(lines)
    return Language.train(text, name=SHIPPED[code], alphabet=string.ascii_lowercase)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=TABLES, help="where they go")
    folder = parser.parse_args().folder
    if not DATA.is_dir():
        parser.error(f"There is no data at {DATA}. Set SOJOURN_DATA to its folder.")
    for code, books in BOOKS.items():
        language = train(code, "\n".join(map(read_book, books)))
        language.save(path := folder / f"{code}.npz")
        print(f"{language}, accents {''.join(language.accents)!r}: {path.stat().st_size:,} bytes")
