"""What Tab does, typed into real shells."""

import os
import shutil

import pexpect
import pytest

from support import devrun

COMPLETIONS = {
    "devrun tri": "devrun triage",
    "devrun --stal": "devrun --stall",
    "devrun --target si": "devrun --target sim",
    "devrun --log-dir ke": "devrun --log-dir kernels",
    "devrun gate --basel": "devrun gate --baseline",
    "devrun gate --baseline ke": "devrun gate --baseline kernels",
    "devrun bringup my_p": "devrun bringup my_probe.py",
    "devrun --watcher -- realpat": "devrun --watcher -- realpath",
    "devrun -t 5 -- cat my_p": "devrun -t 5 -- cat my_probe.py",
}
SHELLS = {"bash": ("bash --norc", ":"), "zsh": ("zsh -f", "autoload -U compinit; compinit -u -D")}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_commands_options_values_and_the_command_to_run(tmp_path, name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH")
    (tmp_path / "kernels").mkdir()
    (tmp_path / "my_probe.py").touch()
    (tmp_path / "script").write_text(devrun("completion", name, cwd=tmp_path).stdout)
    command, prepare = SHELLS[name]
    environ = os.environ | {"HOME": str(tmp_path), "TERM": "xterm", "PS1": "prompt:"}
    with pexpect.spawn(command, cwd=tmp_path, env=environ, encoding="utf-8", timeout=120) as shell:
        shell.sendline(f'{prepare}; eval "$(cat script)"; devrun() {{ echo "got=devrun $*="; }}; devrun ready')
        shell.expect("got=devrun ready=")
        found = {}
        for typed in COMPLETIONS:
            shell.expect("prompt:")
            shell.sendline(typed + "\t")
            shell.expect(r"got=([^=]*)=")
            found[typed] = shell.match[1].rstrip("/")
    assert found == COMPLETIONS
