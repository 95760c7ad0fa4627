import re
import runpy
from pathlib import Path

import pytest

import sojourn as sj

ROOT = Path(__file__).parents[1]
PAGES = {
    page.stem: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Examples write their files into the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", PAGES)
def test_the_code_of_a_page_runs_in_order_to_good_verdicts(page):
    defined = {}
    for block in PAGES[page]:
        exec(block, defined)
        assert all(value.converged for value in defined.values() if isinstance(value, sj.Fit))


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_the_examples_run_and_report(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "Verdict: BAD" not in printed
