import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from benchmarks.topics import TEXT, load
from sojourn.cli import main
from sojourn.topics.text.files import Texts
from sojourn.topics.text.tokenising import languages_of, tokenise

THEMES = [["apple", "pear", "café", "plum"], ["cat", "dog", "horse", "mouse"]]
WORDS = sorted(THEMES[0] + THEMES[1])
_random = np.random.default_rng(1)
BAGS = [_random.choice(THEMES[k % 2], 12).tolist() for k in range(12)]
TEXTS = [f"The {', and '.join(bag).title()}; 42!" for bag in BAGS]
ENTRIES = [sorted(Counter(map(WORDS.index, bag)).items()) for bag in BAGS]
TRIPLES = [f"{d} {w + 1} {n}" for d, pairs in enumerate(ENTRIES, 1) for w, n in pairs]
FILES = {
    "plain.txt": "\n".join(TEXTS),
    "windows.txt": "\ufeff" + "\r\n \r\n".join(TEXTS).replace("é", "e\u0301") + "\r\n",
    "table.csv": "id,Text\n" + "".join(f'{k},"{text}"\n' for k, text in enumerate(TEXTS)),
    "titled.csv": "My survey;\n\n id ; Text \n" + "".join(f'x;"{text}"\n;\n' for text in TEXTS),
    "single.csv": "Text\n" + "".join(f'"{text}"\n' for text in TEXTS),
    "long.csv": "id,Text\n" + "".join(f'1,"{text}\n{". " * 70_000}"\n' for text in TEXTS),
    "docword.toy.txt": "\n".join(["12", "8", str(len(TRIPLES)), *TRIPLES, ""]),
    "toy.ldac": "\n".join(f"{len(p)} " + " ".join(f"{w}:{n}" for w, n in p) for p in ENTRIES),
}
ATTACK = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in (FILES | {"vocab.toy.txt": "\n".join(WORDS)}).items():
        Path(name).write_bytes(text.encode())
    return lambda line: (main(["topics", *line.split()]), *capsys.readouterr())


@pytest.fixture
def result(command):
    def run(line):
        status, out, err = command(f"{line} --json -o shares.csv")
        assert status == 0, err
        with open("shares.csv", newline="", encoding="utf-8") as file:
            return json.loads(out), list(csv.reader(file))

    return run


def essence(found, rows):
    return found["log_likelihood"], [t["words"] for t in found["topics"]], [r[1:] for r in rows]


QUICK = "-k 2 --seed 1 --sweeps 30"


def test_it_prints_topics_and_writes_shares(command, result):
    found, (header, *rows) = result(f"plain.txt {QUICK} --top 4")
    assert sorted(sorted(t["words"]) for t in found["topics"]) == sorted(map(sorted, THEMES))
    assert (found["documents"], found["words"], found["tokens"]) == (12, 8, 144)
    assert header == ["document", "topic_0", "topic_1"]
    shares = np.array(rows, float)[:, 1:]
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert np.diff(shares.argmax(axis=1)).all()
    assert " ".join(found["topics"][0]["words"]) in command(f"plain.txt {QUICK} --top 4")[1]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_result(result, name, packed):
    if packed:
        Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    ours = result(f"{name}{'.gz' * packed} {QUICK}")
    assert essence(*ours) == essence(*result(f"plain.txt {QUICK}"))


def test_a_folder_gives_the_same_result(result, command):
    Path("folder/z").mkdir(parents=True)
    for k, text in enumerate(TEXTS[:-1]):
        Path(f"folder/{k:02}.txt").write_text(text.replace(",", "\n"), "utf-8")
    Path("folder/z/last.gz").write_bytes(gzip.compress(TEXTS[-1].encode()))
    for name in ".DS_Store", "photo.png":
        Path("folder", name).write_bytes(b"\xff\0")
    found, rows = result(f"folder {QUICK}")
    assert essence(found, rows) == essence(*result(f"plain.txt {QUICK}"))
    assert (rows[1][0], rows[-1][0]) == ("00.txt", "z/last.gz")
    assert "Left out 1 file not named" in command(f"folder {QUICK}")[2]
    assert "also an input" in command("folder -o folder/00.txt")[2]


def test_words_that_a_topic_never_held_are_not_shown(result):
    found = result(f"plain.txt {QUICK} --sweeps 200")[0]
    assert sorted(sorted(t["words"]) for t in found["topics"]) == sorted(map(sorted, THEMES))


