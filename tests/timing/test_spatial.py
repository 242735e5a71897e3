"""An array's networks, DRAM banks and units."""

from math import prod

import pytest
from timing.array_bench import BANK, CORE, SIZE, WIRE, barrier, landings, multicast, read, replay, run, write
from timing.tile_programs import added, copied, mapped, product, square_root, window

from tiletick import kit

TILE = 32 * 32


@pytest.mark.parametrize("transfer", [read, write])
@pytest.mark.parametrize(("size", "flit", "cycles"), [(1024, 32, 33), (1025, 32, 34), (1024, 64, 17)])
def test_a_packet_holds_a_link_for_its_flits_and_a_header(transfer, size, flit, cycles):
    assert landings([transfer(CORE, (2, 0), size)], {"noc.flit": flit}) == [cycles]


@pytest.mark.parametrize(("packet", "cycles"), [(1024, 33), (512, 34), (992, 34)])
def test_each_packet_of_a_transfer_has_its_header(packet, cycles):
    assert landings([read(CORE, (2, 0))], {"noc.packet": packet}) == [cycles]


@pytest.mark.parametrize("transfer", [read, write])
@pytest.mark.parametrize(("other", "hops"), [((2, 0), 1), ((4, 0), 3), ((3, 3), 5)])
def test_a_transfer_pays_for_each_hop_there_and_back(transfer, other, hops):
    assert landings([transfer(CORE, other)], {"noc.hop": 7}) == [WIRE + 2 * hops * 7]


@pytest.mark.parametrize(("routing", "hops"), [("xy", 2 * (3 + 1)), ("+x+y", 6 + 4)])
def test_a_torus_goes_the_shorter_way_unless_it_is_one_way(routing, hops):
    figures = {"noc.hop": 7, "array.topology": "torus", "noc.routing": [routing]}
    assert landings([read(CORE, (4, 3))], figures) == [WIRE + hops * 7]


@pytest.mark.parametrize(
    ("transfer", "other", "latency"),
    [(read, (2, 0), 100), (write, (2, 0), 200), (read, BANK, 100 + 1000), (write, BANK, 200 + 2000)],
)
def test_reads_and_writes_have_latencies_of_their_own_and_dram_adds_to_them(transfer, other, latency):
    figures = {"noc.read_latency": 100, "noc.write_latency": 200, "dram.read_latency": 1000, "dram.write_latency": 2000}
    assert landings([transfer(CORE, other)], figures) == [WIRE + latency]


