"""Say what is missing on this machine, and how to fix it. Exits 0 if the chosen target can run."""

import argparse
import json

from devrun import settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    settings.add_options(
        parser, "target", "python", *settings.TARGET_OPTIONS, "state_dir", "log_dir", "reset_cmd", "health_cmd"
    )


def run(args: argparse.Namespace) -> int:
    from devrun.protocol.doctor import examine
    from devrun.report.machine import render_readiness

    found = examine(settings.resolve_for_one_target(args))
    checks = [*found.needed, *found.optional]
    if args.json:
        listed = [{**check._asdict(), "needed": check in found.needed} for check in checks]
        print(json.dumps({"target": found.target, "ready": found.ready, "checks": listed}))
    else:
        print(render_readiness(checks, found.verdict))
    return 0 if found.ready else 1
