"""A hang that goes away under the watcher."""

import shlex

from support import last_record
from support.cards import Host


def test_a_pass_under_the_watcher_after_a_hang_without_it_says_so_until_it_passes_without(tmp_path):
    host = Host(tmp_path)
    racy = ["sh", "-c", f'[ -n "$TT_METAL_WATCHER" -o -e fixed ] || exec {shlex.join(host.stand_in("hang"))}']

    def notes(*arguments):
        assert host.devrun(*arguments).returncode == 0
        return " ".join(last_record(tmp_path).get("notes", []))

    assert host.devrun("--", *racy).returncode == 124
    hung = last_record(tmp_path)["id"]
    assert notes("--watcher", "--", "true") == ""
    for _ in range(2):
        said = notes("--watcher", "--", *racy)
        assert f"hung without it in run {hung}" in said and "--repeat 100 and no watcher" in said
    (tmp_path / "fixed").touch()
    assert notes("--", *racy) == notes("--watcher", "--", *racy) == ""
