import getpass
import json
import os
import socket

import pytest

from devrun.night.model import Attempt, CaseResult
from devrun.report.anonymity import Anonymiser
from devrun.results.finding import Finding, Kind
from devrun.results.record import Run
from devrun.wire.rows import Status
from support.nights import make_problem

SOURCES = {
    "kernels": ("evidence/kernels/reader.cpp", "void secret_kernel();"),
    "diff": ("evidence/uncommitted.diff", "+secret_change"),
    "stacks": ("evidence/stacks.txt", "secret_function (/home/login1/lib/x.py:3)"),
    "output": ("output.log", "secret_traceback on lab-7.example.org, by login1"),
}


@pytest.fixture
def hung(nights):
    kernel = "/home/login1/work/kernels/reader.cpp"
    finding = Finding(Kind.HANG, "NCRISC waits.", device=0, core=(1, 0), risc="ncrisc", kernel=kernel)
    wrong = {"checks": {}, "seed": 7, "size": 64}
    folder = nights.write(
        host="lab-7.example.org",
        origin=nights.origin(10, versions={"ttnn": "0.81.1"}),
        cases=[
            CaseResult("p", "wrong", Status.FAIL, "bound: off\nworst: [1, 2]", None, wrong, Attempt("jobs/1", "fail")),
            CaseResult(
                "p",
                "stuck",
                Status.HANG,
                attempt=Attempt("jobs/1", Status.HANG, "0000:0a:00.0"),
                with_watcher=Attempt("jobs/1", Status.HANG, findings=[finding]),
            ),
        ],
        problems=[
            make_problem("p", "wrong", None, "fail", "bound: off"),
            make_problem("p", "stuck", None, "hang", "no progress on lab-7", last_good=nights.origin(9)),
        ],
    )
    command = ["python", "/home/login1/work/p.py", "--weights", "/data/login1/w.pt"]
    run = nights.add_run(
        folder,
        command=command,
        cwd="/home/login1/work",
        reproduce="/home/login1/devrun/bin/devrun --target card --python /home/login1/venv/bin/python --device 1 "
        f"--watcher -- {' '.join(command)} --case stuck --seed 7",
        probe="p",
        verdict="hang",
        seed=7,
        planned=["wrong", "stuck"],
        env={"TT_METAL_HOME": "/home/login1/tt-metal", "ARCH_NAME": "wormhole_b0"},
        cards=[{"address": "0000:0a:00.0", "board": "n300", "firmware": "19.2.0.0"}],
    )
    for name, text in SOURCES.values():
        (run / name).write_text(text)
    return folder


def test_it_has_the_sections_of_the_upstream_form_filled_in(hung, report):
    text = report(hung, "--issue", status=0).out
    assert (hung / "issue.md").read_text().strip() == text.strip()
    sections = dict(section.split("\n", 1) for section in text.split("### ")[1:])
    for heading, words in {
        "Component / Area": "kernels",
        "Issue Type": "Deterministic Hang",
        "Observed": "core (1,0), NCRISC\n   Kernel: kernels/reader.cpp",
        "Expected": "finishes",
        "1. Steps (exact commands)": "\ndevrun --target card --watcher -- "
        "python p.py --weights .../w.pt --case wrong --case stuck",
        "2. Input data / link or description": "Seed: `7`",
        "3. Frequency": "2 of 2 runs",
        "1. Software Versions": "0.81.1",
        "2. Hardware Details": "n300, firmware 19.2.0.0",
        "Is this a regression?": "Yes",
        "Regression Details": "c09c09c09",
    }.items():
        assert words in sections[heading]


def test_case_picks_another_failure_and_the_command_follows(hung, report):
    text = report(hung, "--issue", "--case", "wr*", status=0).out
    assert all(words in text for words in ("Bad Outputs", "worst: [1, 2]", "size=64", "--case wrong --seed 7"))
    assert "stuck" not in text
    assert "did you mean 'wrong'" in report(hung, "--issue", "--case", "wrng", status=125).err


def test_private_source_is_listed_and_left_out(hung, report):
    printed = report(hung, "--issue", status=0)
    assert "secret" not in printed.out
    for name, (file, _) in SOURCES.items():
        assert f"left out (--include {name} adds it): {file}" in printed.err


@pytest.mark.parametrize("name", SOURCES)
def test_only_what_is_asked_for_is_included(hung, report, name):
    printed = json.loads(report(hung, "--issue", "--include", name, "--json", status=0).out)
    assert printed["text"].count("secret") == 1
    assert SOURCES[name][1].split()[-1 if name == "kernels" else 0] in printed["text"]
    assert [piece["name"] for piece in printed["private"] if piece["included"]] == [name]


def test_no_home_host_or_user_is_in_it_even_with_everything_included(hung, report, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)  # and nothing is sent
    text = report(hung, "--issue", "--include", "all", status=0).out
    assert text.count("secret") == 4
    assert not any(word in text for word in ("login1", "/home", "lab-7", "example.org", str(hung)))


def test_a_link_out_of_the_run_folder_is_not_followed(hung, report, tmp_path):
    (tmp_path / "elsewhere").write_text("not of this run")
    for name, _ in SOURCES.values():
        (hung / "jobs/1" / name).unlink()
        (hung / "jobs/1" / name).symlink_to(tmp_path / "elsewhere")
    assert "not of this run" not in report(hung, "--issue", "--include", "all", status=0).out


def test_it_fits_the_body_of_a_github_issue(hung, report):
    for name in [*(name for name, _ in SOURCES.values()), *(f"evidence/kernels/{n}.cpp" for n in range(20))]:
        (hung / "jobs/1" / name).write_text("a line\n" * 20_000)
    assert len(report(hung, "--issue", "--include", "all", status=0).out) < 65_536


def test_mistakes_are_answered(nights, hung, report):
    assert "no bug to report" in report(nights.write(), "--issue", status=125).err
    assert "did you mean 'kernels'" in report(hung, "--issue", "--include", "diff,kernel", status=125).err
    assert "add --issue" in report(hung, "--include", "diff", status=125).err


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("/scratch/my work/probes/p.py in /scratch/my work", "probes/p.py in ."),
        ("/scratch/my work2/p.py", ".../my work2/p.py"),
        ("cd /home/acct; acct_kernel.cpp; Acct; acctbin", "cd ~; USER_kernel.cpp; USER; acctbin"),
        ("-I/Users/acct/inc PATH=/usr/bin:/nfs/login3/tools", "-I.../inc PATH=/usr/bin:.../tools"),
        ("file:///nfs/login3/x ~login3/y/z", "file://.../x .../z"),
        ("/nfs/login3/venv/bin/python", "python"),
        ("/nfs/login3/venv/lib/site-packages/ttnn/a.py:3", "ttnn/a.py:3"),
        ("/nfs/login3/tt-metal/tt_metal/hw/a.h", "tt_metal/hw/a.h"),
        ("login3@example.org on rack3 or rack3.lab.example", "USER@HOST on HOST or HOST"),
        ("/dev/tenstorrent/0, a/b/c, 1/2 // and /* this */", "/dev/tenstorrent/0, a/b/c, 1/2 // and /* this */"),
    ],
)
def test_paths_and_names_are_hidden(text, hidden):
    assert Anonymiser(Run(cwd="/scratch/my work", host="rack3.lab.example"), [], [text])(text) == hidden


def test_the_names_of_this_machine_are_hidden_too(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "dora")
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "desk9", "", "", "")))
    assert Anonymiser(Run(), [], [])("dora at desk9") == "USER at HOST"
