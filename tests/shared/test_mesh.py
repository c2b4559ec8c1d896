"""Reading counts, and what follows from them. All counts here are made up."""

import pytest

from topowatch.errors import InputError
from topowatch.mesh.controllers import mark_controllers
from topowatch.mesh.counts import ABSENT, Event, read_counts, write_counts
from topowatch.mesh.cpus import hot_ports, locate_cpus
from topowatch.mesh.grid import find_meshes
from topowatch.mesh.layout import Mesh, Place, read_layout
from topowatch.mesh.survey import Given, infer_layout
from topowatch.mesh.traffic import short_count, traffic_on

A, B, C, D, BRIDGE = Place(0, 0, 0), Place(1, 2, 1), Place(2, 1, 0), Place(2, 2, 0), Place(0, 1, 1)
CSV = "cmn_idx;event_type;event_id;node_id;counts\n0;0x6;0x71;0x8;42\n0;0x6;0x75;0x8;\n1;0xa;0x5;0xc;-1\n"
COUNTS = {Event(0, 6, 0x71, 8): 42, Event(0, 6, 0x75, 8): None, Event(1, 0xA, 5, 0xC): ABSENT}


def small_mesh(**contents):
    return Mesh(size=(3, 3), node_id_bits=7, nodes={"rnid": [BRIDGE]}, **contents)


def port_counts(busy):
    return {Event(0, 6, 0x71 + 4 * p.port, p.x << 5 | p.y << 3): busy.get(p, 10) for p in small_mesh().places()}


def probe(width, height, bits):
    ids = {(x << bits | y) << 3 for x in range(width) for y in range(height)}
    return {Event(0, 6, 0x69, node): 0 if node in ids else ABSENT for node in range(0, 2048, 4)}


def read(tmp_path, text):
    (tmp_path / "counts").write_bytes(text.encode())
    return read_counts(tmp_path / "counts")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        f"$ cat mxp.csv\n```\n{CSV}```\n",
        CSV.replace(";", ","),
        CSV.replace(";", "\t"),
        "\n".join('"' + line.replace(";", '";"') + '"' for line in CSV.splitlines()),
    ],
)
def test_csv_is_read_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == COUNTS


def test_csv_is_written_as_it_is_read(tmp_path):
    write_counts(tmp_path / "counts", COUNTS)
    assert (tmp_path / "counts").read_text() == CSV


def test_perf_output_is_read_from_among_the_workloads_lines(tmp_path):
    text = (
        "# started on Thu Jan  1\n\nlatency; \x1b[1m72\x1b[0m ns\n"
        "1.97;msec;cpu-clock;1970029;100.00;2.026;CPUs utilized\n"
        "42;;arm_cmn_0/type=0x6,eventid=0x71,bynodeid=0x1,nodeid=0x8/;3999;1.12;;\n"
        "<not counted>;;arm_cmn_0/type=0x6,eventid=0x75,bynodeid=0x1,nodeid=0x8/;0;0.00;;\n"
        "<not supported>;;arm_cmn_1/nodeid=12,bynodeid=1,type=0xa,eventid=0x5/;0;100.00;;\n"
    )
    assert read(tmp_path, text) == COUNTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no counts"),
        (CSV + "0;0x6;0x71;0x10;1.2E+07", "line 5"),
        (CSV + "0;0x6;0x71;0x10;1,200", "line 5"),
        (CSV + "0;0x6;0x71;0x10;-7", "line 5"),
        (CSV + "0;0x6;0x71;0x1", "line 5"),
        (CSV + "0;0x6;;0x10;7", "line 5"),
        (CSV + "0;0x6;0x71;0x8;43", "line 5: a second count"),
        ("1.234;;arm_cmn_0/type=0x6,eventid=0x71,nodeid=0x8/;3999;1.12;;", "line 1: '1.234' is not a count"),
    ],
)
def test_unreadable_counts_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_node_ids_follow_the_width_and_the_number_of_ports():
    assert Mesh(size=(8, 8), node_id_bits=9).place_of(0x13C) == (4, 7, 1)
    assert Mesh(size=(12, 12), node_id_bits=11, ports=4).place_of(0x5D7) == (11, 10, 3)
    assert list(Mesh(size=(3, 3), node_id_bits=7).device_ids(Place(2, 1, 1))) == [0x4C, 0x4D, 0x4E, 0x4F]


@pytest.mark.parametrize(("width", "height", "bits"), [(2, 2, 2), (8, 6, 3), (3, 8, 3), (8, 8, 3), (10, 4, 4)])
def test_the_size_comes_from_the_accepted_ids_alone(width, height, bits):
    (mesh,) = find_meshes(probe(width, height, bits), None, None)
    assert (mesh.size, mesh.node_id_bits) == ((width, height), 3 + 2 * bits)


def test_the_node_id_width_settles_an_ambiguity_or_allows_wider_ids():
    assert find_meshes(probe(4, 4, 2), None, 7)[0].size == (4, 4)
    assert find_meshes(probe(4, 4, 2), None, 9)[0].size == (2, 8)
    assert find_meshes(probe(3, 3, 4), None, 11)[0].size == (3, 3)


def test_a_size_that_the_ids_contradict_is_refused():
    with pytest.raises(InputError, match="48 crosspoints that answered make no mesh of the given size"):
        find_meshes(probe(8, 6, 3), (6, 8), None)


def test_a_busy_io_port_is_not_taken_for_a_cpu():
    assert hot_ports([small_mesh()], port_counts({A: 100, B: 90, BRIDGE: 900})) == {(0, A), (0, B)}


