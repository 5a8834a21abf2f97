"""Small histories for the gate's tests."""

import json

from devrun.gate.accept import acceptances
from devrun.gate.judge import judge
from devrun.results.history import StoredBaseline
from devrun.results.origin import Origin
from devrun.results.rows import RowSet


def row(ms=1.0, case="a", **more):
    return {"case": case, "ms_kernel": ms, **more}


def night(rows, number=None, **origin):
    """`rows` is a list of rows, one row, or the time of the usual row."""
    rows = rows if isinstance(rows, list) else [rows if isinstance(rows, dict) else row(rows)]
    named = {} if number is None else {"name": f"night{number}", "commit": f"commit{number}"}
    return RowSet(rows, Origin(**named, **origin))


def judged(past, tonight, accepted=(), **options):
    nights = [each if isinstance(each, RowSet) else night(each, number) for number, each in enumerate([*past, tonight])]
    return judge(nights[-1], StoredBaseline(nights[:-1], accepted), **options)


def accept(past, tonight, accepted=(), metric=None):
    return [*accepted, *acceptances(judged(past, tonight, accepted), "intended", metric)]


def found(judgement):
    return [(finding.kind.value, finding.case, finding.metric) for finding in judgement.findings]


def write_rows(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


def write_run(folder, *rows, **record):
    write_rows(folder / "results.jsonl", *rows)
    (folder / "run.json").write_text(json.dumps({"schema": 1, "id": folder.name, "verdict": "pass", **record}))
    return folder
