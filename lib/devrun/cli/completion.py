"""Print a completion script. Put `eval "$(devrun completion bash)"` in ~/.bashrc, or the same for zsh in ~/.zshrc."""

import argparse

from devrun import settings
from devrun.cli.main import COMMANDS, load

# The words after -- are a command line of their own, which shtab cannot express.
_PASSED_ON = {
    "bash": """
_devrun() {
  local i
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((i + 1 == COMP_CWORD)); then
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
    fi
    return
  done
  _shtab_devrun
}
complete -o bashdefault -o default -F _devrun devrun""",
    "zsh": """
functions[_devrun_own]=$functions[_shtab_devrun]
_shtab_devrun() {
  local i=${words[(ie)--]}
  if (( i < CURRENT )); then
    shift $i words
    (( CURRENT -= i ))
    _normal
  else
    _devrun_own "$@"
  fi
}""",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_PASSED_ON))


def run(args: argparse.Namespace) -> int:
    import shtab

    whole = argparse.ArgumentParser(prog="devrun")
    commands = whole.add_subparsers()
    parsers = {"run": whole} | {name: commands.add_parser(name, help=summary) for name, summary in COMMANDS.items()}
    paths = {"DIR": shtab.DIRECTORY} | dict.fromkeys(
        ("PATH", "PROBE", "RESULTS", "RUN", "RUN|LOG", "SUITE.toml"), shtab.FILE
    )
    for name, parser in parsers.items():
        load(name).add_arguments(parser)
        for action in parser._actions:
            if action.dest == "target":
                action.choices = settings.TARGETS
            elif action.dest == "board":
                action.choices = settings.BOARDS
            elif action.metavar in paths:
                action.complete = paths[str(action.metavar)]  # type: ignore[attr-defined]
    print(shtab.complete(whole, args.shell), _PASSED_ON[args.shell])
    return 0