def test_documents_are_named_by_their_line(result):
    assert [row[0] for row in result(f"windows.txt {QUICK}")[1][1:4]] == ["1", "3", "5"]


def test_a_saved_model_is_applied_and_continued(result):
    first = result(f"plain.txt {QUICK} --save model")
    assert result("plain.txt --model model") == first
    Path("new.txt").write_text("Zebra dog cat\nzebra\n")
    found, rows = result("new.txt --model model")
    assert found["tokens"] == 2
    assert "dog" in found["topics"][np.array(rows[1][1:], float).argmax()]["words"][:4]
    assert result("toy.ldac --model model --sweeps 5 --save model")[0]["sweeps"] == 35
    assert sj.LDA.load("model").vocabulary_ == WORDS


def test_options_choose_the_words(result):
    Path("stop.txt").write_text("CAT, Dog\nhorse")
    assert result(f"plain.txt {QUICK} --stop-words stop.txt")[0]["words"] == 5
    assert result(f"plain.txt {QUICK} --language none")[0]["words"] == 10
    assert result(f"plain.txt {QUICK} --min-length 5")[0]["words"] == 3
    assert 1 < result(f"plain.txt {QUICK} --holdout 0.3")[0]["held_out_perplexity"] < 8


def test_ctrl_c_writes_the_results_so_far(command, monkeypatch):
    fit = sj.LDA.fit

    def interrupted(model, *arguments, **options):
        raise sj.Interrupted(fit(model, *arguments, **options))

    monkeypatch.setattr(sj.LDA, "fit", interrupted)
    monkeypatch.setattr(os, "_exit", lambda _: None)
    assert command(f"plain.txt {QUICK} --save model -o shares.csv")[0] == 130
    assert sj.LDA.load("model").n_iter_ == 30
    assert Path("shares.csv").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t see https://a.org/x or me@b.org: MP3s, 3rd", ["don", "mp3s", "or", "see"]),
        ("_New_York_ ﬁne STRAßE co\xadop", ["coop", "fine", "new_york", "straße"]),
        ("<em>Caf&eacute;</em><br />tea&nbsp;&amp; milk", ["café", "milk", "tea"]),
        ("हिन्दी भाषा, Привет", ["привет", "भाषा", "हिन्दी"]),
        ("我们在2005年研究自然语言。", ["我们", "研究", "自然语言"]),
    ],
)
def test_tokenising(text, words):
    assert tokenise(Texts([1], [text]), 2).vocabulary == words


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("The son of the man is on the hill", ["en"]),
        ("L'homme de la maison est dans le jardin", ["fr"]),
        ("Der Mann ist mit dem Hund in den Garten gegangen", ["de"]),
        ("El hombre de la casa está en el jardín con los perros", ["es"]),
        ("我们可以研究语言", ["zh", "en"]),
        ("apple pear", ["en"]),
    ],
)
def test_the_language_is_told_from_the_text(text, codes):
    assert languages_of(tokenise(Texts([1], [text]), 2)) == codes


