"""Every sample of every entry in the reference, run and judged."""

import os

import pytest

from devrun.emu.strict import Unmodelled
from devrun.probe.runtime import Runtime
from devrun.reference import Answer, entries, judge, lookup
from devrun.reference.sampling import operation_of, run_sample

import ttnn

ON_BUILT_IN_SIM = Runtime.current() is Runtime.SIM and not os.environ.get("DEVRUN_VARIANT", "").startswith("ttsim")
WRONG_IN_ITS_TTNN = ["max_pool2d-1", "kv_cache.update_cache_for_token_-0", "transformer.scaled_dot_product_attention-1"]
"""docs/targets.md says what is wrong with each."""
BEYOND_IT = ["fold", "group_norm", "experimental.group_attn_matmul", "conv1d"]
"""Their samples need a later ttnn or more cores, or stop the simulator."""


def samples():
    for entry in entries():
        is_lacking = isinstance(operation_of(ttnn, entry.name), Unmodelled | None)
        for index, sample in enumerate(() if is_lacking else entry.samples):
            name = f"{entry.name.removeprefix('ttnn.')}-{index}"
            is_wrong = ON_BUILT_IN_SIM and name in WRONG_IN_ITS_TTNN
            # Each sample takes seconds to compile there, so all but an op's first are left to ../sweep.py.
            if not ON_BUILT_IN_SIM or is_wrong or (index == 0 and name.removesuffix("-0") not in BEYOND_IT):
                yield pytest.param(entry.name, sample, Answer.WRONG if is_wrong else Answer.RIGHT, id=name)


@pytest.mark.not_on("emu", "sim", reason="they lack some ops")
def test_every_entry_is_of_an_op_that_ttnn_has():
    assert [entry.name for entry in entries() if not operation_of(ttnn, entry.name)] == []


@pytest.mark.parametrize(("name", "sample", "answer"), list(samples()))
def test_a_sample_is_legal_and_its_result_within_the_bound(device, target, name, sample, answer):
    call, results = run_sample(ttnn, device, name, sample, reads=not target.lacks("values"))
    assert [result.values.shape for result in results] == [exact.shape for exact in lookup(name).compute(call)]
    if not target.lacks("values"):
        judgement = judge(call, results)
        assert judgement.answer is answer, judgement.text
