"""The manual's examples run, its links resolve, and its generated page is current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest

from regstudio.cli.app import main
from regstudio.core.errors import ErrorCode
from regstudio.gui.dialogs.help import format_anchor, list_manual_pages

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def extract_examples(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.fixture
def sample_directory(tmp_path, monkeypatch):
    shutil.copy(ROOT / "resources/samples/boston.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_command_line_examples(sample_directory):
    (example,) = extract_examples("sh")
    assert [main(shlex.split(line)[1:]) for line in example.splitlines()] == [0] * 4


def test_the_python_example(sample_directory):
    example = "\n".join(extract_examples("python"))
    Path("example.py").write_text(example, encoding="utf-8")
    assert runpy.run_path("example.py")["project"].best.model == "forest"


def test_the_models_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_model_docs.py"))
    assert script["OUTPUT_PATH"].read_text(encoding="utf-8") == script["render_page"](), (
        "Run scripts/write_model_docs.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_anchors_match_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")):
        target_text = (page.parent / (target or page.name)).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.+)", target_text, re.MULTILINE)
        assert anchor in map(format_anchor, headings)


def test_the_contents_link_to_every_page():
    assert sorted(list_manual_pages()) == sorted((ROOT / "docs").rglob("*.md"))


def test_the_api_page_lists_every_error_code():
    section = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("| `code` | Cause |")[2]
    documented_codes = re.findall(r"`(\w+)`", section.partition("\n\n")[0])
    assert sorted(documented_codes) == sorted(get_args(ErrorCode.__value__))


def test_page_names_are_unique_because_the_manual_resolves_links_by_name():
    names = [page.name for page in (ROOT / "docs").rglob("*.md")]
    assert len(names) == len(set(names))
