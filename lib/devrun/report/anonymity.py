"""Taking out of a text what tells whose machine it came from."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
from collections.abc import Iterable

from devrun.report.markup import clean
from devrun.results.record import Run

_PART = r"""[^\s/'"`:,;()<>\[\]{}=|]+"""
_PATH = re.compile(rf"(?:(?<![\w.*/)\]}}])|(?<=-[IL])|(?<=file://))(?:~[\w.-]*)?(?:/{_PART})+")
_HOME = re.compile(r"/(?:home|Users)/([\w.-]+)")
_PUBLIC = re.compile(r"/(?:dev|sys|proc|usr|lib|lib64|bin|opt/tenstorrent)(?:/|$)")
_FROM_A_PACKAGE = re.compile(r"(?:.*/(?:site|dist)-packages/|.*?/(?=(?:tt_metal|ttnn)/))(.+)")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[A-Za-z][\w-]*(?:\.[\w-]+)+")
# These name nobody, and replacing them would garble commands and sentences.
_GENERIC = {"root", "localhost", "ubuntu", "user", "runner", "admin", "test", "ci", "dev", "build", "python"}


class Anonymiser:
    """The run may have been made elsewhere, so names are learnt from its record and its texts, and from here too."""

    def __init__(self, record: Run, hosts: Iterable[str], texts: Iterable[str]) -> None:
        self._cwd = record.cwd.rstrip("/")
        users = {name for text in (str(record), *texts) for name in _HOME.findall(text)}
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        machines = {*hosts, record.host, os.uname().nodename}
        machines |= {name.partition(".")[0] for name in machines}
        self._names = {name.lower(): word for word, names in (("USER", users), ("HOST", machines)) for name in names}
        telling = sorted(self._names.keys() - _GENERIC - {""}, key=len, reverse=True)
        self._name = re.compile(rf"(?ai)(?<![a-z0-9])(?:{'|'.join(map(re.escape, telling)) or '(?!)'})(?![a-z0-9])")

    def __call__(self, text: object) -> str:
        said = clean(text)
        if self._cwd:
            here = rf"(?<![\w./-]){re.escape(self._cwd)}(?:(/)(?=\S)|(?![\w.-]))"
            said = re.sub(here, lambda match: "" if match[1] else ".", said)
        said = _HOME.sub("~", _PATH.sub(lambda match: _shortened(match[0]), said))
        return self._name.sub(lambda match: self._names.get(match[0].lower(), "USER"), _ADDRESS.sub("USER@HOST", said))


def _shortened(path: str) -> str:
    """Only the system's paths and those within a package mean anything to a stranger."""
    folder, _, name = path.rpartition("/")
    if packaged := _FROM_A_PACKAGE.fullmatch(path):
        return packaged[1]
    if _PUBLIC.match(path) or not folder:
        return path
    if folder.endswith("/bin"):
        return name
    return "~" if folder.endswith(("/home", "/Users")) else f".../{name}"
