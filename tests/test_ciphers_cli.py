"""`sojourn decipher`."""

import io
import json
import shlex
import sys
import unicodedata

import pytest

from sojourn.cli import main
from tests.test_ciphers import ABROAD, IMPOSTORS, PROSE, scrambled
from tests.test_ciphers_languages import CYRILLIC, invented


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cipher.txt").write_text(scrambled(PROSE))
    (tmp_path / "latin1.txt").write_text(ABROAD["fr"], "latin-1")

    def run(line, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        return main(["decipher", "--seed", "1", *shlex.split(line)]), *capsys.readouterr()

    return run


def test_a_file_a_pipe_and_an_argument_give_the_same_result(command):
    status, out, err = first = command("cipher.txt")
    assert (status, err) == (0, "")
    assert out.startswith(PROSE)
    assert out.endswith("Verdict: solved, as English with word breaks kept.\n")
    assert command("", scrambled(PROSE).replace("\n", "\r\n").encode("utf-8-sig")) == first
    assert command(f"--text {shlex.quote(scrambled(PROSE))}") == first


def test_json_and_the_output_file_hold_the_plaintext(command, tmp_path):
    decomposed = unicodedata.normalize("NFD", scrambled(ABROAD["fr"]))
    result = json.loads(command("--language french --json -o plain.txt", decomposed.encode())[1])
    assert result["plaintext"] == (tmp_path / "plain.txt").read_text("utf-8") == ABROAD["fr"]
    assert result["solved"]
    assert result["key"][scrambled("e")] == "e"
    assert result["confidence"][scrambled("e")] > 0.99


def test_hints_are_letters_or_words(command):
    line = f"cipher.txt --json --hint {scrambled('the')}=the --hint {scrambled('k')}=x"
    assert json.loads(command(line)[1])["plaintext"] == PROSE.replace("k", "x")


def test_an_unsolved_text_has_status_3(command):
    status, out, err = command(f"--text {IMPOSTORS['random']} --effort 0.05")
    assert (status, err) == (3, "")
    assert "Verdict: UNSOLVED. No key" in out


def test_a_table_is_trained_for_one_use_or_saved(command, tmp_path):
    letters = CYRILLIC[:20]
    (tmp_path / "book.txt").write_text(invented(letters, 5000, seed=1), "utf-8")
    cipher = scrambled(plain := invented(letters, 120, seed=2), letters, letters).encode()
    assert command("--train book.txt --save-table table.npz")[0] == 0
    assert command("--language table.npz", cipher)[1].startswith(plain)
    assert command("--train book.txt", cipher)[1].startswith(plain)
    assert command("--train book.txt --save-table table.npz -", cipher)[1].startswith(plain)


@pytest.mark.parametrize(
    ("line", "piped", "message"),
    [
        ("latin1.txt", b"", "latin1.txt is not UTF-8"),
        ("", "é".encode("utf-16"), "not UTF-8"),
        ("cipher.txt --train latin1.txt", b"", "latin1.txt is not UTF-8"),
        ("missing.txt", b"", "Cannot read missing.txt"),
        ("", b"", "empty"),
        ("--text 'Xyz qrs'", b"", "too short"),
        ("cipher.txt -o cipher.txt", b"", "already used"),
        ("cipher.txt --save-table t.npz", b"", "add --train"),
        ("cipher.txt --language cipher.txt", b"", "not a language table"),
        ("cipher.txt --hint q", b"", "Write a hint as"),
        ("cipher.txt --hint qq=ab", b"", "both 'a' and 'b'"),
    ],
)
def test_bad_input_has_a_message_and_status_1(command, line, piped, message):
    status, out, err = command(line, piped)
    assert (status, out) == (1, "")
    assert message in err


def test_the_command_does_not_import_jax(fresh_python):
    code = f"""
        import sys
        from sojourn.cli import main
        assert main(["decipher", "--text", {scrambled(PROSE)!r}]) == 0
        assert not {{"jax", "pandas", "sklearn"}} & set(sys.modules)
    """
    assert fresh_python(code).stdout.startswith(PROSE)
