"""A bisect from start to end: begin or resume it, search, and put the checkout back whatever happens."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import pkgutil
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import devrun
from devrun import targets, terminal
from devrun.bisect.checkout import TOP, Checkout, Home
from devrun.bisect.failure import learn_failure
from devrun.bisect.git import GitRefused, Repository
from devrun.bisect.graph import CommitGraph
from devrun.bisect.metric import learn_change
from devrun.bisect.record import NAME, BisectRecord, BisectRequest, read_record, stored_settings
from devrun.bisect.search import BisectResult, Conclusion, Learn, search
from devrun.bisect.show import BisectReport, progress
from devrun.bisect.stops import StopRequests
from devrun.bisect.tries import CommitTrier
from devrun.errors import UserError
from devrun.gate.rules import NUMBERS, Rules, project_rules
from devrun.protocol.provenance import shareable
from devrun.results.folder import new_run_path
from devrun.results.secrets import HIDDEN, Secrets
from devrun.settings import Settings
from devrun.supervise.loop import Interrupted

Show = Callable[[BisectReport], None]
_IMPORTED_LATE = ("supervise", "results", "targets", "targets.card", "triage", "report", "protocol")


def begin(request: BisectRequest, settings: Settings, most_runs: int, show: Show) -> int:
    checkout, rules = Checkout(), project_rules()
    if request.metric and rules.role(request.metric) not in NUMBERS:
        raise UserError(
            f"--metric: the gate does not know which way {request.metric} is worse;"
            " list it under times, rates or errors in [tool.devrun.gate]"
        )
    with checkout.locked():
        if (earlier := read_record(checkout.git_dir)) and earlier.home:
            raise UserError(f"a bisect did not get to put this checkout back on {earlier.home}; {_ways_on()}")
        good, bad = _ends(checkout.top, request)
        variables = {name: value for name, value in _variables().items() if HIDDEN not in value}
        folder = settings.log_dir.absolute() / "bisect" / new_run_path(settings.log_dir).name
        # Or a card that drops off the bus would turn `auto` into the emulation, where every commit passes.
        kept = stored_settings(settings._replace(target=targets.resolve(settings.target), hold=0))
        record = BisectRecord(replace(request, good=good, bad=bad), str(Path.cwd()), str(folder), kept, variables)
        return _carry_out(checkout, record, most_runs, show)


def resume(most_runs: int, show: Show) -> int:
    checkout = Checkout()
    with checkout.locked():
        record = _unfinished(checkout)
        _put_back(checkout, record)
        os.chdir(record.cwd)
        for name in [name for name, value in _variables().items() if HIDDEN not in value]:
            del os.environ[name]
        os.environ.update(record.variables)
        return _carry_out(checkout, record, most_runs, show)


def abort() -> None:
    checkout = Checkout()
    with checkout.locked(), StopRequests() as stops, stops.held_back():
        record = _unfinished(checkout)
        home = record.home
        _put_back(checkout, record)
        (checkout.git_dir / NAME).unlink()
        terminal.say(f"the checkout is back on {home}" if home else "the checkout was not moved")
        if home and record.request.build:
            _warn_of_the_build(record)


def _unfinished(checkout: Checkout) -> BisectRecord:
    if record := read_record(checkout.git_dir):
        return record
    raise UserError(f"{checkout.top.folder} has no unfinished bisect")


def _ends(top: Repository, request: BisectRequest) -> tuple[str, str]:
    good, bad = top.commit(request.good), top.commit(request.bad)
    if not (good and bad):
        flag, revision = ("--bad", request.bad) if good else ("--good", request.good)
        is_shallow = top.ask("rev-parse", "--is-shallow-repository") == "true"
        cure = "; this clone is shallow, so run git fetch --unshallow" * is_shallow
        raise UserError(f"{flag}: '{revision}' is not a commit of {top.folder}{cure}")
    base = top.ask("merge-base", good, bad)
    if good == bad:
        raise UserError("--good and --bad are the same commit")
    if base is None:
        raise UserError("--good and --bad have no history in common; in a shallow clone, run git fetch --unshallow")
    if base == bad:
        raise UserError("--bad is older than --good; are they swapped?")
    if base != good:
        terminal.say(f"--good is on another branch, so the good end is {base[:10]}, where the two part")
    return base, bad


def _carry_out(checkout: Checkout, record: BisectRecord, most_runs: int, show: Show) -> int:
    request, rules, home = record.request, project_rules(), checkout.survey()
    checkout.refuse_work_in_the_way(request.good, request.bad)
    graph = CommitGraph(checkout.top.parents(request.good, request.bad), request.good, request.bad)
    _say_what_will_happen(checkout, graph, home)
    if Path(devrun.__file__).resolve().is_relative_to(checkout.top.folder):
        _import_all(record.run_settings)
    found, status = Conclusion(BisectResult.INTERRUPTED), None

    def on_step(so_far: Conclusion) -> None:
        nonlocal found
        found = so_far
        record.save(checkout.git_dir)
        terminal.say(progress(record.log, so_far))

    with StopRequests() as stops:
        trier = CommitTrier(checkout, record, rules, stops)
        try:
            record.home = home
            record.save(checkout.git_dir)
            found = search(graph, record.log, _learner(request, rules), trier.try_commit, most_runs, on_step)
        except Interrupted as interruption:
            found, status = found._replace(reason=str(interruption)), 128 + interruption.received.number
        except UserError as error:
            raise UserError(f"{error}. When that is mended, {terminal.program()} bisect --resume goes on") from None
        finally:
            with contextlib.suppress(Interrupted), stops.held_back():
                _put_back(checkout, record)
                if found.result is not BisectResult.INTERRUPTED and not found.can_go_on:
                    (checkout.git_dir / NAME).unlink()
            is_stale = trier.has_built and trier.built != home.heads[TOP].commit
            must_hurry = found.result is BisectResult.INTERRUPTED or stops.received
            if is_stale and must_hurry:
                _warn_of_the_build(record)
        # First the answer, since the build may take many minutes more.
        show(report := BisectReport.of(found, record, graph, checkout.top))
        if is_stale and not must_hurry:
            _build_home_again(trier, record, home)
    return status or report.exit_status


def _learner(request: BisectRequest, rules: Rules) -> Learn:
    if request.metric:
        return functools.partial(learn_change, metric=request.metric, rules=rules)
    return functools.partial(learn_failure, case=request.case)


def _put_back(checkout: Checkout, record: BisectRecord) -> None:
    if record.home is None:
        return
    try:
        checkout.go_back(record.home)
    except GitRefused as error:
        raise UserError(
            f"the checkout cannot be put back on {record.home} without losing work: {error}."
            f" Commit, stash or discard that; then {_ways_on()}"
        ) from None
    with contextlib.suppress(OSError):
        os.chdir(record.cwd)
    record.home = None
    record.save(checkout.git_dir)


def _build_home_again(trier: CommitTrier, record: BisectRecord, home: Home) -> None:
    """Or the user's next run would test another commit's binaries."""
    trouble: str | None = "it was interrupted"
    with contextlib.suppress(Interrupted):
        trouble = trier.build(home.heads[TOP].commit)
    if trouble:
        terminal.say(f"{home} was not built again: {trouble}")
        _warn_of_the_build(record)


def _warn_of_the_build(record: BisectRecord) -> None:
    line = Secrets(os.environ, [str(record.request.build)]).hide(str(record.request.build))
    with contextlib.suppress(OSError):  # the terminal may be gone
        terminal.say(f"warning: the last build was of another commit; before you use this checkout, run: {line}")


def _say_what_will_happen(checkout: Checkout, graph: CommitGraph, home: Home) -> None:
    terminal.say(
        f"bisecting {len(graph) - graph.first_candidate:,} commits in {checkout.top.folder}; do not edit it meanwhile"
    )
    by_hand = shlex.join(["git", "checkout", str(home)]) + " && git submodule update --recursive" * (
        len(home.heads) > 1
    )
    terminal.say(f"if devrun is killed, {_ways_on()} (without devrun: {by_hand})")
    if changed := sorted(checkout.uncommitted()):
        more = f" and {len(changed) - 1} more" * (len(changed) > 1)
        terminal.say(f"every commit is tried with the uncommitted changes to {changed[0]}{more}")


def _ways_on() -> str:
    return f"{terminal.program()} bisect --resume goes on, and {terminal.program()} bisect --abort gets back"


def _variables() -> dict[str, str]:
    return shareable(os.environ, Secrets(os.environ))


def _import_all(settings: Settings) -> None:
    """devrun's own files are about to be those of other commits, and much of it is imported only when needed."""
    targets.load(settings.target)
    for name in _IMPORTED_LATE:
        package = importlib.import_module(f"devrun.{name}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
