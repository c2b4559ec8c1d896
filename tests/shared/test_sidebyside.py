import pytest

from support.captures import nvidia_matrix
from support.reports import inventory
from topowatch.census import Alike, census_of, profile_of
from topowatch.classify import classify
from topowatch.reading import parse_inventory
from topowatch.sidebyside import side_by_side
from topowatch.traits import TIMES


def machine(**knobs):
    return classify(inventory(**knobs))


def mesh(count, linked):
    def code(a, b):
        return "X" if a == b else "NV2" if linked(a, b) or linked(b, a) else "PHB"

    rows = [" ".join(code(a, b) for b in range(count)) for a in range(count)]
    return classify(parse_inventory(nvidia_matrix(rows)))


def differing(*topologies):
    return {row.property: row.cells for row in side_by_side(topologies) if row.differs}


def test_labels_and_idle_links_are_no_difference():
    order = tuple(f"gpu{n}" for n in reversed(range(8)))
    relabelled = machine(bus_shift=4, gpu_order=order, nic_names=("ib3", "ib2", "ib1", "ib0"), load="idle")
    assert {row.cells[1] for row in side_by_side([machine(), relabelled])} == {"same"}


def test_a_narrow_link_is_named_and_the_other_column_reads_same():
    rows = differing(machine(), machine(), machine(widths={"gpu3": 8}))
    assert rows["GPU3 PCIe link"] == ("x16 32 GT/s", "same", "x8 32 GT/s")
    assert rows["GPU PCIe link"][2] == f"7{TIMES} x16 32 GT/s, 1{TIMES} x8 32 GT/s"


def test_the_same_fault_on_another_gpu_is_a_difference():
    rows = differing(machine(widths={"gpu3": 8}), machine(widths={"gpu5": 8}))
    assert set(rows) == {"GPU3 PCIe link", "GPU5 PCIe link"}


def test_a_lost_gpu_is_one_device_row_though_the_others_are_renumbered():
    rows = differing(machine(), machine(missing={"gpu2"}))
    assert {name: cells for name, cells in rows.items() if name[3].isdigit()} == {"GPU2": ("present", "absent")}


@pytest.mark.parametrize(
    ("knobs", "name", "cells"),
    [
        ({"iommu": "off"}, "IOMMU", ("passthrough", "off")),
        ({"peer_memory": "none"}, "peer memory", ("available", "missing")),
        ({"acs": None}, "ACS redirection", ("off", "unknown")),
    ],
)
def test_a_setting_is_a_row_whether_or_not_it_is_a_fault(knobs, name, cells):
    assert differing(machine(acs=set()), machine(**{"acs": set(), **knobs}))[name] == cells


def test_dma_buf_is_as_good_as_a_module():
    assert not differing(machine(), machine(peer_memory="dma-buf"))


def test_a_fault_is_told_in_words_with_no_device_name():
    rows = differing(machine(), machine(widths={"gpu3": 8}))
    assert rows["faults"] == ("none", "PCIe link trained to x8 where like devices have x16")


def test_unknown_is_never_the_same():
    blind = machine(tool="absent")
    rows = {row.property: row.cells for row in side_by_side([blind, blind, machine()])}
    assert rows["GPU direct links"] == ("unknown", "unknown", "18")


@pytest.mark.parametrize("count", [8, 64])
def test_a_renumbered_ring_is_the_same_ring(count):
    assert not differing(mesh(count, lambda a, b: (a + 1) % count == b), mesh(count, lambda a, b: (a + 3) % count == b))


def test_meshes_with_equal_link_counts_differ_in_their_wiring():
    near, far = mesh(8, lambda a, b: (b - a) % 8 in (1, 2)), mesh(8, lambda a, b: (b - a) % 8 in (1, 3))
    assert next(iter(differing(near, far))) == "wiring"


def test_rows_are_bounded_where_all_paths_of_64_gpus_differ():
    rows = differing(mesh(64, lambda a, b: True), mesh(64, lambda a, b: False))
    assert rows["more path rows"] == ("-", "2,001 differ")
    assert len(rows) < 25


class Uncountable(list):
    def __len__(self):
        return 1_000_000


def test_a_census_groups_by_traits_and_sums_without_going_through_the_nodes():
    fleet = [
        Alike(profile_of(machine(tool="absent")), "a", ["n4"]),
        Alike(profile_of(machine(widths={"gpu3": 8})), "a", ["n1", "n2"]),
        Alike(profile_of(machine(widths={"gpu5": 8})), "a", ["n3"]),
        Alike(profile_of(machine()), "a", Uncountable()),
    ]
    census = census_of(fleet)
    assert [(group.count, group.reference) for group in census.groups] == [(1_000_000, None), (3, 0), (1, 0)]
    assert [difference.property for difference in census.groups[1].differences] == ["GPU PCIe link", "faults"]
    assert (census.totals.gpus, census.totals.gpus_of_unknown_memory) == (8_000_032, 8)
    assert census.totals.memory_mib == 8_000_024 * machine().gpus[0].memory_mib
