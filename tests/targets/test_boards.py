"""--board, and the histories that boards and variants of a target keep apart."""

import itertools

import pytest

import support
from devrun.cli.main import main
from devrun.gate.findings import GateVerdict
from support.gating import accept, judged, night

KINDS = [
    {"target": "sim"},
    {"target": "sim", "target_variant": "ttsim-wormhole"},
    {"target": "sim", "target_variant": "ttsim-blackhole"},
    {"target": "dry"},
    {"target": "dry", "target_variant": "compiled"},
    {"target": "dry", "board": "p150"},
    {"target": "emu"},
    {"target": "emu", "board": "n300"},
]


def row(error, **where):
    return {"case": "a", "max_err_kernel": error, **where}


def test_a_row_is_compared_with_its_own_kind_and_no_other():
    for then, now in itertools.product(KINDS, repeat=2):
        expected = GateVerdict.REGRESSED if then == now else GateVerdict.NO_BASELINE
        assert judged([row(0.001, **then)], row(0.5, **now)).verdict is expected, (then, now)
        assert judged([night(row(0.001), 0, **then)], night(row(0.5), 1, **now)).verdict is expected, (then, now)


@pytest.mark.parametrize(("then", "now"), [(None, "n150"), ("n150", None)])
def test_no_board_and_an_n150_are_one_history(then, now):
    verdict = judged([row(0.001, target="dry", board=then)], row(0.5, target="dry", board=now)).verdict
    assert verdict is GateVerdict.REGRESSED


def test_a_level_accepted_on_one_chip_excuses_no_other():
    wormhole, blackhole = KINDS[1:3]
    past = [row(0.001, **wormhole), row(0.001, **blackhole)]
    accepted = accept(past, row(0.5, **wormhole))
    assert judged(past, row(0.5, **wormhole), accepted).verdict is GateVerdict.PASS
    assert judged(past, row(0.5, **blackhole), accepted).verdict is GateVerdict.REGRESSED


def test_the_board_reaches_the_command_the_record_and_the_reproduce_line(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.devrun]\nboard = "T3K"\nsimulator = "unused.so"\n')
    result = support.devrun("--target", "emu", "--", "sh", "-c", "echo $DEVRUN_CARD_TYPE; false", cwd=tmp_path)
    record = support.last_record(tmp_path)
    assert (result.stdout, record["target_board"]) == ("t3k\n", "t3k")
    assert " --target emu --board t3k -- " in record["reproduce"]


@pytest.mark.parametrize(
    ("flags", "answer"),
    [
        ("--board n30", "did you mean 'n300'?"),
        ("--board n300", "--board has no effect on card; give --target dry or emu"),
        ("--sfpi here", "--sfpi has no effect on card"),
        ("--target dry --simulator x.so", "--simulator has no effect on dry"),
        ("--simulator x.so --board p150", "--board has no effect on sim"),
    ],
)
@pytest.mark.parametrize("words", ["{} -- true", "bringup {} probe.py"])
def test_a_flag_for_another_target_never_leads_to_a_run_on_the_card(
    tmp_path, monkeypatch, capsys, flags, answer, words
):
    (tmp_path / "dev/tenstorrent").mkdir(parents=True)
    monkeypatch.setenv("DEVRUN_SYSROOT", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert main(words.format(flags).split()) == 125
    assert answer in capsys.readouterr().err
    assert not (tmp_path / "logs").exists()
