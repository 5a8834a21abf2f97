"""What comes before the steps: the target, the folders, the environment, and a lease that is not yet taken."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun import targets
from devrun.protocol import environment, ops, provenance
from devrun.protocol.context import RunContext
from devrun.protocol.lease import Lease
from devrun.protocol.workspace import Workspace
from devrun.results.record import Run
from devrun.targets.base import Launch, Site


class Setup(NamedTuple):
    workspace: Workspace
    launch: Launch
    python: str
    """The interpreter whose ttnn the command uses."""
    user: dict[str, str]
    """The environment as the user has it."""
    environ: dict[str, str]
    """Enough to open the target's device."""
    lease: Lease


def prepare(argv: Sequence[str], context: RunContext, held: contextlib.ExitStack) -> Setup:
    """What has to be given back afterwards goes on `held`."""
    run = context.run
    held.enter_context(context.folder.room_kept())
    run.commit = provenance.commit(context.loop)
    workspace = held.enter_context(contextlib.closing(Workspace(run.target)))
    user = environment.users_own()
    chosen_python = environment.find_python(context.settings.python)
    runs_pytest = environment.runs_pytest(argv)
    site = Site(workspace.kept, workspace.scratch, user, chosen_python, context.say, context.settings, runs_pytest)
    with context.loop.interruptible():
        launch = targets.load(run.target).prepare(site)
    run.target_board, run.target_variant = launch.board, launch.variant
    run.versions |= launch.versions
    if context.settings.check_ops:
        launch = launch._replace(import_path=(*launch.import_path, ops.SITE))
    environ = environment.for_target(user, launch, workspace)
    python = launch.python or environment.interpreter_of(argv, environ)
    lease = Lease()
    if run.target == "card":
        from devrun.protocol import cards

        # A shell line may have arguments in its first word, and every user can read who holds a card.
        program = Path("".join(argv[0].split()[:1])).name.partition("=")[0]
        lease = held.enter_context(contextlib.closing(cards.lease(cards.context_of(context, python, environ), program)))
        run.versions |= cards.versions()
        held.callback(_note_the_cards, run, lease)
    return Setup(workspace, launch, python, user, environ, lease)


def _note_the_cards(run: Run, lease: Lease) -> None:
    run.cards, run.recovery = lease.records(), [*lease.actions, *run.recovery]