def test_chinese_without_jieba_says_to_install_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "jieba", None)
    Path("zh.txt").write_text("我们研究语言", "utf-8")
    assert "pip install jieba" in command("zh.txt")[2]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("x.txt", b"", "", "corpus is empty"),
        ("x.txt", b"1 + 2\n...", "", "holds no words"),
        ("x.txt", b"the and\nof", "", "is a stop word"),
        ("x.txt", "café".encode("latin-1"), "", "x.txt is not UTF-8"),
        ("x.txt", "cafe".encode("utf-16-le"), "", "x.txt is not UTF-8"),
        ("x.txt.gz", gzip.compress(b"caf\xe9"), "", ": x.txt.gz is not UTF-8"),
        ("x.txt.gz", gzip.compress(b"apple pear")[:-9], "", "damaged"),
        ("x.csv", b"a,b\ncat dog,pear plum\n", "", "--column"),
        ("x.csv", b"no header is above this\ncat dog\n", "", "reads like a document"),
        ("x.csv", b"id,Text\n1,cat\n", "--column text", "Did you mean 'Text'"),
        ("x.txt", b"1\n2\n1\n1 2 -3\n", "", "count -3 of word 2 in document 1 is negative"),
        ("x.txt", b"1\n2\n1\n1 2 0.5\n", "", "fractional"),
        ("x.txt", b"1\n2\n1\n1 0 1\n", "", "words run from 1 to 2"),
        ("x.txt", b"1\n2\n2\n1 1 1\n", "", "Is it complete"),
        ("x.txt", b"1\n2\n2\n1 1 1\n1 2\n", "", "Line 5"),
        ("x.txt", b"1\n2\n0\n", "", "corpus is empty"),
        ("x.txt", b"999999999999\n2\n1\n1 1 1\n", "", "memory allows"),
        ("x.txt", b"1\n2\n1\n1 1 1\n", "--vocabulary vocab.toy.txt", "has 8 words"),
        ("x.txt", b"1 0:1.5\n", "", "fractional"),
        ("x.txt", b"1 0:1\n2 1:1\n", "", "Line 2"),
        ("x.txt", b"1 8:1\n", "--vocabulary vocab.toy.txt", "words run from 0 to 7"),
        ("x.txt", b"cat", "--format uci", "three lines"),
        ("x.txt", b"cat", "-o x.txt", "also an input"),
        ("x.txt", b"cat", "-o a --report a", "another output"),
        ("x.txt", b"cat", "--report nowhere/a", "does not exist"),
        ("x.txt", b"cat", "-k 0", "--topics must"),
        ("x.txt", b"cat", "--holdout 0.1", "leaves none"),
        ("x.txt", b"cat", "--model plain.txt", "not a topic model"),
        ("x.txt", b"cat", "--model m -k 3", "settled by"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(command, name, content, options, message):
    Path(name).write_bytes(content)
    status, out, err = command(f"{name} {options}")
    assert (status, out) == (1, "")
    assert message in err


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile(result):
    names = ["=1+1", "@SUM(A1)", "-2+3", "007", "a;=b", ATTACK]
    with open("&lt;b&gt;.csv", "w", newline="", encoding="utf-8") as file:
        rows = [
            (name, f"{ATTACK} $topics {text}") for name, text in zip(names, TEXTS, strict=False)
        ]
        csv.writer(file).writerows([("id", "text"), *rows])
    return result(f"&lt;b&gt;.csv --column text --id-column id {QUICK} --report report.html")[1]


def require_inert(page):
    assert ATTACK in page.text
    assert page.text.count("Topics in &lt;b&gt;.csv") == 2
    assert not page.tags["script"] + page.tags["img"]
    assert (page.tags["section"], page.tags["polyline"]) == (3, 1)
    assert sorted(page.links) == ["#topic-0", "#topic-1"]


def test_users_text_stays_text(hostile, command):
    names = [row[0] for row in hostile[1:]]
    assert names == ["'=1+1", "'@SUM(A1)", "'-2+3", "007", "a;=b", ATTACK]
    require_inert(Page(Path("report.html").read_text("utf-8")))
    Path("vocab.toy.txt").write_text("\n".join(["<i>\x1b[2J", *"bcdefgh"]))
    assert "<i>\\x1b[2J" in command(f"toy.ldac {QUICK} --report report.html")[1]
    assert not Page(Path("report.html").read_text("utf-8")).tags["i"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_in_a_browser(hostile, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (tmp_path / "report.html").as_uri()
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", address]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120)
    require_inert(Page(shown.stdout))


@pytest.mark.skipif(
    not TEXT.is_dir(), reason="the corpora are not at SOJOURN_DATA or ../shared/data"
)
class TestRealCorpora:
    def test_published_sizes(self):
        sizes = [(*counts.shape, counts.sum()) for counts in map(load, ["kos", "ap"])]
        assert sizes == [(3430, 6906, 467_714), (2246, 10_473, 435_838)]

    def test_topics_follow_the_sections_of_the_news(self, result):
        rows = result(f"{TEXT}/raw/bbc_news.txt.gz -k 10 --sweeps 40 --seed 1 --threads 2")[1]
        topics = np.array(rows[1:], float)[:, 1:].argmax(axis=1)
        labels = np.array((TEXT / "raw/bbc_news.labels.txt").read_text().split())
        agreeing = sum(max(Counter(labels[topics == k]).values()) for k in set(topics))
        assert agreeing / len(labels) > 0.8  # chance is 0.25
