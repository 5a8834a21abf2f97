"""The manual's links lead somewhere, and it names every option."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from devrun.cli.main import COMMANDS, parser_for
from support import ROOT

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    for block in tokens(page):
        for token in [block, *(block.children or [])]:
            if token.type in ("link_open", "image"):
                yield token.attrs.get("href") or token.attrs["src"]
            elif token.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="([^"]+)"', token.content)


def anchors(page):
    """As GitHub makes them from the headings."""
    blocks = tokens(page)
    headings = [blocks[index + 1].content for index, block in enumerate(blocks) if block.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.parent / parts.path if parts.path else page
    return target.exists() and (not parts.fragment or parts.fragment in anchors(target))


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


@pytest.mark.parametrize("command", ["run", *COMMANDS])
def test_every_option_is_in_the_manual(command):
    named = {word for page in MANUAL for word in re.findall(r"(?<![\w-])--[a-z][a-z-]*", page.read_text())}
    options = {name for action in parser_for(command)._actions for name in action.option_strings}
    assert {name for name in options if name.startswith("--")} - named == set()
