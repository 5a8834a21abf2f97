"""Real repositories. The file `state` says what the command does at a commit."""

import json
import os
import subprocess

import pytest

import support

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


class Repo:
    def __init__(self, folder):
        self.folder, self.commits, self.env = folder, [], {}
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *arguments):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def commit(self, files=None, **more):
        for name, text in {**(files or {}), **more}.items():
            self.write(name, text)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", f"Change {len(self.commits)}")
        self.commits.append(self.git("rev-parse", "HEAD"))
        return self.commits[-1]

    def grow(self, *states):
        for state in states:
            self.commit(state=f"{state}\n")
        return self

    def start(self, *arguments, cwd=".", **popen):
        has_ends = any(word.startswith(("--resume", "--abort", "--good")) for word in arguments)
        ends = () if has_ends else ("--good", self.commits[0], "--bad", self.commits[-1])
        return support.start("bisect", *ends, *arguments, cwd=self.folder / cwd, env=self.env, **popen)

    def run(self, *arguments, status, **popen):
        done = support.finish(self.start(*arguments, **popen))
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def bisect(self, *arguments, status=0, **popen):
        return json.loads(self.run("--json", *arguments, status=status, **popen).stdout)

    def snapshot(self):
        """Every file, and where each repository stands."""
        paths = [
            path for path in self.folder.rglob("*") if not {".git", "logs"} & {*path.relative_to(self.folder).parts}
        ]
        asked = (
            "git rev-parse HEAD --symbolic-full-name HEAD; git status --porcelain; git diff --cached; git stash list"
        )
        return (
            {path: path.is_file() and path.read_bytes() for path in paths},
            subprocess.check_output(asked, shell=True, cwd=self.folder),
            self.git("submodule", "foreach", "--recursive", asked) if (self.folder / ".gitmodules").exists() else "",
            (self.folder / ".git/config").read_text(),
        )


@pytest.fixture
def new_repo(tmp_path, monkeypatch):
    for name, value in GIT_ENV.items():
        monkeypatch.setenv(name, value)
    return lambda name: Repo(tmp_path / name)


@pytest.fixture
def repo(new_repo):
    return new_repo("repo")
