"""Comparing where slots cannot be trusted, and whom a change is blamed on."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topowatch.classify import classify
from topowatch.compare.differences import drift
from topowatch.compare.extract import sheet_of
from topowatch.compare.memory import last_known, with_gaps_filled
from topowatch.inventory import Cell, GpuListing, Inventory, ListedGpu, Machine, PcieLink, PciFunction, PciTree

CUBE = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (1, 2): 2, (1, 3): 1, (2, 3): 2}
CUBE |= {(a + 4, b + 4): links for (a, b), links in CUBE.items()} | {(0, 4): 2, (1, 5): 2, (2, 6): 1, (3, 7): 1}


def machine(links, places, *, virtual=True, roots=None, narrow=()):
    """GPU n sits alone under root complex places[n], and is gone where that is None. Tools number them by address."""
    present = sorted((place, gpu) for gpu, place in enumerate(places) if place is not None)
    names = {gpu: f"GPU{index}" for index, (_, gpu) in enumerate(present)}
    address = {gpu: f"{place + 1:04x}:00:00.0" for place, gpu in present}
    functions = tuple(
        PciFunction(address[gpu], "gpu", root, id="10de:1db5", link=PcieLink(8 if gpu in narrow else 16))
        for root, (_, gpu) in enumerate(present)
    )
    cells = tuple(
        Cell(names[a], names[b], f"NV{links[a, b]}" if links.get((a, b)) else "SYS")
        for a, b in combinations(sorted(names), 2)
    )
    listing = GpuListing("nvidia-smi", "nvidia", tuple(ListedGpu(names[gpu], address[gpu]) for gpu in names), (), cells)
    return Inventory(Machine(virtual=virtual), pci=PciTree(functions, roots or len(present)), listings=(listing,))


def drifts(first, *later):
    baseline = known = sheet_of(first, classify(first))
    for inventory in later:
        known = last_known(known, sheet_of(inventory, classify(inventory)))
        baseline = with_gaps_filled(baseline, known)
    return sorted(problem.summary for problem in drift(baseline, known))


@settings(max_examples=30)
@given(st.permutations(range(8)), st.permutations(range(8)))
def test_a_hypervisor_that_shuffles_the_tree_is_no_drift(second, third):
    assert drifts(*(machine(CUBE, places, narrow={2}) for places in (range(8), second, third))) == []


@settings(max_examples=15)
@given(st.permutations(range(8)))
def test_a_lost_link_is_found_in_a_shuffled_tree(places):
    [summary] = drifts(machine(CUBE, range(8)), machine(CUBE | {(0, 3): 1}, places))
    assert summary.endswith(": 1 direct link, was 2 direct links")


def test_the_same_shuffle_on_bare_metal_is_drift():
    assert drifts(machine(CUBE, range(8), virtual=False), machine(CUBE, [1, 0, 2, 3, 4, 5, 6, 7], virtual=False))


@pytest.mark.parametrize("virtual", [True, False])
def test_a_root_complex_that_vanishes_with_its_gpu_renumbers_nothing(virtual):
    whole, short = (machine(CUBE, [0, place, 2, 3, 4, 5, 6, 7], virtual=virtual) for place in (1, None))
    assert drifts(whole, short, short) == ["the GPU at 0002:00:00.0 is gone (known as GPU1)"]
    assert drifts(whole, short, whole) == []


def test_comparing_a_large_symmetric_machine_ends():
    switched = dict.fromkeys(combinations(range(64), 2), 18)
    weak = {pair: 17 if 40 in pair else 18 for pair in switched}
    assert drifts(machine(switched, range(64)), machine(weak, range(63, -1, -1))) == ["GPU23: 17 direct links, was 18"]


def test_two_weak_gpus_behind_a_switch_are_two_findings():
    def board(counts):
        links = {(a, b): min(counts.get(a, 18), counts.get(b, 18)) for a, b in combinations(range(8), 2)}
        return machine(links, range(8), virtual=False)

    assert drifts(board({}), board({3: 17, 5: 12})) == [
        "GPU3: 17 direct links, was 18",
        "GPU5: 12 direct links, was 18",
    ]


def test_one_link_of_a_mesh_is_the_fault_of_both_its_ends():
    mesh = dict.fromkeys(combinations(range(4), 2), 6)
    before, after = (machine(links, range(4), virtual=False) for links in (mesh, mesh | {(2, 3): 5}))
    assert drifts(before, after) == ["GPU2, GPU3: 5 direct links, was 6"]


def test_gpus_that_only_their_tool_sees_are_not_lost_when_it_is_silent():
    def seen(count):
        listings = (GpuListing("nvidia-smi", "nvidia", tuple(ListedGpu(f"GPU{n}") for n in range(count))),)
        return Inventory(pci=PciTree(), listings=listings if count else ())

    assert drifts(seen(2), seen(0)) == []
    assert drifts(seen(2), seen(1)) == ["the GPU at GPU1 is gone (known as GPU1)"]


@pytest.mark.parametrize(
    ("links", "gpus", "blamed"),
    [
        (CUBE, 8, []),
        (CUBE, 4, []),
        (CUBE | {(0, 3): 1}, 8, [("GPU0", "GPU3")]),
        ({(0, 1): 12}, 3, []),
        ({(0, 1): 18, (2, 3): 17}, 4, [("GPU2", "GPU3")]),
        (dict.fromkeys(combinations(range(4), 2), 6) | {(4, 5): 18}, 6, []),
        (dict.fromkeys(combinations(range(4), 2), 18) | {(4, 5): 18}, 6, []),
        (dict.fromkeys(combinations(range(3), 2), 6), 4, [("GPU3",)]),
    ],
    ids=["cube", "half-cube", "weak-cube", "odd-card", "weak-bridge", "unlike-bridges", "partitions", "cut-off"],
)
def test_uneven_links_on_their_face(links, gpus, blamed):
    assert [fault.devices for fault in classify(machine(links, range(gpus))).findings] == blamed
