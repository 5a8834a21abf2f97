import pytest

from devrun.protocol.ending import Cause, Ending, card_need
from devrun.results.record import Verdict


@pytest.mark.parametrize(
    ("verdict", "returncode", "facts", "need"),
    [
        ("pass", 0, {}, "NOTHING"),
        ("fail", 134, {}, "NOTHING"),
        ("fault", 0, {}, "NOTHING"),
        ("pass", 0, {"hints_at_device": True}, "NOTHING"),
        ("fail", 1, {"hints_at_device": True}, "CHECK"),
        ("crash", -11, {}, "CHECK"),
        ("timeout", None, {}, "CHECK"),
        ("interrupted", None, {}, "CHECK"),
        ("pass", 0, {"died_on_card": True}, "CHECK"),
        ("hang", None, {"device_stopped": True}, "RESET"),
        ("fault", 0, {"device_stopped": True}, "RESET"),
    ],
)
def test_what_a_card_needs_is_as_the_manuals_table_has_it(verdict, returncode, facts, need):
    assert card_need(Ending(Cause(Verdict(verdict), ""), returncode, **facts)).name == need
