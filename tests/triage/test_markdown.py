"""What is copied from an issue or a chat reads as the log that was put there."""

import pytest

from devrun.triage.console import ConsoleScanner
from devrun.triage.logs import read_logs, read_text
from support.watcher_text import NOC_FAULT, TIMEOUT, dump, log, record

FULL = "Out of Memory: Not enough space to allocate 4096 B L1 buffer across 2 banks"
LINES = [FULL, "KeyError: 'mesh'", "Process completed with exit code 139.", "ERROR: sfpu_load: row 70 is odd", "Killed"]
LOGS = [
    *LINES,
    'Traceback (most recent call last):\n  File "a.py", line 2, in f\n    g()\nGone: no mesh',
    "____ test_wide ____\n\n>       pool(x)\nE       ValueError: too wide",
    log(*[dump(1, record(2, 1, "CWFW,W,W,W,W"))] * 2),
    NOC_FAULT,
]


def behind(mark, text):
    return "".join(f"{mark}{line}\n" for line in text.splitlines())


BLOCKS = {
    "fence": lambda text: f"It fails:\n```console\n{text}\n```\n",
    "fence on the line": lambda text: f"```{text.strip()}```\n",
    "tildes": lambda text: f"~~~\n{text}\n~~~\n",
    "quote": lambda text: behind("> ", text),
    "quoted fence": lambda text: behind("> > ", f"```\n{text}\n```"),
    "one backtick": lambda text: f"`{text.strip()}`\n",
}


@pytest.mark.parametrize("mark_up", BLOCKS.values(), ids=BLOCKS)
def test_a_block_of_markdown_reads_as_the_clean_text(mark_up):
    for text in LOGS:
        assert read_text(mark_up(text)) == read_text(text) != []


@pytest.mark.parametrize("form", ["- {}", "* `{}`", "2. {}", "- [ ] `{}`", "> - {}"])
def test_an_item_of_a_list_reads_as_the_clean_line(form):
    for line in LINES:
        assert read_text(form.format(line)) == read_text(line) != []


@pytest.mark.parametrize(
    "form",
    ['"{}"', 'It says "{}".', "**net/small** : `{}`", "| net | `{}` | open |", "- its error: `{}`", "- its error: `{}"],
)
def test_a_message_in_quotes_or_backticks_is_not_source_code(form):
    for line in (FULL, "Process completed with exit code 139."):
        assert read_text(form.format(line)) == read_text(line) != []


def test_an_error_behind_a_hash_is_not_a_comment():
    assert read_text(f"# {LINES[3]}\n") == read_text(LINES[3]) != []
    error = "ERROR: rv64_store: the address is not a multiple of the size"
    assert read_text(f"# {error}\n('pytest', 'a.py'),\n")[0].explanation.endswith(error)


@pytest.mark.parametrize("words", ["call `a.to(b, c, d, e)` first", 'no key "a long name of a key"'])
def test_an_error_keeps_its_own_quotes(words):
    assert read_text(f"ValueError: {words}")[0].explanation.endswith(words)


@pytest.mark.parametrize("line", [f'    "{FULL}"', f'WORDS = "{FULL}"', f'"{FULL}",', f'>       check("{FULL}")'])
def test_a_string_in_source_code_stays_no_finding(line):
    assert read_text(f"{line}\nDone\n") == []


def test_what_a_run_prints_between_backticks_is_neither_a_sign_nor_a_finding(tmp_path):
    talk = "Look for `TIMEOUT: device timeout, potential hang detected` in the log\n"
    (path := tmp_path / "output.log").write_text(talk)
    assert ConsoleScanner().feed(talk.encode()) == read_logs([path], has_a_verdict=True) == []
    assert read_text(talk)[0].kind == read_text(TIMEOUT)[0].kind
