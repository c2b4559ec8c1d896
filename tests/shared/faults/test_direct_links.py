from itertools import combinations

import pytest

from support.captures import nvidia_matrix, rocm_text
from topowatch import parse_topology

CUBE_MESH = {
    **dict.fromkeys(["01", "02", "13", "26", "37", "45", "46", "57"], "NV1"),
    **dict.fromkeys(["03", "04", "12", "15", "23", "47", "56", "67"], "NV2"),
}


def rows(gpus, codes, own, other):
    return [" ".join(own if a == b else codes.get(a + b, codes.get(b + a, other)) for b in gpus) for a in gpus]


def all_to_all(gpus, code):
    return {a + b: code for a, b in combinations(gpus, 2)}


def blamed(text):
    return [[name.removeprefix("GPU") for name in fault.devices] for fault in parse_topology(text).findings]


def nvidia(gpus, codes):
    return nvidia_matrix(rows(gpus, codes, "X", "PHB"))


@pytest.mark.parametrize("gpus", ["012", "0123", "1235", "0145", "01234", "134567", "01234567"])
@pytest.mark.parametrize("mesh", [CUBE_MESH, dict.fromkeys(CUBE_MESH, "NV1")], ids=["V100", "P100"])
def test_a_jobs_part_of_a_cube_mesh_is_healthy(mesh, gpus):
    assert blamed(nvidia(gpus, mesh)) == []


@pytest.mark.parametrize(
    ("gpus", "codes", "faulty"),
    [
        ("01234567", CUBE_MESH | {"04": "NV1"}, "04"),
        ("0123", all_to_all("0123", "NV2") | {"12": "NV1"}, "12"),
        ("0123", {"01": "NV2", "23": "NV1"}, "23"),
        ("01234", all_to_all("0123", "NV12"), "4"),
    ],
    ids=["cube mesh", "board of four", "bridges", "cut off"],
)
def test_a_lost_nvlink_names_the_gpus_that_fall_short(gpus, codes, faulty):
    assert blamed(nvidia(gpus, codes)) == [list(faulty)]


def test_a_workstations_display_gpu_is_not_cut_off():
    assert blamed(nvidia("01234", all_to_all("0124", "NV4"))) == []


@pytest.mark.parametrize(("routed", "faulty"), [([], []), (["56"], [["5", "6"]]), (["46", "57"], [])])
def test_each_xgmi_hive_is_judged_if_it_is_no_ring(routed, faulty):
    gpus, hives = "01234567", all_to_all("0123", "XGMI") | all_to_all("4567", "XGMI")
    weights = dict.fromkeys(hives, "15") | dict.fromkeys(routed, "30")
    assert blamed(rocm_text(rows(gpus, hives, "0", "PCIE"), rows(gpus, weights, "0", "72"))) == faulty
