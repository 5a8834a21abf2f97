"""The few lines at the end of a run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from devrun import terminal
from devrun.results.record import RunRecord, Verdict
from devrun.settings import Settings
from devrun.targets import NOT_HARDWARE

_MOST_FINDINGS = 3


def summary(record: RunRecord, folder: Path | None) -> str:
    """`folder` is None if it could not be written."""
    verdict, seconds = record["verdict"], record["duration_s"]
    took = "" if seconds is None else f" after {seconds:.1f} s"
    place = NOT_HARDWARE.get(record["target"])
    where = f" on {place}; nothing ran on hardware" if place else ""
    kept = _shortest(folder, record["cwd"]) if folder else "not written whole"
    if (
        verdict == Verdict.PASS
        and not record["findings"]
        and not record.get("recovery")
        and not record.get("survivors")
    ):
        return f"pass{took}{where} (run folder: {kept})"
    details = [
        ("case", record.get("case") or record.get("first_failed_case")),
        ("step", record.get("step") if verdict not in (Verdict.PASS, Verdict.FAIL) else None),
        *(("finding", text) for text in _findings(record)),
        ("python", record.get("python_line")),
        ("survivors", ", ".join(record.get("survivors", []))),
        *(("recovery", action) for action in record.get("recovery", [])),
        *(("card", f"{card['address']} is {card['state']}") for card in record["cards"] if seconds is not None),
        ("run folder", kept),
    ]
    if verdict not in (Verdict.PASS, Verdict.UNAVAILABLE, Verdict.INTERRUPTED):
        details += [
            ("reproduce", record["reproduce"]),
            ("more", f"{terminal.program()} triage {kept}" if folder else None),
        ]
    indented = (f"  {name:<11}" + text.replace("\n", "\n" + " " * 13) for name, text in details if text)
    closing = [f"{verdict}{where}"] if place else []
    return "\n".join([f"{verdict}{took}: {record['reason']}", *indented, *closing])


def reproduction(record: RunRecord, settings: Settings) -> str:
    """A shell line for the same run, narrowed to the case that went wrong and, after a hang, with the watcher on."""
    options = ["--target", record["target"]]
    defaults = Settings()
    for name in ("timeout", "stall", "python", "device"):
        if (value := getattr(settings, name)) != getattr(defaults, name):
            options += [f"--{name}", f"{value:.10g}" if isinstance(value, float) else str(value)]
    command = record["command"]
    wants_watcher = record.get("watcher") or record["verdict"] in (Verdict.HANG, Verdict.TIMEOUT)
    if (
        wants_watcher
        and record["target"] in ("card", "sim")
        and not any("TT_METAL_WATCHER=" in word for word in command)
    ):
        options.append("--watcher")
    case = record.get("case") or record.get("first_failed_case")
    # Behind `sh -c` or make, arguments added at the end would not reach the probe.
    if record.get("probe") and case and "-c" not in command and any(word.endswith(".py") for word in command):
        command = [*_without(command, ("--case", "--skip", "--seed")), "--case", case, "--seed", str(record["seed"])]
    return f"{terminal.program()} {shlex.join([*options, '--', *command])}"


def _without(words: Sequence[str], options: Sequence[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if before not in options and word.partition("=")[0] not in options]


def _findings(record: RunRecord) -> list[str]:
    if not record["findings"]:
        return []
    from devrun.report.findings import brief
    from devrun.triage.findings import Finding

    return [brief(Finding.from_json(finding)) for finding in record["findings"][:_MOST_FINDINGS]]


def _shortest(path: Path, cwd: str) -> str:
    return shlex.quote(min(str(path), os.path.relpath(path, cwd), key=len))
