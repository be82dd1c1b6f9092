"""The manual's links, and the paths that it and the source cite."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_and_module_paths_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.is_file(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
    for path in re.findall(r"`(\w+/[\w/]+\.(?:py|sh))`", text):
        assert (ROOT / path).is_file() or (ROOT / "hsimamba_plugin" / path).is_file(), path


def test_source_cites_only_existing_pages():
    modules = [*ROOT.glob("hsimamba_plugin/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    cited_pages = {
        path
        for module in modules
        for path in re.findall(r"docs/[\w/-]+\.md", module.read_text(encoding="utf-8"))
    }
    assert cited_pages
    assert [path for path in cited_pages if not (ROOT / path).is_file()] == []
