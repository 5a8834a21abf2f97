"""The tutorial's commands, typed into one shell, print what the page shows."""

import os
import re
import subprocess

import pytest

from support import ROOT

NEXT_COMMAND = "@next command@"


def transcript(page):
    """Each command of the `console` blocks, with the lines that follow it."""
    steps = []
    for block in re.findall(r"^```console\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE):
        for line in filter(None, block.splitlines()):
            if line.startswith("$ "):
                steps.append((line[2:], []))
            else:
                steps[-1][1].append(line)
    return steps


def missing(expected, output):
    """Lines must come in order, and `...` stands for any text."""
    lines = iter(output)
    patterns = {line: ".*".join(map(re.escape, line.split("..."))) for line in expected}
    return [line for line in expected if not any(re.fullmatch(patterns[line], each) for each in lines)]


@pytest.mark.sim
@pytest.mark.built_in
def test_the_tutorial_works_word_for_word(tmp_path):
    steps = transcript("docs/tutorial.md")
    script = f"\necho {NEXT_COMMAND}\n".join(command for command, _ in steps)
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(["bash", "-c", script], cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}, **options)
    for (command, expected), output in zip(steps, done.stdout.split(NEXT_COMMAND), strict=True):
        assert missing(expected, output.splitlines()) == [], f"$ {command}\n{output}"
    assert done.returncode == 0


def test_the_readme_shows_only_what_the_tutorial_prints():
    tutorial = dict(reversed(transcript("docs/tutorial.md")))
    shown = transcript("README.md")
    assert len(shown) == 4
    assert [line for command, lines in shown for line in missing(lines, tutorial[command])] == []
