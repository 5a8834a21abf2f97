"""On a simulator with a queue, an operation has ended when its wait does."""

from devrun.probe.device import Device
from devrun.probe.runtime import Runtime
from devrun.wire import events

import ttnn


def test_the_queue_is_drained_within_each_operation_except_during_a_capture(monkeypatch):
    sent, drained = [], []
    monkeypatch.setattr(events, "send", sent.append)
    monkeypatch.setattr(ttnn, "synchronize_device", lambda handle: drained.append(sent[-1].what))
    with Device.opened(Runtime.SIM, {}) as device, device.watched():
        x = ttnn.ones((32, 32), layout=ttnn.TILE_LAYOUT, device=device.handle)
        ttnn.neg(x)
        trace = ttnn.begin_trace_capture(device.handle)
        ttnn.neg(x)
        ttnn.end_trace_capture(device.handle, trace)
        ttnn.deallocate(ttnn.abs(x))
    assert drained == ["ttnn.neg", "ttnn.abs"]
