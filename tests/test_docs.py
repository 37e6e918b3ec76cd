"""The manual is whole: its links resolve, its reference is current, and its pages have tests."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from support.manual import DOCS, run_page

from metamerlab import __version__
from metamerlab.workflows.init import shipped_protocols

PAGES = sorted(DOCS.rglob("*.md"))
TESTS = Path(__file__).parent


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file if file else page).resolve(), anchor) for file, anchor in found]


def test_links_resolve():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*DOCS.parent.glob("*.md"), *PAGES]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {target for target, _ in links(DOCS / "index.md")}
    assert {page.resolve() for page in PAGES if page.name != "index.md"} <= listed


def test_every_page_with_commands_is_run_by_a_test():
    tests = "".join(file.read_text(encoding="utf-8") for file in TESTS.rglob("test_*.py"))
    typed = [page.name for page in PAGES if "\n$ metamerlab" in page.read_text(encoding="utf-8")]
    assert [name for name in typed if f'"{name}"' not in tests] == []


@pytest.mark.manual
def test_the_generated_reference_is_current_and_explains_every_key():
    for name, text in runpy.run_path(str(DOCS / "tools" / "reference.py"))["pages"]().items():
        current = (DOCS / "generated" / name).read_text(encoding="utf-8") == text
        assert current, f"{name} is out of date. Run make docs"


def test_the_reference_names_every_shipped_protocol():
    text = " ".join(prose(DOCS / "generated" / "commands.md").split())
    assert [name for name in shipped_protocols() if name not in text] == []


def test_the_readers_of_the_formats_page_work(tmp_path, monkeypatch):
    released = TESTS / "formats" / "released" / __version__
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "copy"))
    run_page("formats.md")


def test_the_citation_and_the_changelog_are_of_this_version():
    assert f"\nversion: {__version__}\n" in (DOCS.parent / "CITATION.cff").read_text("utf-8")
    assert re.search("^## (.*)", prose(DOCS.parent / "CHANGELOG.md"), re.M)[1] == __version__
