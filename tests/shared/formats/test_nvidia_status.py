import pytest

from topowatch.errors import InputError
from topowatch.formats.nvidia_nvlink import parse_nvlinks
from topowatch.formats.nvidia_p2p import parse_p2p
from topowatch.formats.nvidia_query import lost_gpus, parse_query

FIELDS = ("index", "pci.bus_id", "fabric.state", "fabric.status", "utilization.gpu", "pstate", "pcie.link.gen.current")


@pytest.mark.parametrize(
    ("lines", "links"),
    [
        ("\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n\t Link 2: 12.5 GB/s", (2, 100)),
        ("NVML: Unable to retrieve NVLink information as all links are inActive", (0, None)),
        ("Nvlink queries are not supported for Devices in MIG mode", (None, None)),
        ("\t Link 0: 25 GB/s\n\t Link 1: <sleep>", (None, None)),
        ("", (None, None)),
    ],
)
def test_nvlinks(lines, links):
    text = f"GPU 0: A (UUID: GPU-1)\n{lines}\nGPU 1: A (UUID: GPU-2)\n\t Link 0: 50 GB/s\n"
    assert parse_nvlinks(text) == {"GPU0": links, "GPU1": (1, 400)}


def test_p2p_keeps_both_directions_and_unknown():
    p2p = parse_p2p(" \tGPU0\tGPU1\tGPU2\n GPU0\tX\tOK\tU\n GPU1\tCNS\tX\tOK\n GPU2\tOK\tOK\tX\n\nLegend:\n")
    assert (p2p["GPU0", "GPU1"], p2p["GPU1", "GPU0"], p2p["GPU0", "GPU2"]) == (True, False, None)


@pytest.mark.parametrize(
    ("values", "fabric", "speed"),
    [
        ("Completed, Success, 97, P0, 4", "ready", 16),
        ("Completed, Timeout, 97, P8, 1", "failed", None),
        ("Completed, [Unknown Error], 3, P0, 1", None, None),
        ("In Progress, N/A, 3, P0, 1", "pending", None),
        ("[N/A], [N/A], [N/A], P0, 5", None, None),
    ],
)
def test_query(values, fabric, speed):
    (row,) = parse_query(f"WARNING: infoROM is corrupted\n4, 00000008:0B:00.0, {values}\n", FIELDS)
    assert (row.gpu.name, row.gpu.pci, row.gpu.fabric, row.loaded_speed) == ("GPU4", "0008:0b:00.0", fabric, speed)


@pytest.mark.parametrize(
    "line",
    [
        "Unable to determine the device handle for GPU 0000:4B:00.0: GPU is lost.  Reboot the system",
        "Unable to determine the device handle for GPU0000:4B:00.0: Unknown Error",
        "Unable to determine the device handle for GPU2: 0000:4B:00.0: Unknown Error",
        "2, 00000000:4B:00.0, [GPU is lost]",
    ],
)
def test_a_lost_gpus_address(line):
    assert lost_gpus(f"0, 00000000:1B:00.0, P0\n{line}\n") == ["0000:4b:00.0"]


@pytest.mark.parametrize("parse", [parse_nvlinks, parse_p2p, lambda text: parse_query(text, FIELDS)])
@pytest.mark.parametrize("text", ["", "Segmentation fault\n", "0, 00000000:1B:00.0\n"])
def test_other_text_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)
