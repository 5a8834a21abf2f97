"""The example model with its real weights, which the first run downloads."""

import sys

import pytest
import torch

from devrun.opcheck.checker import checking
from support import devrun, last_record
from support.model_faults import FAULTS, TEXT, blame, example
from support.real_ttnn import run_script

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
OPS_A_PASS = 104


@pytest.fixture(scope="module")
def theirs():
    from transformers import GPT2LMHeadModel

    return GPT2LMHeadModel.from_pretrained(example.MODEL).eval().requires_grad_(False)


@pytest.fixture
def loaded(device):
    file, tokenizer = example.download()
    return example.Gpt2(device, file), tokenizer.encode(TEXT).ids


def test_as_a_script_it_continues_a_text_as_transformers_does_with_every_op_judged_and_right(theirs, tmp_path):
    tokenizer, text = example.download()[1], "The capital of France is"
    tokens = tokenizer.encode(text).ids
    for _ in range(3):
        tokens.append(int(theirs(torch.tensor([tokens])).logits[0, -1].argmax()))
    command = [sys.executable, example.__file__, text, "--tokens", "3"]
    done = devrun("--target", "emu", "--check-ops", "--", *command, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, tokenizer.decode(tokens) + "\n"), done.stderr
    run = last_record(tmp_path)
    assert run["ops"] == {"judged": 3 * OPS_A_PASS, "not_judged": {}}
    assert not run["op_details"]["by_golden_function"]


def test_after_each_token_of_a_sentence_it_picks_the_next_that_transformers_does(theirs, loaded):
    model, tokens = loaded
    wanted = theirs(torch.tensor([tokens])).logits[0].argmax(-1).tolist()
    assert [model.next_token(tokens[: count + 1]) for count in range(len(tokens))] == wanted


def test_each_of_thirty_planted_faults_is_blamed_on_its_op_and_the_clean_model_on_none(loaded):
    model, tokens = loaded
    with checking() as tally:
        model.next_token(tokens)
    assert (tally.judged, tally.wrong) == (OPS_A_PASS, 0)
    assert len(FAULTS) == 30
    found = {fault[:3]: blame(fault, model, tokens) for fault in FAULTS}
    assert {fault: each for fault, each in found.items() if each.blamed != [each.struck]} == {}


@pytest.mark.ttsim
def test_on_ttsim_every_op_of_one_block_and_of_the_head_is_right(tmp_path):
    file, tokenizer = example.download()
    body = f"""
        import runpy
        model = runpy.run_path({example.__file__!r})["Gpt2"](device, {file!r})
        model.next_token({tokenizer.encode(TEXT).ids}, layers=1)
        ttnn.close_device(device)
    """
    done = run_script("sim", tmp_path, body, "--check-ops", "-t", "25m", env={"TT_METAL_SLOW_DISPATCH_MODE": 1})
    assert (done.returncode, last_record(tmp_path)["ops"]) == (0, {"judged": 24, "not_judged": {}}), done.stderr
