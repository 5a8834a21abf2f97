"""The program cache and traces. Traces run on emu and on a card only."""

import contextlib

import pytest
import torch

import ttnn


@contextlib.contextmanager
def capturing(device):
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    try:
        yield trace
    finally:
        ttnn.end_trace_capture(device, trace, cq_id=0)


def test_a_program_is_cached_by_shapes_and_not_by_addresses(device, put, randn):
    first, second, other = put(randn(3, 32, 32)), put(randn(3, 32, 32)), put(randn(5, 32, 32))
    before = device.num_program_cache_entries()
    ttnn.clone(first)
    ttnn.clone(second)
    assert device.num_program_cache_entries() == before + 1
    ttnn.clone(other)
    assert device.num_program_cache_entries() == before + 2


@pytest.mark.needs("MeshDevice.set_program_cache_misses_allowed")
def test_a_forbidden_cache_miss_is_an_error(device, put, randn):
    tensor = put(randn(7, 32, 32))
    device.set_program_cache_misses_allowed(False)
    try:
        with pytest.raises(RuntimeError, match="program cache miss occurred, but cache misses are forbidden"):
            ttnn.clone(tensor)
    finally:
        device.set_program_cache_misses_allowed(True)


@pytest.mark.needs("trace")
def test_a_trace_records_without_running_and_replays_on_addresses(device, put, randn, holds):
    old, new = randn(32, 32), randn(32, 32)
    source, result = put(old), put(old)
    ttnn.copy(source, result)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(torch.zeros_like(old), layout=ttnn.TILE_LAYOUT), result)
    with capturing(device) as trace:
        ttnn.copy(source, result)
    holds(result, torch.zeros_like(old))
    address = source.buffer_address()
    ttnn.deallocate(source)
    stranger = put(new)
    assert stranger.buffer_address() == address
    ttnn.execute_trace(device, trace, cq_id=0, blocking=True)
    holds(result, new)
    ttnn.release_trace(device, trace)


@pytest.mark.needs("trace")
@pytest.mark.parametrize(
    ("breach", "message"),
    [
        (lambda device, x: ttnn.zeros([32, 32], device=device), "Writes are not supported during trace capture"),
        (lambda device, x: ttnn.to_torch(x), "Reads are not supported during trace capture"),
        (lambda device, x: ttnn.synchronize_device(device), "Event Synchronization is not supported"),
        (lambda device, x: ttnn.clone(x), "Cannot load new binaries during trace capture"),
    ],
)
def test_the_trace_rules(device, put, randn, breach, message):
    tensor = put(randn(11, 32, 32))
    with capturing(device) as trace, pytest.raises(RuntimeError, match=message):
        breach(device, tensor)
    ttnn.release_trace(device, trace)


@pytest.mark.needs("trace")
def test_a_capture_is_begun_once_ended_once_and_named_by_its_id(device):
    with capturing(device) as trace, pytest.raises(RuntimeError, match="CQ 0 is already being used for tracing"):
        ttnn.begin_trace_capture(device, cq_id=0)
    assert isinstance(trace, ttnn.MeshTraceId)
    with pytest.raises(RuntimeError, match="CQ 0 is not being used for tracing"):
        ttnn.end_trace_capture(device, trace, cq_id=0)
    with pytest.raises(TypeError):
        ttnn.execute_trace(device, 0, cq_id=0)
    ttnn.release_trace(device, trace)
    with pytest.raises(RuntimeError, match=r"Trace instance \d+ must exist on Mesh device"):
        ttnn.execute_trace(device, trace, cq_id=0)
