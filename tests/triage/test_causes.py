"""From one look at the stuck cores to the guilty kernel."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.results.finding import Kind
from devrun.triage.causes import explain
from devrun.triage.causes.source import calls
from devrun.triage.ranking import rank
from devrun.wire.cores import Buffer, CoreState, Frame, Need, ProcessorState, Semaphore, Supply, Wait

KERNELS = {
    "brisc": "writer.cpp",
    "ncrisc": "reader.cpp",
    **dict.fromkeys(("trisc0", "trisc1", "trisc2"), "compute.cpp"),
}
FLAG = 0x9000


def stack(risc, line, call="cb_wait_front"):
    return Frame(call, "metal/hw/inc/dataflow_api.h", 400), Frame("kernel_main", f"op/{KERNELS[risc]}", line)


def waits(risc, need, index, amount=1, *supplies, line=14, at_least=True):
    wait = Wait(need, index, amount, at_least)
    return ProcessorState(risc, f"op/{KERNELS[risc]}", False, stack(risc, line, "wait"), wait, supplies)


def returned(risc, *supplies):
    return ProcessorState(risc, f"op/{KERNELS[risc]}", True, supplies=supplies)


def busy(risc, call, *supplies):
    return ProcessorState(risc, f"op/{KERNELS[risc]}", False, stack(risc, 30, call), None, supplies)


def pushes(index):
    return Supply(Need.TILES, index, times=1)


def pops(index):
    return Supply(Need.ROOM, index, times=1)


def signals(to, times=1, unread=False):
    return Supply(Need.SEMAPHORE, FLAG, stack("brisc", 9), times, to, unread)


def core(*processors, buffers=(), x=0, y=0, flag=None):
    semaphores = () if flag is None else (Semaphore(FLAG, flag, 2),)
    return CoreState(0, x, y, processors, tuple(Buffer(*each) for each in buffers), semaphores)


def traced(*cores):
    """With sources that say nothing, so that only what was seen counts."""
    return explain(list(cores), lambda _: "void kernel_main() { cb_wait_front(31, 1); }")


def guilty(finding):
    return finding.kernel, finding.core


@pytest.mark.parametrize(
    ("header", "ending"),
    [
        ("common/fill_scaler.hpp", "Its likely producer, reader.cpp on NCRISC, has already returned."),
        ("dataflow_api.h", "No kernel on this core pushes to it."),
    ],
)
def test_a_push_may_be_in_a_header_of_the_kernels_own(header, ending):
    stuck = core(waits("brisc", Need.TILES, 5), returned("ncrisc"), buffers=[(5, 2, 0, 0)])
    (found,) = explain([stuck], lambda _: f'#include "{header}"\nvoid kernel_main() {{ cb_push_back(0, 1); }}')
    assert found.explanation.endswith(ending)


def test_a_kernel_that_returned_with_nothing_done_is_a_better_guess_than_a_wrong_buffer():
    processors = waits("brisc", Need.TILES, 16), returned("ncrisc", pushes(0)), returned("trisc2")
    stuck = core(*processors, buffers=[(0, 2, 2, 0), (16, 2, 0, 0)])
    (found,) = explain([stuck], lambda _: "void kernel_main() { cb_push_back(argument, 1); }")
    assert found.explanation.endswith("Its likely producer, compute.cpp on TRISC2, has already returned.")


@pytest.mark.parametrize("kind", [Kind.HANG, Kind.ASSERT])
def test_what_stopped_a_core_in_one_case_does_not_hide_its_hang_in_another(kind):
    (hang,) = traced(core(waits("brisc", Need.TILES, 5), buffers=[(5, 2, 0, 0)]))
    first = replace(hang, kind=kind, case="a")
    assert [each.case for each in rank([first, replace(hang, case="b", explains=())])] == ["a", "b"]
    assert rank([first, replace(hang, case="a", explains=())]) == [first]


def test_a_reader_that_returned_is_blamed_and_not_the_writer_that_waits():
    (found,) = traced(core(waits("brisc", Need.TILES, 5), returned("ncrisc", pushes(5)), buffers=[(5, 2, 2, 2)]))
    assert found.explanation.split("\n") == [
        "BRISC waits at writer.cpp:14 for 1 tile in circular buffer 5: 2 pushed, 2 popped.",
        "Its producer, reader.cpp on NCRISC, has already returned.",
    ]
    assert (found.risc, found.kernel, found.kernels) == ("ncrisc", "op/reader.cpp", ("op/writer.cpp", "op/reader.cpp"))
    assert [line[:2] for line in found.lines] == [("op/writer.cpp", 14)]


def test_the_chain_crosses_cores_to_the_first_that_waits_for_nobody():
    stuck = waits("ncrisc", Need.SEMAPHORE, FLAG, 1, pushes(0)), waits("brisc", Need.TILES, 0)
    receivers = [core(*stuck, x=x, flag=0, buffers=[(0, 2, 0, 0)]) for x in (1, 2)]
    sender = core(busy("brisc", "noc_async_read_barrier", signals((1, 0)), signals((2, 0))))
    (found,) = traced(*receivers, sender)
    assert (guilty(found), found.waypoint, len(found.explains)) == (("op/writer.cpp", (0, 0)), "NRBW", 3)


def test_a_cycle_is_one_finding_and_blames_the_kernel_that_holds_tiles_back():
    reader = waits("ncrisc", Need.ROOM, 0, 1, pushes(0), pushes(1))
    compute = waits("trisc0", Need.TILES, 1, 1, pops(0), pops(1)), busy("trisc1", "x"), busy("trisc2", "x", pushes(16))
    buffers = [(0, 2, 2, 0), (1, 2, 0, 0), (16, 2, 0, 0)]
    (found,) = traced(core(waits("brisc", Need.TILES, 16), reader, *compute, buffers=buffers))
    assert found.kernel == "op/reader.cpp"
    assert found.explanation.endswith("so they wait for each other in a cycle.")


def test_a_compute_kernel_that_runs_ahead_of_its_pops_is_no_cycle():
    compute = waits("trisc0", Need.TILES, 0, None, pops(0)), waits("trisc2", Need.ROOM, 16, 1, pushes(16))
    stuck = waits("ncrisc", Need.ROOM, 0, 1, pushes(0)), *compute, returned("brisc", pops(16))
    (found,) = traced(core(*stuck, buffers=[(0, 2, 2, 0), (16, 2, 2, 0)]))
    assert found.kernel == "op/writer.cpp"


@pytest.mark.parametrize(
    ("index", "amount", "words"), [(6, 1, "no such buffer on this core"), (5, 3, "holds only 2 tiles")]
)
def test_a_wait_that_can_never_end_blames_the_waiter(index, amount, words):
    stuck = waits("brisc", Need.TILES, index, amount), returned("ncrisc", pushes(5))
    (found,) = traced(core(*stuck, buffers=[(5, 2, 2, 0)]))
    assert (found.kernel, words in found.explanation) == ("op/writer.cpp", True)


def test_a_buffer_that_is_filled_and_never_popped_is_taken_for_a_wrong_index():
    stuck = waits("brisc", Need.TILES, 5), returned("ncrisc", pushes(6))
    (found,) = traced(core(*stuck, buffers=[(5, 2, 0, 0), (6, 2, 2, 0)]))
    assert (found.kernel, "uses circular buffer 6 instead" in found.explanation) == ("op/reader.cpp", True)


def leader(value, wanted):
    return core(waits("brisc", Need.SEMAPHORE, FLAG, wanted, at_least=False), flag=value)


def test_a_signal_that_nobody_reads_was_sent_to_the_wrong_core():
    right, wrong = returned("brisc", signals((0, 0))), returned("brisc", signals((1, 0), unread=True))
    (found,) = traced(leader(1, 2), core(right, x=1), core(wrong, x=2))
    assert (found.core, "signalled core (1,0) instead at writer.cpp:9" in found.explanation) == ((2, 0), True)
    assert "for semaphore 2 to be 2: it is 1" in found.explanation


def test_a_signal_to_a_core_that_is_only_late_is_not_called_wrong():
    late = core(busy("ncrisc", "noc_async_read_barrier"), x=1)
    found = traced(leader(0, 1), late, core(returned("brisc", signals((1, 0), unread=True)), x=2))
    assert found[0].core == (1, 0)
    assert not any("instead" in finding.explanation for finding in found)


def test_of_several_signallers_the_one_that_is_behind_is_blamed():
    others = [core(returned("brisc", signals((0, 0), times)), x=x) for x, times in ((1, 3), (2, 2), (3, 3))]
    assert traced(leader(8, 9), *others)[0].core == (2, 0)


def test_those_that_did_signal_are_not_blamed_for_one_that_never_did():
    others = [core(returned("brisc", signals((0, 0))), x=x) for x in (1, 2)]
    (found,) = traced(leader(2, 3), *others)
    assert (found.core, found.explanation.endswith("Its signaller was not found.")) == ((0, 0), True)


def test_a_semaphore_that_has_gone_past_its_value_says_so():
    assert "gone past" in traced(leader(4, 3))[0].explanation


def test_cores_with_one_cause_are_one_finding():
    stuck = waits("brisc", Need.TILES, 5), returned("ncrisc", pushes(5))
    (found,) = traced(*(core(*stuck, buffers=[(5, 2, 2, 2)], x=x, y=y) for x in range(8) for y in range(8)))
    assert len(found.cores) == 64


SOURCE = """
constexpr uint32_t cb_in = tt::CBIndex::c_3;  // cb_push_back(9, 9);
constexpr auto alias = cb_in;
uint32_t from_host = get_compile_time_arg_val(0), count = 0;
/* cb_pop_front(1, 1);
*/ cb_wait_front(alias, 2);
cb_push_back(from_host, count); ++count;
experimental::CircularBuffer out(16);
out.reserve_back(4);
auto* flag = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_semaphore(1));
noc_semaphore_wait(flag, 3);
"""


@pytest.mark.parametrize("text", [SOURCE, "\ufeff" + SOURCE.replace("\n", "\r\n")])
def test_the_source_gives_constant_indices_and_leaves_the_rest_unknown(text):
    assert [(*call[:3], call.frame.line) for call in calls("k.cpp", text)] == [
        ("wait_front", 3, 2, 6),
        ("push_back", None, None, 7),
        ("reserve_back", 16, 4, 9),
        ("wait", 1, 3, 11),
    ]


@given(st.lists(st.sampled_from([*SOURCE.split(" "), "a = a;", "/*", "(", "="]), max_size=60).map(" ".join))
def test_any_source_is_read_and_its_calls_are_on_its_lines(text):
    assert all(call.name in text.split("\n")[call.frame.line - 1] for call in calls("k.cpp", text))


INDICES = st.sampled_from([None, 0, 1, FLAG])
PLACES = st.tuples(st.integers(0, 1), st.integers(0, 1))
SUPPLIES = st.builds(Supply, st.sampled_from(Need), INDICES, st.just(()), st.integers(0, 2), st.none() | PLACES)
WAITS = st.builds(Wait, st.sampled_from(Need), INDICES, st.none() | st.integers(0, 3), st.booleans())


@st.composite
def cores(draw):
    def processor(risc):
        supplies = tuple(draw(st.lists(SUPPLIES, max_size=3)))
        if draw(st.booleans()):
            return returned(risc, *supplies)
        return ProcessorState(risc, KERNELS[risc], False, stack(risc, 3), draw(st.none() | WAITS), supplies)

    buffers = [(index, 2, draw(st.integers(0, 2)), 0) for index in draw(st.sets(st.integers(0, 1)))]
    places = draw(st.sets(PLACES, min_size=1))
    return [core(*map(processor, KERNELS), buffers=buffers, x=x, y=y, flag=draw(st.integers(0, 2))) for x, y in places]


@given(cores(), st.booleans())
def test_every_stuck_core_is_accounted_for_and_no_other(look, has_sources):
    found = explain(look, lambda _: SOURCE if has_sources else None)
    stuck = {(0, each.x, each.y) for each in look if not all(processor.finished for processor in each.processors)}
    assert stuck <= {place for finding in found for place in finding.explains}
    assert bool(found) == bool(stuck)


def test_of_two_that_wait_for_each_others_semaphore_the_one_that_lacks_its_signal_is_blamed():
    sender = waits("brisc", Need.SEMAPHORE, FLAG, 1, Supply(Need.SEMAPHORE), line=20)
    (found,) = traced(core(sender, flag=0), core(waits("brisc", Need.SEMAPHORE, FLAG), x=1, flag=0))
    assert (found.core, found.explanation.endswith("has no call that signals a semaphore.")) == ((1, 0), True)
    assert "may wait for each other" in found.explanation