@pytest.mark.parametrize(
    ("figure", "transfer", "other"),
    [
        ("l1.read_rate", read, (2, 0)),
        ("l1.write_rate", write, (2, 0)),
        ("dram.read_rate", read, BANK),
        ("dram.write_rate", write, BANK),
    ],
)
def test_packets_take_turns_at_the_rate_of_their_port_or_bank(figure, transfer, other):
    assert landings([transfer(CORE, other)] * 2, {figure: 8}) == [SIZE // 8, 2 * SIZE // 8]


@pytest.mark.parametrize(("least", "cycles"), [(WIRE - 1, WIRE), (WIRE, WIRE), (WIRE + 1, WIRE + 1)])
def test_a_read_of_a_bank_takes_at_least_so_long(least, cycles):
    assert landings([read(CORE, BANK)], {"dram.read_least": least}) == [cycles]


@pytest.mark.parametrize(("atom", "cycles"), [(SIZE, WIRE), (SIZE + 1, 500)])
def test_a_write_of_less_than_an_atom_is_slow(atom, cycles):
    assert landings([write(CORE, BANK)], {"dram.write_atom": atom, "dram.partial_write": 500}) == [cycles]


@pytest.mark.parametrize(("time", "landing"), [(0, 2 * WIRE), (WIRE - 1, 2 * WIRE), (WIRE + 1, 2 * WIRE + 1)])
def test_packets_on_one_link_take_turns(time, landing):
    assert landings([write((1, 0), (3, 0)), write((2, 0), (4, 0), time=time)]) == [WIRE, landing]


@pytest.mark.parametrize(("routing", "landing"), [("xy", 2 * WIRE), ("yx", WIRE)])
def test_the_routing_decides_which_packets_meet(routing, landing):
    assert landings([write((1, 0), (3, 1)), write((2, 0), (4, 0))], {"noc.routing": [routing]}) == [WIRE, landing]


def test_the_two_directions_between_routers_are_separate_links():
    assert landings([write((1, 0), (2, 0)), write((2, 0), (1, 0))]) == [WIRE, WIRE]


def test_data_from_two_sides_takes_turns_into_a_core():
    assert landings([read((2, 0), (1, 0)), read((2, 0), (3, 0))]) == [WIRE, 2 * WIRE]
    assert landings([write((1, 0), (2, 0)), write((3, 0), (2, 0))]) == [WIRE, 2 * WIRE]


def test_a_packet_that_waits_for_a_link_holds_up_those_behind_it():
    events = [write((1, 0), (3, 0)), write((2, 0), (4, 0), time=1), write((2, 0), (2, 1), time=1)]
    assert landings(events) == [WIRE, 2 * WIRE, 3 * WIRE]


def test_a_cores_replies_and_its_own_writes_share_its_way_out():
    figures = {"l1.read_rate": 8, "l1.write_rate": 8}
    assert landings([read((1, 0), (2, 0)), write((2, 0), (3, 0), time=1)], figures) == [SIZE // 8, 2 * SIZE // 8]


@pytest.mark.parametrize(("buffer", "held"), [(0, 256), (256, 192), (1024, WIRE)])
def test_a_bank_lets_a_writer_go_on_once_the_rest_fits_its_buffer(buffer, held):
    figures = {"dram.write_rate": 4, "dram.write_buffer": buffer}
    assert landings([write(CORE, BANK), write(CORE, (2, 0))], figures) == [256, held + WIRE]


@pytest.mark.parametrize(("buffer", "free"), [(0, 256), (320, 256 - 2 * 10), (4096, WIRE)])
def test_a_write_that_waits_for_its_bank_stays_on_the_links_that_routers_cannot_buffer(buffer, free):
    events = [write((3, 0), BANK), write((4, 0), (2, 0), time=1)]  # they share the third link from the bank
    assert landings(events, {"dram.write_rate": 4, "noc.buffer": buffer}) == [256, free + WIRE]


@pytest.mark.parametrize(("reserve", "hop"), [(0, 0), (17, 0), (0, 7)])
def test_a_multicast_goes_once_down_its_tree_and_reserves_each_hop_of_its_depth(reserve, hop):
    depth = 3 + 2
    figures = {"noc.reserve": reserve, "noc.hop": hop}
    assert landings([multicast(CORE, (2, 0), (4, 2))], figures) == [WIRE + depth * (reserve + 2 * hop)]


def test_the_packets_of_a_multicast_share_one_reservation():
    assert landings([multicast(CORE, (2, 0), (4, 0), 2 * SIZE)], {"noc.reserve": 17, "noc.packet": SIZE}) == [
        2 * WIRE + 3 * 17
    ]


def test_a_multicast_keeps_others_off_its_tree_until_its_last_packet():
    events = [multicast((1, 0), (3, 0), (4, 0), 3 * SIZE), multicast((2, 0), (3, 0), (4, 0), time=1)]
    assert landings(events, {"noc.packet": SIZE}) == [3 * WIRE, 4 * WIRE]


def test_each_receiver_of_a_multicast_takes_a_cycle_of_the_senders_way_in():
    events = [multicast(CORE, (2, 0), (4, 2), 32), read(CORE, (1, 1), time=1)]
    assert landings(events)[1] == 9 + WIRE


@pytest.mark.parametrize(("time", "end"), [(WIRE - 1, WIRE), (WIRE, WIRE), (WIRE + 1, WIRE + 1)])
def test_a_barrier_ends_when_the_transfers_before_it_have_landed(time, end):
    probe = replay([read(CORE, (2, 0)), *barrier(CORE, "READ", time)])
    assert probe.one("read_barrier", pipe="S").end == end


def test_a_barrier_waits_for_the_slowest_transfer_and_not_the_last():
    probe = replay([read(CORE, BANK), read(CORE, (2, 0)), *barrier(CORE, "READ")], {"dram.read_latency": 500})
    assert probe.one("read_barrier", pipe="S").end == 500 + WIRE


def test_the_time_is_the_cycles_at_the_clock_and_the_launch_overhead():
    result = replay([read(CORE, BANK)], {"clock_mhz": 500, "launch_us": 3}).result
    assert result.time_us == pytest.approx(WIRE / 500 + 3)


@pytest.mark.parametrize(("page", "cycles"), [(2048, 8), (1024, 8), (2048, 100)])
def test_a_stream_issues_a_packet_for_each_page(page, cycles):
    probe = run(copied(TILE), {"dram.page": page, "issue.page": cycles})
    assert probe.one("read").busy == probe.one("write").busy == 4 * TILE // page * cycles


def test_pages_are_dealt_to_the_banks_in_turn():
    carried = run(copied(2 * TILE), {"dram.page": 2048}).carried
    assert [carried[f"DRAM bank {bank}"] for bank in range(4)] == [2 * 2048] * 4


@pytest.mark.parametrize(("tile", "packets"), [(32, 2 * 4), (16, 4 * 8)])
def test_a_matrix_takes_a_packet_for_each_tile(tile, packets):
    assert run(window, {"dram.tile": tile, "issue.page": 10}).one("read").busy == packets * 10


@pytest.mark.parametrize(
    ("figures", "busy"),
    [
        ({"vector.lanes": 16}, TILE // 16),
        ({"vector.lanes": 16, "vector.startup": 7}, TILE // 16 + 7),
        ({"l1.unpack_rate": 8}, 2 * 4 * TILE // 8),
        ({"l1.pack_rate": 8}, 4 * TILE // 8),
        ({"matrix.elements": 8, "vector.startup": 7}, TILE // 8 + 7),
        ({"vector.lanes": 0, "scalar.element": 3}, TILE * 3),
    ],
)
def test_a_tile_op_takes_the_slowest_of_unpacking_arithmetic_and_packing(figures, busy):
    assert run(added(TILE), figures).one("addf").busy == busy


@pytest.mark.parametrize(("size", "tiles"), [(1, 1), (TILE, 1), (TILE + 1, 2)])
def test_operands_are_padded_to_whole_tiles(size, tiles):
    assert run(added(size), {"vector.lanes": 16}).one("addf").busy == tiles * TILE // 16


def test_the_matrix_unit_leaves_integers_to_the_vector_unit():
    assert run(added(TILE, kit.I32), {"matrix.elements": 8, "vector.lanes": 16}).one("addi").busy == TILE // 16


def test_a_special_function_is_several_instructions_and_a_move_is_none():
    figures = {"vector.lanes": 16, "vector.special": 5, "vector.startup": 7}
    assert run(square_root(TILE), figures).one("sqrt").busy == 5 * TILE // 16 + 7
    assert run(mapped(lambda b, row: row.to(kit.F16), TILE), figures).one("truncf").busy == 1 + 7


@pytest.mark.parametrize(("dtype", "passes"), [(kit.I8, 2), (kit.F16, 3), (kit.F32, 5)])
def test_a_product_makes_its_passes_for_each_pair_of_tiles(dtype, passes):
    figures = {"matrix.passes.byte": 2, "matrix.passes.half": 3, "matrix.passes.word": 5}
    figures |= {"matrix.flops": 2048, "matrix.tile_cycles": 7, "matrix.startup": 11}
    pairs, one_pass = 2 * 3 * 4, 2 * 32**3 // 2048
    assert run(product(64, 96, 128, dtype), figures).one("dot").busy == pairs * (passes * one_pass + 7) + 11


@pytest.mark.parametrize(("reuse", "tiles_a_pair"), [(1, 2), (2, 1.5), (4, 1.25), (8, 1.25)])
def test_a_held_tile_is_unpacked_once_for_several_that_stream_past(reuse, tiles_a_pair):
    probe = run(product(64, 96, 128), {"l1.unpack_rate": 8, "matrix.reuse": reuse})
    assert probe.one("dot").busy == 2 * 3 * 4 * tiles_a_pair * 2 * TILE / 8


def test_a_product_is_no_quicker_than_packing_its_result():
    assert run(product(64, 32, 128), {"l1.pack_rate": 8}).one("dot").busy == 64 * 128 * 4 // 8


def test_without_a_matrix_unit_the_vector_unit_multiplies():
    assert run(product(64, 96, 128), {"matrix.flops": 0, "vector.lanes": 64}).one("dot").busy == 2 * 64 * 96 * 128 // 64


@pytest.mark.parametrize("cycles", [0, 10])
def test_an_op_on_a_circular_buffer_takes_its_cycles_on_both_sides(cycles):
    probe = run(added(TILE), {"scalar.sync": cycles})
    push, wait = probe.all("cb_push")[0], probe.all("cb_wait")[0]
    assert push.busy == cycles
    assert wait.end == push.done + cycles


def test_a_multicast_leaves_its_port_only_once_it_has_its_tree():
    figures = {"l1.write_rate": 8, "noc.reserve": 17}
    assert landings([multicast(CORE, (2, 0), (4, 0))], figures) == [3 * 17 + SIZE // 8]


@pytest.mark.parametrize("lag", [1, 2])
def test_a_link_serves_first_the_packet_that_is_a_cycle_earlier(lag):
    # The first core's read is issued first, but its bank is slower to answer.
    events = [read((2, 0), BANK), read((3, 0), (1, 0), time=10)]
    assert landings(events, {"dram.read_latency": 10 + lag}) == [10 + 2 * WIRE, 10 + WIRE]


@pytest.mark.parametrize(
    ("function", "special"), [("exp", True), ("log", True), ("sin", True), ("tanh", True), ("floor", False)]
)
def test_which_functions_are_special(function, special):
    probe = run(mapped(lambda b, row: b.math(function, row), TILE), {"vector.lanes": 16, "vector.special": 5})
    assert probe.one(function).busy == (5 if special else 1) * TILE // 16


@pytest.mark.parametrize(
    ("shape", "tiles"), [((2, 64), 2), ((1, 64), 1), ((64, 1), 1), ((3, 2, 33), 6), ((1, 2, 64), 2)]
)
def test_the_last_two_axes_are_padded_unless_the_operand_is_a_row_or_a_column(shape, tiles):
    def doubled(b, row):
        tile = b.reshape(row, shape)
        return b.reshape(tile + tile, row.shape)

    assert run(mapped(doubled, prod(shape)), {"vector.lanes": 16}).one("addf").busy == tiles * TILE // 16


def test_the_work_of_a_product_is_two_operations_for_each_term():
    probe = run(product(64, 96, 128))
    assert probe.work(probe.one("dot")) == 2 * 64 * 96 * 128
