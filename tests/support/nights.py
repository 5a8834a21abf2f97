"""Suites of staged probes, and what their nights leave behind."""

import json
from pathlib import Path

import support
from devrun.night.model import Problem, ProblemKind, read_night

STAGED_PROBE = Path(__file__).with_name("staged_probe.py")


def table(kind, **keys):
    return f"[[{kind}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def probe(*args, name="p", **keys):
    return table("probe", path=str(STAGED_PROBE), name=name, args=args, **keys)


def command(name, run, **keys):
    return table("command", name=name, run=run, **keys)


def make_problem(probe, case, metric, kind, message, *more, **fields):
    return Problem(ProblemKind(kind), message, probe, case, metric, None, *more, **fields)


class Site:
    """A folder with a suite file. With `host`, a `support.cards.Host`, the suite names the card target."""

    def __init__(self, folder, host=None):
        self.folder, self.host = Path(folder), host
        self.history = self.folder / "logs/history/nightly"

    def write(self, *parts):
        target = "card" if self.host else "emu"
        (self.folder / "nightly.toml").write_text("\n".join([f'target = "{target}"', *parts]))
        return self

    def start(self, *options, env=None, **popen):
        env = {"DEVRUN_PYTHON": support.DEVRUN[0], **(self.host.env if self.host else {}), **(env or {})}
        return support.start("suite", "nightly.toml", *options, cwd=self.folder, env=env, **popen)

    def run(self, *options, status, env=None):
        done = support.finish(self.start(*options, env=env))
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    @property
    def latest(self):
        return (self.folder / "logs/latest").resolve()

    @property
    def night(self):
        return read_night(self.latest)

    def statuses(self):
        return {case.case: case.status.value for case in self.night.cases}

    def problems(self, weight="red"):
        return [problem for problem in self.night.problems if problem.weight == weight]

    def story(self):
        """(start or end, case, card, whether the watcher was on), in order."""
        path = self.folder / "story"
        return [tuple(json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []

    def started(self):
        return [case for kind, case, *_ in self.story() if kind == "start"]

    def forget(self):
        (self.folder / "story").unlink()

    def touch(self, name):
        (self.folder / name).touch()

    def set_times(self, case, *times):
        (self.folder / "times").mkdir(exist_ok=True)
        (self.folder / "times" / case).write_text(" ".join(map(str, times)))
