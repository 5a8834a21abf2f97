"""Which ttnn calls are announced as waits for the device."""

import pytest
import torch

from devrun.emu.strict import modelled
from devrun.probe.waits import WAITS, announcing_operations
from devrun.wire import events

import ttnn


def operation(name, body=lambda: None):
    def function(*arguments, operation=None, device=None):
        return body()

    function.__name__ = name
    return modelled(function)


@pytest.fixture
def sent(monkeypatch):
    sent = []
    monkeypatch.setattr(WAITS, "queued", 0)
    monkeypatch.setattr(events, "send", sent.append)
    return sent


@pytest.fixture
def on_device():
    device = ttnn.open_device(device_id=0)
    yield ttnn.zeros((2, 2), device=device)
    ttnn.close_device(device)


@pytest.mark.parametrize(("queues", "allowed"), [(True, [1, 1, 1, 2, 2]), (False, [1] * 5)])
def test_each_operation_restarts_the_clock_and_a_queue_lengthens_it(sent, on_device, queues, allowed):
    original = type(ttnn.add).__call__
    with announcing_operations(queues=queues), WAITS.on("kernel"):
        assert [operation("add", lambda: 7)(operation=on_device) for _ in range(2)] == [7, 7]
    started = [event for event in sent if isinstance(event, events.WaitStarted)]
    assert started == list(zip(["kernel", "ttnn.add", "kernel", "ttnn.add", "kernel"], allowed, strict=True))
    assert isinstance(sent[-1], events.WaitEnded)
    assert type(ttnn.add).__call__ is original


def test_a_call_is_a_wait_only_if_it_involves_the_device_even_within_a_kernel(sent, on_device):
    def during(name, *arguments, **keywords):
        return operation(name, lambda: sent[-1])(*arguments, **keywords)

    on_host = ttnn.zeros((2, 2))
    with announcing_operations(queues=False), WAITS.on("kernel"):
        assert during("from_torch", torch.ones(2), device=None) == events.WaitEnded()
        assert during("to_layout", on_host, ttnn.TILE_LAYOUT) == events.WaitEnded()
        assert during("to_torch", on_device) == events.WaitEnded()
        assert sent[-1] == ("kernel", 1)
        assert operation("to_torch", lambda: during("from_device", on_device))(on_device) == ("ttnn.from_device", 1)
        assert during("concat", [on_host, on_device]) == ("ttnn.concat", 1)
        assert during("zeros", (2, 2), device=on_device.device()) == ("ttnn.zeros", 1)


def test_a_call_that_converts_on_the_host_and_then_writes_is_allowed_time_by_its_size(sent, on_device):
    with announcing_operations(queues=False):
        for size in (1 << 10, 100 << 20):
            operation("from_torch")(torch.ones(1).expand(size), device=on_device.device())
    assert [event.operations for event in sent if isinstance(event, events.WaitStarted)] == [1, 26]
