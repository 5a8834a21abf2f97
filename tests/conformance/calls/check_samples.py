"""Every sample of every entry in the reference, run and judged."""

import pytest

from devrun.probe.runtime import Runtime
from devrun.reference import Answer, entries, judge, lookup
from devrun.reference.sampling import operation_of, run_sample

import ttnn


def samples():
    for entry in entries():
        if Runtime.current() is not Runtime.EMU or operation_of(ttnn, entry.name):
            for index, sample in enumerate(entry.samples):
                yield pytest.param(entry.name, sample, id=f"{entry.name}-{index}")


@pytest.mark.parametrize(("name", "sample"), list(samples()))
def test_a_sample_is_legal_and_its_result_within_the_bound(device, target, name, sample):
    call, results = run_sample(ttnn, device, name, sample)
    assert [result.values.shape for result in results] == [exact.shape for exact in lookup(name).compute(call)]
    if not target.lacks("values"):
        judgement = judge(call, results)
        assert judgement.answer is Answer.RIGHT, judgement.text
