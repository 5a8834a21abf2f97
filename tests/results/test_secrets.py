import json
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.results.folder import RunFolder
from devrun.results.output_log import OutputLog
from devrun.results.permissions import shared_mode
from devrun.results.secrets import Secrets
from support import devrun, last_record
from support.cards import Host
from support.nights import Site, command

HANG = 'sh -c "$TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"'


@pytest.mark.parametrize(
    "words",
    [
        ["--token", "FAKE"],
        ["--api-key=FAKE one"],
        ["--authToken", "FAKE"],
        ["PGPASSWORD=FAKE"],
        ["--env=HF_TOKEN=FAKE"],
        ["-e", "AWS_SECRET_ACCESS_KEY=FAKE"],
        ["GITHUB_TOKEN_BOT=FAKE"],
        ["-H", "Authorization: Bearer FAKE"],
        ["-H", "X-Api-Key: FAKE"],
        ["--header=Cookie: a=FAKE; b=FAKE"],
        ["-u", "me:FAKE"],
        ["https://me:FAKE@host/x"],
        ["https://host/x?a=1&access_token=FAKE&b=2"],
        ["https://host/x?X-Amz-Signature=FAKE"],
        ["--config", '{"api_key": "FAKE"}'],
        ["sh", "-c", "A=1 MYSQL_PWD='FAKE FAKE' run --password FAKE | curl -u me:FAKE -H 'authorization: token FAKE'"],
        ["login", "hf_FAKEabcdefghijklmnopqrstuvwxyz"],
    ],
)
def test_a_secret_is_hidden_in_a_command(words):
    assert "FAKE" not in " ".join(Secrets({}).hide_command(["run", *words]))


def test_ordinary_arguments_are_not_taken_for_secrets():
    words = "--max-tokens 5 --case keys=3 TT_METAL_WATCHER=2 --passes=2 --num_key_value_heads 4096 --key-dim=1024"
    words += " --pad_token_id=50256 --eos-token </s> --tokenizer gpt2 --sort-key ms_kernel --password-file /run/p"
    words += " --pass 2 -u 1000:1000 https://host:8080/a?b=c --no-auth build tests/test_key.py::test_token --author me"
    words = [*words.split(), "sh", "-c", "run --token $HF_TOKEN && echo pass key: done"]
    assert Secrets({"PWD": "/tmp", "SORT_KEY": "ms_kernel", "USE_AUTH": "true"}, words).hide_command(words) == words


@given(st.lists(st.sampled_from(["s3cret-value", "s3c", "text", "\n", "value"]), max_size=12), st.integers(1, 20))
def test_the_output_log_hides_a_known_value_wherever_the_output_is_cut(tmp_path_factory, pieces, size):
    folder = RunFolder(tmp_path_factory.getbasetemp() / "run", print, Secrets({"HF_TOKEN": "s3cret-value"}))
    log, data = OutputLog(folder), "".join(pieces).encode()
    for start in range(0, len(data), size):
        log.write(data[start : start + size])
    log.close()
    assert (folder.path / "output.log").read_bytes() == data.replace(b"s3cret-value", b"***")


def stored(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


@pytest.mark.slow
def test_nothing_that_devrun_stores_or_says_holds_a_secret(tmp_path):
    host = Host(tmp_path)
    env = {"HF_TOKEN": "FAKE-1", "TT_API_KEY": "FAKE", "TT_MIRROR": "https://host/?token=FAKE", "TT_FLAG": "shown"}
    (tmp_path / "code.py").write_text("old\n")
    git = "git init -q; git add code.py; git -c user.name=t -c user.email=t@example.com commit -qm t"
    subprocess.run(git, shell=True, cwd=tmp_path, check=True)
    (tmp_path / "code.py").write_text('sort(key=len)\nlogin(api_key="FAKE2345")\n')
    script = f"""echo $HF_TOKEN; echo '{{"case": "a", "url": "'$1'"}}'; sh -c 'sleep 99; :' --password FAKE & {HANG}"""
    done = host.devrun("--", "sh", "-c", script, "sh", "FAKE-1", env=env)
    issue = host.devrun("report", "--issue", "--include", "all")
    host.devrun("report")
    assert (done.returncode, last_record(tmp_path)["env"]["TT_FLAG"]) == (124, "shown")
    assert "sort(key=len)" in issue.stdout
    assert "FAKE" not in stored(tmp_path / "logs") + stored(host.root / "var") + done.stderr + issue.stdout
    assert stat.S_IMODE((tmp_path / "logs/latest/issue.md").stat().st_mode) == 0o600


@pytest.mark.slow
def test_a_night_holds_no_secret_of_its_commands(tmp_path):
    site = Site(tmp_path).write(command("c", "echo using $HF_TOKEN; echo run --password FAKE-2; false"))
    done = site.run(status=1, env={"HF_TOKEN": "FAKE-1"})
    assert "FAKE" not in stored(tmp_path / "logs") + done.stdout + done.stderr


@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "mode"),
    [(0o755, 0o644, 0o666), (0o755, 0o640, 0o660), (0o755, 0o600, 0o600), (0o700, 0o644, 0o600)],
)
def test_a_copy_is_readable_by_nobody_who_could_not_read_its_source(tmp_path, folder_mode, file_mode, mode):
    (tmp_path / "work").mkdir(folder_mode)
    (tmp_path / "work/k.cpp").touch(file_mode)
    assert shared_mode([tmp_path / "work/k.cpp"], tmp_path) == mode


def test_evidence_is_no_more_readable_than_its_source(tmp_path):
    (tmp_path / "k.cpp").write_text("old\n")
    git = "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t"
    subprocess.run(git, shell=True, cwd=tmp_path, check=True)
    (tmp_path / "k.cpp").write_text("new\n")
    (tmp_path / "k.cpp").chmod(0o600)
    fault = "Device 0 worker core(x= 2,y= 1): NCRISC tripped an assert on line 9. Current kernel: k.cpp."
    devrun("--", "sh", "-c", f"echo {json.dumps(fault)}; kill -ABRT $$", cwd=tmp_path)
    for name in ("kernels/k.cpp", "uncommitted.diff"):
        assert stat.S_IMODE((tmp_path / "logs/latest/evidence" / name).stat().st_mode) == 0o600
