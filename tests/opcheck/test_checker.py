"""What the check makes of single calls, in this process."""

import gc
import sys
import threading
import tracemalloc
import weakref

import pytest
import torch

from devrun.emu.strict import modelled
from devrun.opcheck import judging, repro
from devrun.opcheck.checker import checking, must_be_right
from devrun.opcheck.own import USERS_MODELS, model_of, own_op
from devrun.reference.entry import _TABLE
from devrun.wire import events

import ttnn


@pytest.fixture
def tile(device):
    generator = torch.Generator().manual_seed(0)

    def make(values=None):
        values = torch.randn(32, 32, generator=generator) if values is None else values
        return ttnn.from_torch(values, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)

    return make


@pytest.fixture
def sent(monkeypatch):
    sent = []
    monkeypatch.setattr(events, "send", sent.append)
    return sent


def answers(sent):
    return [(event.op, event.answer) for event in sent if isinstance(event, events.OpEnded)]


def without_entry(name, body, golden=None):
    body.__name__ = name
    operation = modelled(body)
    operation.golden_function = golden
    return operation


@pytest.mark.parametrize(
    ("kilobytes", "limit", "answer"), [(81, "max", "right"), (79, "max", "not judged"), (81, "80000", "not judged")]
)
def test_a_result_too_large_for_the_hosts_memory_is_not_judged(
    tile, sent, monkeypatch, tmp_path, kilobytes, limit, answer
):
    for name, text in {"proc/meminfo": f"MemAvailable: {kilobytes} kB", "sys/fs/cgroup/memory.max": limit}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("DEVRUN_SYSROOT", str(tmp_path))
    monkeypatch.setattr(judging, "_ALWAYS_TRIED", 0)
    with checking():
        tile() + tile()
    assert answers(sent) == [("ttnn.add", answer)]


def test_ops_after_a_wrong_one_are_judged_on_what_they_really_got(tile, sent, monkeypatch):
    monkeypatch.setattr(ttnn.multiply, "function", ttnn.add.function)
    a, b = tile(), tile()
    with checking() as tally:
        ttnn.relu((a - b) * b + a)
    assert answers(sent) == [
        ("ttnn.subtract", "right"),
        ("ttnn.multiply", "wrong"),
        ("ttnn.add", "right"),
        ("ttnn.relu", "right"),
    ]
    assert tally.first_wrong.python_line.startswith(f"{__file__}:")


def test_an_op_that_changes_an_input_is_wrong_unless_it_works_in_place(tile):
    def doubles_its_input(x):
        ttnn.copy(x + x, x)
        return x

    @own_op(lambda x: 2 * x)
    def in_place(x):
        return doubles_its_input(x)

    @own_op(lambda x: 2 * x)
    def careless(x):
        return ttnn.clone(doubles_its_input(x))

    @own_op(lambda x: 2 * x)
    def freeing(x):
        result = x + x
        ttnn.deallocate(x)
        return result

    with checking() as tally:
        in_place(tile())
        freeing(tile())
        assert (tally.judged, tally.first_wrong) == (2, None)
        careless(tile())
    assert "it changed its input 0" in tally.first_wrong.text


def test_an_own_op_is_held_to_its_own_tolerance_and_its_inner_calls_are_not_counted(tile):
    def nearly_double(x):
        return (x + x) * 1.03125

    with checking() as loose:
        own_op(lambda x: 2 * x, rtol=0.05)(nearly_double)(tile())
    with checking() as tight:
        own_op(lambda x: 2 * x, rtol=0.01)(nearly_double)(tile())
    assert (loose.judged, loose.first_wrong) == (1, None)
    assert tight.first_wrong.op.endswith("nearly_double")


def test_a_registered_op_is_held_to_the_users_model(tile):
    operation = without_entry("users_kernel", lambda x: x + x)
    with checking() as tally:
        model_of(operation)(lambda x: 2 * x)
        operation(tile())
        model_of(operation)(lambda x: 3 * x)
        operation(tile())
    del USERS_MODELS["ttnn.users_kernel"], _TABLE["ttnn.users_kernel"]
    assert (tally.judged, tally.wrong, tally.by_golden_function) == (2, 1, 0)
    with pytest.raises(TypeError, match="use own_op"):
        model_of(print)


def test_an_op_that_ends_only_with_a_later_one_is_not_waited_for(tile, monkeypatch):
    a, waits = tile(), []
    monkeypatch.setattr(ttnn, "synchronize_device", waits.append)
    with checking() as tally:
        without_entry("dram_prefetcher", lambda x: x)(a)
    assert (waits, tally.not_judged) == ([], {"ttnn.dram_prefetcher": 1})


def test_the_ops_of_several_threads_are_reported_one_after_the_other(tile, sent):
    threads = [threading.Thread(target=lambda x: [x + x for _ in range(10)], args=[tile()]) for _ in range(4)]
    with checking():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    told = [type(event) for event in sent if isinstance(event, events.OpStarted | events.OpEnded)]
    assert told == [events.OpStarted, events.OpEnded] * 40


def _raises(x):
    raise KeyError("no")