@pytest.mark.parametrize(
    ("busy", "message"),
    [
        ({A: 100, B: 100, C: 51}, "weak contrast"),
        (dict.fromkeys(small_mesh().places(), 0), "weak contrast"),
        ({A: 1000, B: 40}, "one port stands out alone"),
        ({A: 100, B: 100, C: None}, r"port \(2,1\) p0 was not counted"),
    ],
)
def test_unclear_counts_place_no_cpu(busy, message):
    with pytest.raises(InputError, match=message):
        hot_ports([small_mesh()], port_counts(busy))


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ({(0, 2): {A, B}}, "one of two ports"),
        ({(0, 2): {A, B}, (0, 4): {A, C}, (0, 6): {B, D}}, "runs of CPU 0 have no port in common"),
    ],
)
def test_runs_that_do_not_settle_a_cpu_are_refused(runs, message):
    with pytest.raises(InputError, match=message):
        locate_cpus({pair: frozenset(ports) for pair, ports in runs.items()})


@pytest.fixture
def published(tmp_path):
    """Files as the published tool leaves them: every fourth CPU, and no word of how many there are."""
    write_counts(tmp_path / "mxp.csv", probe(3, 3, 2))
    bridges = {Event(0, 0xA, 0x13, event.node | 4): 0 if event.node == 8 else ABSENT for event in port_counts({})}
    write_counts(tmp_path / "nodes.csv", bridges)
    (tmp_path / "cores").mkdir()
    for cpu, place in {4: B, 8: C, 12: D}.items():
        write_counts(tmp_path / f"cores/cores_0_{cpu}.csv", port_counts({A: 100, place: 100}))
    return tmp_path


def test_cpus_between_the_measured_ones_share_a_port(published):
    assert infer_layout(published, Given()) == [small_mesh(cpus={cpu: [A, B, C, D][cpu // 4] for cpu in range(16)})]


@pytest.mark.parametrize(("step", "message"), [(2, "no counts for CPU 2"), (8, "not 8 cores to a port")])
def test_cores_per_port_that_the_counts_contradict_are_refused(published, step, message):
    with pytest.raises(InputError, match=message):
        infer_layout(published, Given(cores_per_port=step))


def test_a_missing_run_is_not_filled_in(published):
    (published / "cores/cores_0_8.csv").unlink()
    with pytest.raises(InputError, match="no counts for CPU 8"):
        infer_layout(published, Given())


@pytest.mark.parametrize("name", ["nodes.csv", "cores/cores_0_8.csv"])
def test_a_file_that_is_cut_short_is_named(published, name):
    (published / name).write_text("\n".join((published / name).read_text().splitlines()[:-2]))
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        infer_layout(published, Given())


def test_counts_of_a_larger_mesh_are_not_drawn():
    with pytest.raises(InputError, match="outside the 3x3 mesh"):
        traffic_on(small_mesh(), probe(8, 8, 3))


def test_both_data_channels_add_up_and_other_channels_do_not():
    mesh = Mesh(size=(1, 1), node_id_bits=7)
    counts = {Event(0, 6, 0x69, 0): 5, Event(0, 6, 0xC9, 0): 7, Event(0, 6, 0x9, 0): 100, Event(0, 6, 0x6A, 0): 100}
    assert traffic_on(mesh, counts).flits == {(0, 0, "n"): 12}


def test_memory_is_the_busy_ports_that_hold_nothing_else():
    mesh = small_mesh(cpus={0: A})
    mark_controllers([mesh], "memory", port_counts({A: 9**9, BRIDGE: 9**9, B: 10**8, C: 8 * 10**7, D: 10**6}), {})
    assert mesh.controllers == {"memory": [B, C]}


def test_an_io_bridge_that_is_always_busy_is_not_marked():
    mesh = small_mesh()
    idle = {Event(0, 0xA, 0x4, event.node): 0 for event in port_counts({})} | {Event(0, 0xA, 0x4, 0): 10**8}
    mark_controllers(
        [mesh], "storage", idle | {Event(0, 0xA, 0x4, 0): 15 * 10**7, Event(0, 0xA, 0x4, 0x48): 10**7}, idle
    )
    assert mesh.controllers == {"storage": [C]}


@pytest.mark.parametrize(
    ("kind", "busy", "message"),
    [
        ("memory", {A: 10**9, B: 10**7}, "hardly wrote to memory"),
        ("memory", {B: 10**4}, "no port stands out"),
        ("memory", {B: 10**8, C: 3 * 10**7, D: 2 * 10**7}, "no port stands out"),
        ("memory", {B: 10**8, C: None}, "was not counted"),
        ("network", {BRIDGE: 10**8}, "record rnid_txdat_flits"),
    ],
)
def test_an_unclear_recording_marks_nothing(kind, busy, message):
    mesh = small_mesh(cpus={0: A})
    with pytest.raises(InputError, match=message):
        mark_controllers([mesh], kind, port_counts(busy), {})
    assert mesh.controllers == {}


def test_a_layout_with_a_cpu_off_the_mesh_is_refused(tmp_path):
    (tmp_path / "mesh.json").write_text('{"mesh": [2, 2], "node_id_bits": 7, "cpus": {"0": [2, 0, 0]}}')
    with pytest.raises(InputError, match=r"\(2,0\) p0 is outside a mesh of 2x2"):
        read_layout(tmp_path / "mesh.json")


def test_counts_are_shortened_to_four_characters():
    counts = [None, 0, 999, 1000, 9960, 999_600, 497_627_825]
    assert [short_count(count) for count in counts] == ["?", "0", "999", "1.0k", "10k", "1.0M", "498M"]
