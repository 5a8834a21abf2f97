"""Whatever a probe printed stays text, and every file stays well-formed and within its limits."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import hypothesis
import pytest
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from devrun.night.model import Age, Attempt, Blame, CaseResult, Severity
from devrun.night.shards import merge
from devrun.report import issue, markup, model
from devrun.report.files import write_own
from devrun.results.accepted import Acceptance
from devrun.wire.rows import Status
from support.nights import make_problem

NASTY = [
    *("<script>alert(1)</script>", '"><img src=x onerror=y>', "</pre></details></title></svg>", "<!--", "]]>", "&lt;"),
    *("`", "``", "```", "~~~", "|", "\\", "*a*", "_a_", "~~a~~", "[a](b)", "![a](b)", "# ", "- ", "1. ", "$x$", ":x:"),
    *("@octocat", "#12", "GH-12", "https://example.org", "www.example.org", "{{ 1 }}", "\n", "\r", " ", "\n\n    "),
    *("\x1b[31m", "\x1b]0;title\x07", "\x00", "\x0c", "\x85", "\u2028", "\ud800", "\udcff", "\uffff"),
]
foreign = st.lists(st.sampled_from(NASTY) | st.text(max_size=4), max_size=12).map("".join)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def filled_with(nights, text, output):
    """Each field begins with a letter, so that none is empty and the report has the same parts whatever the text."""
    text = f"x{text}x"
    origin = nights.origin(10, name=text, commit=text, board=text, versions={text: text})
    finding = dict.fromkeys(("explanation", "next_step", "kernel", "evidence", "risc", "waypoint"), text)
    attempt = Attempt("jobs/1", Status.HANG, text, [finding | {"kind": "hang"}])
    series = replace(nights.series([1, 2], text, text, accepted=[Acceptance(text, text, value=1)]), metric=text)
    folder = nights.write(
        suite=text,
        origin=origin,
        host="host",
        cases=[CaseResult(text, text, Status.HANG, f"first\n{text}", row={"seed": text}, attempt=attempt)],
        problems=[make_problem(text, text, metric, "hang", text, last_good=origin) for metric in (None, text)],
        notes=[text],
        gate=nights.gate(series),
        last_green=origin,
    )
    run = nights.add_run(
        folder, b"x" + output + b"\nx", reproduce=f"devrun -- {text}", case=text, step=text, verdict="hang"
    )
    (run / "evidence/stacks.txt").write_bytes(b"x" + output)
    write_own(folder)
    return folder


def html_structure(folder):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.handle_endtag = tags.append
    parser.feed((folder / "report.html").read_text())
    return tags


def markdown_structure(text):
    """Everything but words and code, and whatever GitHub would turn into a link or a notification."""
    blocks = MARKDOWN.parse(text)
    inline = [token for block in blocks for token in block.children or ()]
    prose = " ".join(token.content for token in inline if token.type == "text")
    return (
        [block.type for block in blocks],
        [token.type for token in inline if token.type not in ("text", "code_inline")],
        re.findall(r"@|#|\$|://|www\.|GH-\d|:\w+:", prose),
    )


def structures(folder):
    bug_report = issue.compose(model.build(merge([folder])), None, issue.PRIVATE).text
    return (
        [element.tag for element in ElementTree.parse(folder / "junit.xml").iter()],
        html_structure(folder),
        markdown_structure((folder / "summary.md").read_text()),
        markdown_structure(bug_report),
    )


@pytest.fixture(scope="module")
def harmless(nights_in):
    return structures(filled_with(nights_in(), "a", b"a"))


@pytest.mark.slow
@hypothesis.settings(max_examples=25)
@hypothesis.example("".join(NASTY), bytes(range(256)))
@hypothesis.example(" ".join(NASTY[:12]), "\n".join(NASTY[:30]).encode())
@hypothesis.given(foreign, st.binary(max_size=100))
def test_no_text_and_no_bytes_change_the_structure_of_any_file(nights_in, harmless, text, output):
    folder = filled_with(nights_in(), text, output)
    assert structures(folder) == harmless
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", write_own(folder))


@hypothesis.settings(max_examples=300)
@hypothesis.given(foreign)
def test_markdown_shows_exactly_the_words(text):
    for escape in (markup.prose, markup.code):
        written = f"a {escape(text, 10_000)} z"
        assert markdown_structure(written) == (["paragraph_open", "inline", "paragraph_close"], [], [])
        shown = "".join(token.content for token in MARKDOWN.parse(written)[1].children)
        assert shown == f"a {markup.line(text, 10_000)} z"


def test_junit_keeps_the_words_of_coloured_output(nights):
    folder = filled_with(nights, "", b"\x1b[31mred\x1b[0m <b> \xff\x00!")
    assert ElementTree.parse(folder / "junit.xml").find(".//system-out").text == "xred <b> \ufffd!\nx"


@pytest.mark.parametrize("word", ["\U0001f600 ", "` ", "`"])
def test_the_summary_fits_githubs_limit_of_one_mebibyte(nights, word):
    text = word * 1000
    dates = {"since": nights.origin(2, commit=text), "last_good": nights.origin(1, commit=text)}
    sorts = [{}, {"age": Age.LASTING}, {"blame": Blame.MACHINE}, {"weight": Severity.KNOWN}, {"age": Age.FIXED}]
    problems = [make_problem(text, f"{n}", text, "fail", text, **dates, **sort) for sort in sorts for n in range(60)]
    folder = nights.write(problems=problems, notes=[f"{n}{text}" for n in range(60)])
    write_own(folder)
    summary = (folder / "summary.md").read_bytes()
    assert len(summary) < 1 << 20
    assert summary.count(b"and 35 more") == 6
