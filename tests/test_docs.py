"""The manual's links work, its reference matches the code, and it stays short."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from scripts import write_reference

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
SOURCES = [
    "benchmarks/**/*.py",
    "converter/**/*.py",
    "copilot_proxy/**/*.py",
    "copilot_proxy/api/playground/page/**/*.html",
    "copilot_proxy/api/playground/page/assets/*.js",
    "docker/*",
    "editors/vscode/*.md",
    "editors/vscode/src/*",
    "models/python_backend/*",
    "scripts/*",
    "scripts/installer/*.py",
    "*.sh",
    "*.toml",
    "*.yaml",
    "example.env",
]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links_in(page):
    inlines = [child for token in parse(page) for child in token.children or []]
    return [url for each in inlines if (url := each.attrGet("href") or each.attrGet("src"))]


def anchors_in(page):
    """Return the anchor that GitHub gives each heading."""
    tokens = parse(page)
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def is_broken(link, source):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = source.parent / unquote(url.path) if url.path else source
    return not target.exists() or bool(url.fragment and url.fragment not in anchors_in(target))


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("docs/api.md#limits", False),
        ("docs/api.md#nil", True),
        ("docs/nil.md", True),
        ("#nil", True),
    ],
)
def test_a_missing_page_or_heading_is_noticed(link, expected):
    assert is_broken(link, ROOT / "README.md") == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links_in(page) if is_broken(link, page)] == []


def test_each_page_that_the_code_names_exists():
    files = [file for pattern in SOURCES for file in ROOT.glob(pattern) if file.is_file()]
    named = {
        (file.name, link)
        for file in files
        for link in re.findall(r"docs/[\w-]+\.\w+(?:#[\w-]+)?", file.read_text("utf-8"))
    }
    assert named
    assert [each for each in named if is_broken(each[1], ROOT / "README.md")] == []


@pytest.mark.parametrize("name", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_each_source_file_that_a_guide_names_exists(name):
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / name).read_text("utf-8"))
    assert paths
    folders = ROOT, ROOT / "copilot_proxy"
    assert [path for path in paths if not any((each / path).exists() for each in folders)] == []


def test_the_architecture_page_names_every_package():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    packages = [file.parent.name for file in ROOT.glob("copilot_proxy/*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in page] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links_in(ROOT / "README.md")}
    assert set(MANUAL[1:]) <= linked


def test_the_reference_matches_the_code():
    page = write_reference.PAGE.read_text("utf-8")
    assert page == write_reference.render(), "Run: python -m scripts.write_reference"


def test_the_manual_can_be_read_in_one_sitting():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) < 21_000
