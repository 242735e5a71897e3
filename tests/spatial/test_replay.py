import json

import pytest

import tiletick
from tiletick.sim.io.source import InputError

ORIGIN = 10**12


def event(time, kind=None, proc="NCRISC", core=(1, 1), **fields):
    kind = {"type": kind, "noc": "NOC_0", "dx": -1, "dy": -1, "num_bytes": 0} if kind else {"zone": "KERNEL"}
    return {"proc": proc, "sx": core[0], "sy": core[1], "timestamp": ORIGIN + time, **kind, **fields}


def reads(barrier=5000):
    """One read of 32 bytes from the next core in the row, which is 184 cycles away and back."""
    return [
        event(0, proc="BRISC"),
        event(50, zone_phase="begin"),
        event(100, "READ", dx=2, dy=1, num_bytes=32),
        event(130, "READ_BARRIER_START"),
        event(130 + barrier, "READ_BARRIER_END"),
        event(170 + barrier, zone_phase="end"),
    ]


def text_of(events):
    return "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n"


@pytest.fixture
def replay(tmp_path):
    def run(events, **options):
        (file := tmp_path / "trace.json").write_bytes(events if isinstance(events, bytes) else text_of(events).encode())
        return tiletick.simulate(file, **options)

    return run


@pytest.mark.parametrize("barrier", [0, 5000])
def test_a_barrier_is_predicted_and_the_other_gaps_are_replayed(replay, barrier):
    result = replay(reads(barrier))
    assert (result.target, result.cycles, result.findings) == ("wormhole", 100 + 184 + 40, [])


def test_read_data_flows_towards_the_reader(replay):
    links = {link.name for link in replay(reads()).timelines[0].links}
    assert {"NoC 0 (2,1) out", "NoC 0 (0,1) +x", "NoC 0 (1,1) in"} <= links
    assert "NoC 0 (1,1) +x" not in links


def test_a_profiler_flush_changes_nothing(replay):
    events = reads()
    events[3:3] = [event(120, proc="", zone="PROFILER-NOC-QUICK-SEND"), events[1]]
    assert replay(events).cycles == replay(reads()).cycles


def test_a_file_as_people_save_it(replay):
    saved = f"[info] dumping\n{text_of(reads())}done\n".replace("\n", "\r\n")
    for data in (saved.encode("utf-8-sig"), saved.encode("utf-16"), json.dumps(reads()[::-1]).encode()):
        assert replay(data).cycles == replay(reads()).cycles


def test_writes_multicasts_and_state(replay):
    corners = {"mcast_start_x": 2, "mcast_start_y": 1, "mcast_end_x": 3, "mcast_end_y": 2}
    result = replay(
        [
            event(0, "WRITE_SET_STATE", dx=0, dy=11, num_bytes=2048),
            event(10, "WRITE_WITH_STATE"),
            event(20, "WRITE_MULTICAST", num_bytes=4096, **corners),
            event(30, "WRITE_BARRIER_START"),
            event(31, "WRITE_BARRIER_END"),
            event(40, "SEMAPHORE_WAIT"),
        ]
    )
    carried = {link.name: link.carried for link in result.timelines[0].links}
    assert (carried["DRAM bank 0"], carried["NoC 0 (3,2) in"]) == (2048, 4096)
    assert result.cycles > 6144 / 32
    assert any("trace.json:7" in text and "SEMAPHORE_WAIT" in text for text in result.unchecked)


def test_what_newer_profilers_write(replay):
    corners = {"mcast_start_x": 12, "mcast_start_y": 3, "mcast_end_x": 11, "mcast_end_y": 2, "noc": "NOC_1"}
    kinds = [
        ("WRITE_", {"dx": 2, "dy": 2, "num_bytes": 8160}),
        ("SEMAPHORE_SET_REMOTE", {"dx": 3, "dy": 2}),
        ("SEMAPHORE_SET_MULTICAST", corners),
        ("SEMAPHORE_INC_MULTICAST", {"dx": 4, "dy": 2}),
        ("WRITE_FLUSH_WITH_TRID", {}),
    ]
    result = replay([event(50 * n, kind, core=(16, 2), **fields) for n, (kind, fields) in enumerate(kinds)])
    received = {link.name: link.carried for link in result.timelines[0].links if link.name.endswith(" in")}
    assert (result.target, sorted(received.values())) == ("blackhole", [4] * 6 + [8160])
    for words in ("may have been longer", "INC_MULTICAST names one corner", "WRITE_FLUSH_WITH_TRID is not predicted"):
        assert any(words in text for text in result.unchecked)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "FABRIC_UNICAST_WRITE"}, "FABRIC_UNICAST_WRITE.* is not modelled"),
        ({"dx": 40}, r"no router \(40, 1\)"),
        ({"dx": -1}, "`dx` must be a whole number"),
        ({"noc": "NOC_2"}, "no NoC 2"),
        ({"noc": 0}, "`noc` must be a string"),
        ({"num_bytes": "many"}, "`num_bytes` must be a whole number"),
        ({"num_bytes": 1 << 40}, "past the limit"),
        ({"timestamp": None}, "`timestamp` must be a whole number"),
        ({"timestamp": 2 * ORIGIN}, "cycles or more after the first"),
        ({"proc": "ERISC"}, "processor 'ERISC'"),
        ({"proc": ""}, "processor ''"),
        ({"src_device_id": 1}, "several chips"),
    ],
)
def test_a_bad_event_is_refused_at_its_line(replay, change, words):
    events = reads()
    events[2] |= change
    with pytest.raises(InputError, match=f"trace.json:4.*{words}"):
        replay(events)


def test_a_trace_that_is_cut_or_for_another_chip(replay):
    with pytest.raises(InputError, match="not valid JSON"):
        replay(text_of(reads()).encode()[:300])
    with pytest.raises(InputError, match="more events follow"):
        replay(text_of(reads()).encode() * 2)
    with pytest.raises(InputError, match=r"blackhole has no core at the router \(1, 1\)"):
        replay(reads(), target="blackhole")
    with pytest.raises(InputError, match="needs an array of cores"):
        replay(reads(), target="Ascend910B1")


def test_the_heat_map_is_saved(replay, tmp_path):
    replay(reads()).save(tmp_path / "out")
    assert (tmp_path / "out" / "links.png").read_bytes().startswith(b"\x89PNG")
