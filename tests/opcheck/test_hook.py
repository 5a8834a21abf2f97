"""Which calls a listener hears."""

import threading

import pytest

from devrun.emu.strict import modelled
from devrun.opcheck import hook

import ttnn


def noting(heard, label=""):
    def listener(call, proceed):
        heard.append(label + call.name)
        return proceed()

    return listener


@modelled
def twice(x):
    return ttnn.add(x, x)


@pytest.fixture
def x(device):
    return ttnn.ones((32, 32), layout=ttnn.TILE_LAYOUT, device=device)


def test_operators_aliases_and_operations_taken_earlier_are_heard_and_inner_calls_are_not(x):
    heard, taken_earlier = [], ttnn.mul
    with hook.listening(noting(heard)):
        result = twice(taken_earlier(x + x, x))
    assert heard == ["ttnn.add", "ttnn.multiply", "ttnn.twice"]
    assert (ttnn.to_torch(result) == 4).all()


def test_a_listener_of_inner_calls_is_nearest_to_ttnn_whenever_it_came(x):
    heard = []
    with hook.listening(noting(heard, "all "), inner_calls=True), hook.listening(noting(heard)):
        twice(x)
    assert heard == ["ttnn.twice", "all ttnn.twice", "all ttnn.add"]


def test_nothing_is_wrapped_without_a_listener_and_an_error_loses_no_later_call(x):
    heard, original = [], type(ttnn.add).__call__
    with hook.listening(noting(heard)):
        with pytest.raises(TypeError):
            twice()
        twice(x)
    assert heard == ["ttnn.twice"] * 2
    assert type(ttnn.add).__call__ is original


def test_a_call_of_another_thread_is_no_inner_call(x):
    @modelled
    def wait_for_thread():
        thread = threading.Thread(target=twice, args=[x])
        thread.start()
        thread.join()

    heard = []
    with hook.listening(noting(heard)):
        wait_for_thread()
    assert heard == ["ttnn.wait_for_thread", "ttnn.twice"]
