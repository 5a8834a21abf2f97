"""`pcc`, which is better when higher and is compared whatever the seed."""

import numpy as np
import pytest
import torch

from support.gating import accept, found, judged

FELL = [("less_accurate", "a", "pcc")]


def pcc(value, seed=None):
    return {"case": "a", "pcc": value, "seed": seed}


@pytest.mark.parametrize(
    ("level", "tonight", "findings"),
    [(0.9999, 0.991, FELL), (0.9999, 0.9997, []), (1.0, 0.99995, []), (1.0000001, 0.999, FELL), (0.99, -0.2, FELL)],
)
def test_a_fall_is_a_finding_after_one_night_and_at_another_seed(level, tonight, findings):
    assert found(judged([pcc(level, seed=1)], pcc(tonight, seed=2))) == findings


def test_the_message_tells_the_nines_apart_and_an_accepted_fall_is_the_level():
    (finding,) = judged([pcc(0.99999)], pcc(0.991)).findings
    assert finding.message == "0.99999 -> 0.991, limit 0.99989"
    assert found(judged([pcc(0.99999)], pcc(0.991), accept([pcc(0.99999)], pcc(0.991)))) == []


def test_text_under_that_name_is_no_finding():
    assert found(judged([pcc("PCC: 0.99")], pcc("PCC: 0.98"))) == []


@pytest.mark.parametrize("size", [4, 32, 1024])
def test_rounding_of_new_inputs_is_never_a_finding(size):
    def measured(seed):
        values = torch.randn(size, generator=torch.Generator().manual_seed(seed))
        return pcc(np.corrcoef(values, values.bfloat16().float())[0, 1].item(), seed)

    assert not any(found(judged([measured(seed)], measured(seed + 100))) for seed in range(20))