@pytest.mark.parametrize(
    ("name", "golden", "keywords", "answer", "words"),
    [
        ("twice", lambda x: 2.04 * x, {"memory_config": None}, "right", ""),
        ("twice", lambda x: 3 * x, {}, "wrong", "within 5% of each value"),
        ("twice", None, {}, "not judged", "it has no entry"),
        ("twice", lambda x, **_: 3 * x, {"mode": 1}, "not judged", "does not name mode"),
        ("twice", lambda x: x[1:], {}, "not judged", "another shape"),
        ("twice", _raises, {}, "not judged", "raised KeyError"),
        ("dropout", lambda x: x, {}, "not judged", "random"),
        ("cumprod", lambda x: x, {}, "not judged", "pile up"),
    ],
)
def test_an_op_without_an_entry_gets_the_looser_test_or_none(tile, sent, name, golden, keywords, answer, words):
    operation = without_entry(name, lambda x, mode=0, memory_config=None: x + x, golden)
    with checking():
        operation(tile(), **keywords)
    [ended] = [event for event in sent if isinstance(event, events.OpEnded)]
    assert (ended.answer, ended.by_golden_function) == (answer, answer != "not judged")
    assert words in ended.text


def test_calls_inside_a_trace_capture_are_left_alone_and_counted(device, tile):
    a = tile()
    with checking() as tally:
        eager = ttnn.to_torch(a + a)
        trace = ttnn.begin_trace_capture(device)
        traced = a + a
        ttnn.end_trace_capture(device, trace)
        ttnn.execute_trace(device, trace)
        ttnn.relu(traced)
    assert torch.equal(ttnn.to_torch(traced), eager)
    assert (tally.judged, tally.not_judged) == (2, {"ttnn.add": 1})


def test_an_error_of_ttnn_reaches_the_caller_and_one_of_the_check_does_not(tile):
    @own_op(_raises)
    def badly_modelled(x):
        return x + x

    freed = tile()
    ttnn.deallocate(freed)
    with checking() as tally:
        assert badly_modelled(tile()).is_allocated()
        with pytest.raises(RuntimeError, match="deallocated"):
            ttnn.relu(freed)
        with pytest.raises(RuntimeError):
            ttnn.matmul(tile(), tile(torch.ones(64, 32)))
    assert (tally.judged, tally.not_judged.total()) == (0, 3)


def test_only_the_op_itself_is_an_announced_wait_and_it_starts_after_the_inputs_are_read(tile, sent):
    a = tile()
    with checking():
        ttnn.relu(a)
    told = [getattr(event, "what", type(event).__name__) for event in sent if not isinstance(event, events.WaitEnded)]
    assert told[:3] == ["reading a tensor", "OpStarted", "ttnn.relu"]
    assert [type(event) for event in sent[-2:]] == [events.WaitEnded, events.OpEnded]


def test_in_an_own_op_each_inner_op_is_a_wait_and_the_host_work_between_is_none(tile, sent):
    @own_op(lambda x: 2 * x.relu())
    def both(x):
        y = x + x
        sent.append(events.WaitStarted("host work", 1))
        return ttnn.relu(y)

    a = tile()
    with checking():
        both(a)
    told = [getattr(event, "what", "") for event in sent if isinstance(event, events.WaitStarted | events.WaitEnded)]
    assert told[2:7] == ["ttnn.add", "", "host work", "ttnn.relu", ""]


def test_what_was_not_judged_is_not_right(tile):
    with pytest.raises(SystemExit, match="no op was judged"), must_be_right():
        without_entry("twice", lambda x: x + x)(tile())


def test_inputs_too_large_to_save_or_a_full_disk_cost_only_the_script(tile, sent, monkeypatch, tmp_path):
    with checking() as tally:
        monkeypatch.setenv(events.CALLS_VARIABLE, str(tmp_path / "missing/calls"))
        ttnn.relu(tile())
        monkeypatch.setenv(events.CALLS_VARIABLE, str(tmp_path))
        monkeypatch.setattr(repro, "MOST_BYTES", 100)
        ttnn.relu(tile())
    assert tally.judged == 2
    assert [event.saved_as for event in sent if isinstance(event, events.OpStarted)] == [None, None]


@pytest.mark.slow
def test_neither_memory_nor_files_grow_with_the_number_of_ops(device, tile, monkeypatch, tmp_path):
    monkeypatch.setenv(events.CALLS_VARIABLE, str(tmp_path))
    a = tile()

    def held_after(count):
        for number in range(count):
            a * float(number)
        device.clear_program_cache()
        sys._clear_type_cache()  # it keeps a few thousand names of attributes alive
        gc.collect()
        # Python makes this table anew from time to time, at a size and a moment that depend on earlier tests.
        weakref.finalize._registry = dict(weakref.finalize._registry.items())
        tensors = sum(type(each) is torch.Tensor for each in gc.get_objects())
        return tensors, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        with checking():
            (tensors, size), (later_tensors, later_size) = held_after(150), held_after(150)
    finally:
        tracemalloc.stop()
    assert later_tensors == tensors
    assert later_size - size < 150 * 30
    assert len(list(tmp_path.iterdir())) == 2
