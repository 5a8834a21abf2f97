"""The example model with its real weights, which the first run downloads."""

import pytest
import torch

from devrun.opcheck.checker import checking
from support import model_faults
from support.model_faults import FAULTS, TEXT, example

import ttnn

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def loaded():
    weights, tokenizer = example.download()
    device = ttnn.open_device(device_id=0)
    yield example.Gpt2(device, weights), tokenizer
    ttnn.close_device(device)


def test_it_picks_the_tokens_that_transformers_does_with_every_op_judged_and_right(loaded):
    from transformers import GPT2LMHeadModel

    (model, tokenizer), theirs = loaded, GPT2LMHeadModel.from_pretrained(example.MODEL).eval()
    with checking() as tally, torch.no_grad():
        for text in (TEXT, "The quick brown fox"):
            tokens = tokenizer.encode(text).ids
            for _ in range(2):
                wanted = int(theirs(torch.tensor([tokens])).logits[0, -1].argmax())
                tokens.append(model.next_token(tokens))
                assert tokens[-1] == wanted
    assert (tally.first_wrong, tally.not_judged, tally.by_golden_function) == (None, {}, 0)
    assert tally.judged == 4 * 104


def test_each_of_thirty_planted_faults_is_named(loaded):
    model, tokenizer = loaded
    tokens = tokenizer.encode(TEXT).ids
    assert len(FAULTS) == 30
    assert [fault[:3] for fault in FAULTS if not model_faults.is_named(fault, model, tokens)] == []
