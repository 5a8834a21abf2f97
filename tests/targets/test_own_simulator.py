"""--simulator and --sfpi, with stand-ins for the library, ttnn and the compiler, and a local server for its archive."""

import functools
import hashlib
import http.server
import io
import json
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

import support
from devrun.errors import Unavailable
from devrun.targets import sfpi, ttsim
from support.cards import Host
from support.nights import Site, command
from support.real_ttnn import card_users_shell

WORMHOLE, BLACKHOLE, UNKNOWN = 0x401E1E52, 0xB1401E52, 0xFEED1E52
SHOW = """
import json, os, pathlib, subprocess
library, root = (pathlib.Path(os.environ[name]) for name in ("TT_METAL_SIMULATOR", "TT_METAL_RUNTIME_ROOT"))
print(json.dumps({
    "library": str(library.resolve()),
    "descriptor": library.with_name("soc_descriptor.yaml").read_text(),
    "compiler": str((root / "runtime/sfpi").resolve()),
    "firmware": (root / "runtime/hw").is_dir(),
    "environ": dict(os.environ),
}))
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """By PCI id. All have the name that a build from source gives."""
    built = {}
    for pci_id in (WORMHOLE, BLACKHOLE, UNKNOWN):
        built[pci_id] = tmp_path_factory.mktemp("their simulator") / "libttsim.so"
        source = f"void libttsim_init() {{}} unsigned libttsim_pci_config_rd32() {{ return {pci_id}u; }}"
        subprocess.run(["cc", "-shared", "-xc", "-", "-o", built[pci_id]], input=source, text=True, check=True)
    return built


def compiler_script(version):
    return f"#!/bin/sh\necho 'riscv-tt-elf-g++ (tenstorrent/sfpi:{version}[12]) 15.1.0'\n"


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def install_compiler(folder, version):
    write(folder / sfpi.COMPILER, compiler_script(version), 0o755)
    return folder


class Laptop:
    """A ttnn that wants SFPI 9.1.0, and names a local server as the home of its archives."""

    def __init__(self, folder, port):
        self.folder, self.sources, self.cache = folder, folder / "site/ttnn", folder / "cache"
        self.system = folder / "sysroot/opt/tenstorrent/sfpi"
        self.python = write(folder / "python", f'#!/bin/sh\nPYTHONPATH={folder}/site exec {sys.executable} "$@"', 0o755)
        write(self.sources / "__init__.py", "raise SystemExit('importing ttnn may reach for a card')")
        write(self.sources / "tt_metal/soc_descriptors/wormhole_b0_80_arch.yaml", "wormhole")
        write(self.sources / "tt_metal/soc_descriptors/blackhole_140_arch.yaml", "blackhole")
        (self.sources / "runtime/hw").mkdir(parents=True)
        packed, script = io.BytesIO(), compiler_script("9.1.0").encode()
        with tarfile.open(fileobj=packed, mode="w:xz", preset=0) as archive:
            member = tarfile.TarInfo(f"sfpi/{sfpi.COMPILER}")
            member.size, member.mode = len(script), 0o755
            archive.addfile(member, io.BytesIO(script))
        self.archives = []
        release = f"sfpi_repo='http://127.0.0.1:{port}/sfpi'\nsfpi_version='9.1.0'\nsfpi_hashtype='sha256'\n"
        for system in ("x86_64_debian", "x86_64_fedora"):
            self.archives.append(write(folder / f"served/sfpi/releases/download/9.1.0/sfpi_9.1.0_{system}.txz", ""))
            self.archives[-1].write_bytes(packed.getvalue())
            release += f"sfpi_{system}_txz_hash='{hashlib.sha256(packed.getvalue()).hexdigest()}'\n"
        write(self.sources / sfpi.RELEASE_FILE, release)

    def devrun(self, *arguments, env=None):
        return support.devrun("--python", self.python, *arguments, cwd=self.folder, env=env)

    def seen_by_the_command(self, library, *options, env=None):
        result = self.devrun("--target", "sim", "--simulator", library, *options, "--", "python", "-c", SHOW, env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def installed(self):
        return [path.name for path in self.cache.glob("devrun/envs/*") if path.is_dir()]


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        machine = Laptop(tmp_path, server.server_port)
        machine.requests = requests
        monkeypatch.setenv("XDG_CACHE_HOME", str(machine.cache))
        monkeypatch.setenv("DEVRUN_SYSROOT", str(tmp_path / "sysroot"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield machine
        server.shutdown()


@pytest.mark.parametrize(("pci_id", "chip"), [(WORMHOLE, "wormhole"), (BLACKHOLE, "blackhole")])
def test_the_chip_is_told_and_nothing_is_written_beside_the_library(laptop, libraries, pci_id, chip):
    seen = laptop.seen_by_the_command(libraries[pci_id])
    assert (seen["library"], seen["descriptor"], seen["firmware"]) == (str(libraries[pci_id]), chip, True)
    assert seen["environ"]["TT_METAL_DISABLE_SFPLOADMACRO"] == "1"
    assert "TT_METAL_SLOW_DISPATCH_MODE" not in seen["environ"]
    assert list(libraries[pci_id].parent.iterdir()) == [libraries[pci_id]]


def test_the_flag_wins_over_a_card_users_variables(laptop, libraries):
    shell = card_users_shell(laptop.folder) | {"TT_METAL_SIMULATOR": libraries[BLACKHOLE]}
    seen = laptop.seen_by_the_command(libraries[WORMHOLE], env=shell)
    assert (seen["descriptor"], seen["environ"]["TT_VISIBLE_DEVICES"]) == ("wormhole", "")
    assert "TT_METAL_MOCK_CLUSTER_DESC_PATH" not in seen["environ"]
    assert Path(seen["environ"]["TT_METAL_CACHE"]).is_relative_to(laptop.cache)


def test_the_chosen_compiler_wins_whatever_its_version_and_has_a_kernel_cache_of_its_own(laptop, libraries):
    install_compiler(laptop.system, "9.1.0")
    older = install_compiler(laptop.folder / "older", "8.0.0")
    usual = laptop.seen_by_the_command(libraries[WORMHOLE])
    chosen = laptop.seen_by_the_command(libraries[WORMHOLE], "--sfpi", "older")
    assert (usual["compiler"], chosen["compiler"], laptop.requests) == (str(laptop.system), str(older), [])
    assert usual["environ"]["TT_METAL_CACHE"] != chosen["environ"]["TT_METAL_CACHE"]


def test_a_system_compiler_of_another_version_gives_way_to_one_download(laptop):
    install_compiler(laptop.system, "9.1.01")
    assert sfpi.at_hand(None, laptop.sources) is None
    compiler = sfpi.download(laptop.sources, print)
    assert compiler.version == "9.1.0"
    assert compiler == sfpi.at_hand(None, laptop.sources) == sfpi.download(laptop.sources, print)
    assert (len(laptop.requests), laptop.installed()) == (1, [compiler.folder.name])


def test_a_damaged_download_is_fetched_again(laptop):
    (sfpi.download(laptop.sources, print).folder / sfpi.COMPILER).write_text("")
    assert sfpi.at_hand(None, laptop.sources) is None
    assert sfpi.download(laptop.sources, print) == sfpi.at_hand(None, laptop.sources)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda archive: archive.write_bytes(archive.read_bytes() + b"\0" * 4), "SHA-256 .* so it was not unpacked"),
        (Path.unlink, "cannot download http.*404.* give --sfpi"),
    ],
)
def test_an_archive_that_is_not_the_one_that_ttnn_names_installs_nothing(laptop, spoil, words):
    for archive in laptop.archives:
        spoil(archive)
    with pytest.raises(Unavailable, match=words):
        sfpi.download(laptop.sources, print)
    assert laptop.installed() == []


def test_without_a_hash_nothing_is_downloaded(laptop):
    file = laptop.sources / sfpi.RELEASE_FILE
    file.write_text(file.read_text().replace("x86_64", "sparc"))
    with pytest.raises(Unavailable, match="no archive"):
        sfpi.download(laptop.sources, print)
    assert laptop.requests == []


def test_a_library_that_is_no_usable_simulator_is_named_with_the_cause(tmp_path, libraries):
    causes = {
        libraries[WORMHOLE].with_name("libtsim.so"): "did you mean .*libttsim.so",
        tmp_path: "Is a directory",
        write(tmp_path / "page.so", "<html>Not Found</html>" * 9): "not a ttsim library.*invalid ELF header",
        libraries[UNKNOWN]: "neither Wormhole nor Blackhole",
    }
    for library, cause in causes.items():
        with pytest.raises(Unavailable, match=f"{library}.*{cause}"):
            ttsim.chip_of(library)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sfpi", "site"], "site is not an SFPI folder"),
        (["--sfpi", "none"], "needs a real kernel compiler"),
        (["--python", "false"], "cannot run the simulator"),
    ],
)
def test_a_set_up_that_cannot_work_is_unavailable_before_any_download(laptop, libraries, options, words):
    result = laptop.devrun("--target", "sim", "--simulator", libraries[WORMHOLE], *options, "--", "true")
    assert (result.returncode, laptop.requests) == (125, [])
    assert words in result.stderr


def test_a_checkout_brings_its_own_sources_and_compiler(laptop, libraries):
    checkout = laptop.folder / "tt-metal"
    laptop.sources.rename(checkout)
    write(checkout / "ttnn/ttnn/__init__.py", "")
    laptop.sources.symlink_to(checkout / "ttnn/ttnn")
    own = install_compiler(checkout / "runtime/sfpi", "9.1.0")
    assert laptop.seen_by_the_command(libraries[WORMHOLE])["compiler"] == str(own)
    assert laptop.requests == []


def test_the_flag_alone_means_sim_and_the_run_can_be_repeated(laptop, libraries):
    (laptop.folder / "pyproject.toml").write_text('[tool.devrun]\ntarget = "card"\nboard = "t3k"\nsfpi = "mine"\n')
    compiler = install_compiler(laptop.folder / "mine", "8.0.0")
    result = laptop.devrun("--simulator", libraries[BLACKHOLE], "--", "sh", "-c", "echo $DEVRUN_VARIANT; false")
    record = support.last_record(laptop.folder)
    assert (record["target"], record["target_variant"], result.stdout) == (
        "sim",
        "ttsim-blackhole",
        "ttsim-blackhole\n",
    )
    assert record["versions"]["sfpi"] == "8.0.0"
    assert f"--simulator '{libraries[BLACKHOLE]}' --sfpi {compiler} -- " in record["reproduce"]
    assert "this ttnn names 9.1.0" in result.stderr


@pytest.mark.parametrize(("pci_id", "variant"), [(WORMHOLE, "ttsim-wormhole"), (UNKNOWN, "own")])
def test_a_simulator_that_the_user_set_up_has_its_own_history_too(laptop, libraries, pci_id, variant):
    laptop.devrun("--target", "sim", "--", "true", env={"TT_METAL_SIMULATOR": libraries[pci_id]})
    assert (support.last_record(laptop.folder)["target_variant"], laptop.requests) == (variant, [])


def test_a_stop_of_the_simulator_names_the_case_and_the_operation(laptop, libraries):
    script = """if True:
        import os
        from devrun.wire import events
        events.send(events.ProbeStarted("p", 0, {}))
        events.send(events.CaseStarted("wide", {}))
        with events.device_wait("ttnn.tilize"):
            print("[10089] ERROR: UndefinedBehavior: tensix_unpacr: unpack_to_dst=0")
            os._exit(1)
    """
    laptop.devrun("--simulator", libraries[WORMHOLE], "--", "python", "-c", script)
    record, (row,) = support.last_record(laptop.folder), support.last_rows(laptop.folder)
    (finding,) = record["findings"]
    assert (record["verdict"], record["case"], finding["kind"]) == ("fail", "wide", "simulator")
    assert (row["case"], row["status"], row["target_variant"]) == ("wide", "error", "ttsim-wormhole")
    assert all("tensix_unpacr" in words and "ttnn.tilize" in words for words in (finding["explanation"], row["error"]))


def test_doctor_says_what_would_be_downloaded_and_downloads_nothing(laptop, libraries):
    def doctor():
        options = ["--json", "--python", laptop.python, "--simulator", libraries[BLACKHOLE]]
        return json.loads(support.devrun("doctor", *options, cwd=laptop.folder).stdout)

    report = doctor()
    simulator, compiler = report["checks"][:2]
    assert (report["ready"], simulator["ok"], compiler["ok"], laptop.requests) == (False, True, False, [])
    assert "Blackhole" in simulator["detail"]
    assert "sfpi_9.1.0" in compiler["cure"]
    install_compiler(laptop.system, "9.1.0")
    assert doctor()["ready"]


@pytest.mark.slow
def test_nights_on_two_chips_share_a_history_folder_and_no_baseline(laptop, libraries):
    site = Site(laptop.folder).write(command("c", "cat out"))

    def night(pci_id, error, status):
        write(laptop.folder / "out", json.dumps({"case": "a", "max_err_kernel": error}))
        site.run("--python", laptop.python, "--simulator", libraries[pci_id], status=status)

    night(WORMHOLE, 0.001, status=0)
    night(BLACKHOLE, 0.5, status=0)
    night(WORMHOLE, 0.5, status=1)
    assert site.night.origin.target_variant == "ttsim-wormhole"


@pytest.mark.slow
def test_bringup_climbs_through_the_simulator_before_it_touches_a_card(laptop, libraries):
    host = Host(laptop.folder)
    write(laptop.folder / "probe.py", "import os; raise SystemExit(os.environ['DEVRUN_VARIANT'])")
    result = host.devrun("bringup", "--json", "--python", laptop.python, "--simulator", libraries[WORMHOLE], "probe.py")
    steps = [(step["target"], step["verdict"]) for step in json.loads(result.stdout)["steps"]]
    assert steps[:2] == [("sim", "fail"), ("card", "not_run")]
    assert "ttsim-wormhole" in result.stderr
