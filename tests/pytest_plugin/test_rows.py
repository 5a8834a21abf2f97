"""A row for each test, and the line that runs it alone."""

import json
import subprocess
import sys

import pytest

from support import devrun, last_record, last_rows

TESTS = """
import os, subprocess, sys, pytest
@pytest.fixture
def broken(): raise OSError("no device")
@pytest.fixture
def untidy():
    yield
    raise OSError("left open")
def test_passes(): pass
def test_fails(): assert 1 == 2
def test_cannot_start(broken): pass
def test_cannot_end(untidy): pass
@pytest.mark.skip(reason="no card")
def test_skipped(): pass
@pytest.mark.xfail(reason="known")
def test_expected(): assert False
def test_starts_a_pytest_that_fails():
    assert subprocess.call([sys.executable, "-m", "pytest", __file__ + "::test_fails"]) == 1
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], pytest.param(["-n2"], marks=pytest.mark.slow)], ids=["alone", "under xdist"])
def test_each_pytest_test_has_one_row(tmp_path, options):
    (tmp_path / "test_m.py").write_text(TESTS)
    (tmp_path / "test_gone.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    done = devrun("--", "sh", "-c", f"pytest {' '.join(options)} || true", cwd=tmp_path)
    assert sorted((row["case"].rpartition("::test_")[2], row["status"]) for row in last_rows(tmp_path)) == [
        ("cannot_end", "error"),
        ("cannot_start", "error"),
        ("expected", "skipped"),
        ("fails", "fail"),
        ("passes", "pass"),
        ("skipped", "skipped"),
        ("starts_a_pytest_that_fails", "pass"),
        ("test_gone.py", "skipped"),
    ]
    assert (done.returncode, "3 of 8 cases were skipped" in done.stderr) == (1, True)
    assert json.dumps(last_rows(tmp_path)).count("no card") == 1


def run(folder, source, *options, command=("pytest",)):
    (folder / "test_m.py").write_text(f"import os, pytest\n{source}")
    done = devrun("--", *command, *options, cwd=folder)
    return done, {row["case"].rpartition("::")[2]: row for row in last_rows(folder)}


@pytest.mark.slow
def test_a_row_has_the_parameters_and_none_of_them_passes_for_a_result(tmp_path):
    source = """
import enum
class Layout(enum.Enum): TILE = 1
class Unprintable:
    def __str__(self): raise KeyError
ALL = dict(shape=(1, 32), layout=Layout.TILE, op=len, thing=object(), odd=Unprintable(), many=list(range(99)),
           limit=float("nan"), pcc=0.99, check_equal=False, status="fail")
@pytest.mark.parametrize(list(ALL), [ALL.values()], ids=["one"])
def test_it(shape, layout, op, thing, odd, many, limit, pcc, check_equal, status): pass
"""
    done, rows = run(tmp_path, source.replace("ALL.values()", "list(ALL.values())"))
    assert (done.returncode, rows["test_it[one]"]) == (0, {
        "case": "test_m.py::test_it[one]", "status": "pass", "target": "emu", "board": None, "watcher": False,
        "shape": [1, 32], "layout": "tile", "op": "len", "thing": "<object object at 0x...>", "odd": "Unprintable",
        "many": "list", "limit": "nan", "param(pcc)": 0.99, "param(check_equal)": False, "param(status)": "fail",
    })  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "options", "status", "verdict"),
    [
        ("os._exit(0)", [], "error", "fail"),
        ("os.abort()", [], "crash", "crash"),
        pytest.param("os.abort()", ["-n1"], "crash", "fail", marks=pytest.mark.slow),
        ("pytest.exit('enough', returncode=0)", [], "skipped", "pass"),
        ("pass", ["--setup-only"], "skipped", "pass"),
    ],
)
def test_a_test_that_does_not_come_to_its_end_is_no_pass(tmp_path, body, options, status, verdict):
    _, rows = run(tmp_path, f"@pytest.mark.parametrize('h', [3])\ndef test_it(h): {body}", *options)
    assert (rows["test_it[3]"]["status"], last_record(tmp_path)["verdict"]) == (status, verdict)
    assert len(last_rows(tmp_path)) == 1


@pytest.mark.slow
def test_a_strict_expected_failure_that_passes_fails_and_a_broken_file_is_an_error(tmp_path):
    (tmp_path / "test_broken.py").write_text("import no_such_module")
    source = "@pytest.mark.xfail(strict=True)\ndef test_it(): pass"
    _, rows = run(tmp_path, source, "--continue-on-collection-errors")
    assert {name: row["status"] for name, row in rows.items()} == {"test_broken.py": "error", "test_it": "fail"}
    assert rows["test_broken.py"]["error"] == "ModuleNotFoundError: No module named 'no_such_module'"


@pytest.mark.slow
def test_listing_tests_plans_none(tmp_path):
    done, rows = run(tmp_path, "def test_it(): pass", "--collect-only")
    assert (done.returncode, rows, devrun("report", cwd=tmp_path).returncode) == (0, {}, 0)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["pytest", ".", "--rootdir", ".."], ["python", "-m", "pytest", "test_m.py", "-q"]])
def test_the_reproduce_line_runs_the_one_test_and_triage_names_it(tmp_path, command):
    source = "@pytest.mark.parametrize('s', ['a', 'b $(c)', 'd'])\ndef test_it(s): assert s != 'b $(c)'"
    run(tmp_path, source, command=command)
    assert "test_it[b $(c)]" in devrun("triage", cwd=tmp_path).stdout
    line = last_record(tmp_path)["reproduce"].replace("devrun", f"{sys.executable} -m devrun", 1)
    assert subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True).returncode == 1
    assert [row["s"] for row in last_rows(tmp_path)] == ["b $(c)"]


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["-p", "conftest"])
def test_the_projects_own_fixtures_win(tmp_path, plugin):
    own = "import pytest\n" + "".join(f"@pytest.fixture\ndef {name}(): return 7\n" for name in ("device", "check"))
    (tmp_path / ("conftest.py" if plugin == "conftest" else "own.py")).write_text(own)
    options = ["-p", "own"] * (plugin == "-p")
    assert run(tmp_path, "def test_it(device, check): assert device == check == 7", *options)[0].returncode == 0
