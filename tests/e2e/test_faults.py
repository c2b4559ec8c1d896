"""Each fault and each harmless change, on simulated NVIDIA and AMD nodes, through the real agent and collector."""

from dataclasses import replace

import pytest

from support.collector_thread import CollectorThread
from support.configs import agent_config
from support.machine import GPUS, Machine
from support.reports import id_of
from topowatch.api import FindingQuery, Findings
from topowatch_agent.client import Client
from topowatch_agent.config import load_agent_config
from topowatch_agent.cycle import run_cycle
from topowatch_agent.schedule import Task

DRIFT, FAULT, FAILED = "topology-drift", "topology-fault", "source-failed"
BOTH, NVIDIA, AMD = ("nvidia", "amd"), ("nvidia",), ("amd",)
ADDRESS = Machine().address
ALL_GPUS = [f"GPU{n}" for n in range(8)]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("collector")) as running:
        yield running


@pytest.fixture
def report(collector, written, tmp_path, monkeypatch):
    """Reports a machine, alone in its cohort, and returns its findings."""
    hostname = f"host{abs(hash(tmp_path))}"

    def run(machine, state="open"):
        node = written(machine)
        monkeypatch.setenv("PATH", str(node.bin))
        settings = {
            "token_file": collector.token_file("agent"),
            "hostname": hostname,
            "cohort": f"of {abs(hash(hostname))}",
            "tool_timeout_seconds": 0.3 if machine.tool == "hangs" else 30,
        }
        assert run_cycle(load_agent_config(agent_config(tmp_path, node, collector.url, **settings)), Task()).delivered
        with Client(collector.url, None) as client:
            return client.call("findings", Findings, query=FindingQuery(node=id_of(hostname), state=state)).findings

    return run


def cases(table):
    return [
        pytest.param(Machine(vendor=vendor, **before), change, *rest, id=f"{name}-{vendor}")
        for name, (vendors, before, change, *rest) in table.items()
        for vendor in vendors
    ]


def both(severity, devices):
    return [(DRIFT, severity, devices), (FAULT, severity, devices)]


FAULTS = {
    "gpu-lost": (BOTH, {}, {"missing": {"gpu2"}}, [(DRIFT, "critical", [ADDRESS("gpu2")])]),
    "bridged-gpu-lost": (BOTH, {"fabric": "bridges"}, {"missing": {"gpu2"}}, [(DRIFT, "critical", [ADDRESS("gpu2")])]),
    "nic-lost": (BOTH, {}, {"missing": {"nic1"}}, [(DRIFT, "critical", [ADDRESS("nic1")])]),
    "switch-lost": (BOTH, {}, {"missing": {"switch1"}}, [(DRIFT, "critical", [ADDRESS("switch1")])]),
    "gpu-fallen-off": (NVIDIA, {}, {"fallen_off": {"gpu5"}}, [(FAILED, "critical", [ADDRESS("gpu5")])]),
    "gpu-without-driver": (BOTH, {}, {"unlisted": {"gpu7"}}, both("critical", [ADDRESS("gpu7")])),
    "nic-without-driver": (BOTH, {}, {"driverless": {"nic0"}}, [(DRIFT, "critical", [ADDRESS("nic0")])]),
    "narrow-gpu": (BOTH, {}, {"widths": {"gpu6": 8}}, both("critical", ["GPU6"])),
    "narrow-nic": (BOTH, {}, {"widths": {"nic2": 4}}, both("critical", ["mlx5_2"])),
    "narrow-uplink": (BOTH, {}, {"widths": {"switch2": 8}}, both("critical", [ADDRESS("switch2")])),
    "slow-nic": (BOTH, {}, {"speeds": {"nic3": 16.0}}, both("critical", ["mlx5_3"])),
    "slow-uplink": (BOTH, {}, {"speeds": {"switch0": 8.0}}, both("critical", [ADDRESS("switch0")])),
    "port-down": (BOTH, {}, {"rates": {"nic1": 0}, "link_downs": {"nic1": 1}}, [(DRIFT, "critical", ["mlx5_1"])]),
    "port-slower": (BOTH, {}, {"rates": {"nic1": 200}}, [(DRIFT, "critical", ["mlx5_1"])]),
    "nvlink-lost": (NVIDIA, {}, {"links": {"gpu3": 17}}, both("critical", ["GPU3"])),
    "nvlinks-lost-everywhere": (NVIDIA, {}, {"links": dict.fromkeys(GPUS, 16)}, [(DRIFT, "critical", ALL_GPUS)]),
    "bridge-weaker": (NVIDIA, {"fabric": "bridges"}, {"links": {"gpu4": 8}}, both("critical", ["GPU4", "GPU5"])),
    "xgmi-lost": (
        AMD,
        {},
        {"links": {"gpu3": 5}},
        [(DRIFT, "critical", ["GPU3"]), (FAULT, "critical", ["GPU0", "GPU1", "GPU3"])],
    ),
    "cut-off": (BOTH, {}, {"links": {"gpu3": 0}}, both("critical", ["GPU3"])),
    "p2p-lost": (NVIDIA, {}, {"no_p2p": {"gpu1"}}, both("critical", ["GPU1"])),
    "p2p-lost-over-pcie": (NVIDIA, {"fabric": "none"}, {"no_p2p": {"gpu1"}}, [(DRIFT, "critical", ["GPU1"])]),
    "fabric-not-ready": (NVIDIA, {}, {"fabric_state": "pending"}, [(FAULT, "critical", ALL_GPUS)]),
    "numa-mode": (BOTH, {}, {"numa_per_socket": 1}, [(DRIFT, "warning", [])]),
    "acs": (BOTH, {"acs": set()}, {"acs": {"switch1"}}, both("warning", [ADDRESS("switch1")])),
    "acs-in-a-vm": (
        BOTH,
        {"acs": set(), "virtual": True},
        {"acs": {"switch1"}},
        [(DRIFT, "warning", [ADDRESS("switch1")])],
    ),
    "iommu": (BOTH, {}, {"iommu": "translated"}, both("warning", [])),
    "iommu-in-a-vm": (BOTH, {"virtual": True}, {"iommu": "translated"}, [(DRIFT, "warning", [])]),
    "peer-memory": (NVIDIA, {}, {"peer_memory": "none"}, both("warning", [])),
    "tool-fails": (BOTH, {}, {"tool": "fails"}, [(FAILED, "warning", [])]),
    "tool-hangs": (BOTH, {}, {"tool": "hangs"}, [(FAILED, "warning", [])]),
    "tool-babbles": (BOTH, {}, {"tool": "garbage"}, [(FAILED, "warning", [])]),
}


def brief(findings):
    return sorted((finding.kind, finding.severity, list(finding.devices)) for finding in findings)


@pytest.mark.parametrize(("machine", "change", "expected"), cases(FAULTS))
def test_a_fault_is_blamed_once_and_ends_with_its_repair(report, machine, change, expected):
    assert report(machine) == []
    assert brief(report(replace(machine, **change))) == expected
    assert report(replace(machine, boots=1)) == []


HARMLESS = {
    "reboot-into-new-versions": (BOTH, {}, {"boots": 1, "bios": "2.0", "kernel": "6.11.0", "nic_firmware": "28.43.2"}),
    "renamed-nics": (BOTH, {}, {"nic_names": ("ibp3", "ibp2", "ibp1", "ibp0")}),
    "renumbered-gpus": (BOTH, {"fabric": "bridges"}, {"gpu_order": GPUS[3:] + GPUS[:3]}),
    "shifted-buses": (BOTH, {}, {"bus_shift": 7}),
    "like-parts": (BOTH, {}, {"parts": 1}),
    "idle-links": (BOTH, {}, {"load": "idle"}),
    "busy-gpus": (BOTH, {}, {"load": "busy"}),
    "virtual-functions": (BOTH, {}, {"virtual_functions": 3}),
    "partitioning": (BOTH, {}, {"partitioned": {"gpu0", "gpu5"}}),
    "partitioning-beside-a-bridge": (BOTH, {"fabric": "bridges"}, {"partitioned": {"gpu0"}}),
    "handed-to-a-vm": (BOTH, {}, {"passthrough": {"gpu2", "nic1"}}),
    "handed-to-a-vm-beside-a-bridge": (BOTH, {"fabric": "bridges"}, {"passthrough": {"gpu2"}}),
    "port-always-down": (BOTH, {"rates": {"nic2": 0}}, {"boots": 1}),
    "old-driver-spells-sys": (NVIDIA, {"fabric": "none", "numa_per_socket": 1}, {"driver": "550.54.15"}),
    "other-amd-tool": (AMD, {}, {"amd_tool": "rocm-smi"}),
    "tool-removed": (BOTH, {}, {"tool": "absent"}),
    "still-coming-up": (
        BOTH,
        {},
        {"boots": 1, "uptime": 40, "rates": {"nic0": 0}, "driverless": {"nic1"}, "fabric_state": "pending"},
    ),
    "unreadable-device": (BOTH, {}, {"unreadable": {"gpu4", "nic0"}}),
    "acs-unreadable": (BOTH, {"acs": set()}, {"acs": None}),
    "dma-buf-for-the-module": (NVIDIA, {}, {"peer_memory": "dma-buf"}),
    "a-few-corrected-errors": (BOTH, {}, {"pcie_errors": {"gpu1": (3, 0, 0)}}),
    "narrow-by-design": (BOTH, {"widths": dict.fromkeys(GPUS, 8)}, {"boots": 1}),
}


@pytest.mark.parametrize(("machine", "change"), cases(HARMLESS))
def test_a_harmless_change_is_silent(report, machine, change):
    report(machine)
    assert report(replace(machine, **change), "all") == []


@pytest.mark.parametrize(("machine", "change"), cases(HARMLESS))
def test_undoing_a_harmless_change_that_the_node_was_born_with_is_silent(report, machine, change):
    report(replace(machine, **change))
    assert report(replace(machine, boots=2), "all") == []


COUNTERS = {
    "flap": (BOTH, {"link_downs": {"nic2": 4}}, {"link_downs": {"nic2": 5}}, [(FAULT, "warning", ["mlx5_2"])]),
    "corrected": (BOTH, {}, {"pcie_errors": {"gpu1": (5000, 0, 0)}}, [(FAULT, "warning", ["GPU1"])]),
    "fatal": (BOTH, {}, {"pcie_errors": {"switch3": (0, 0, 1)}}, [(FAULT, "critical", [ADDRESS("switch3")])]),
    "slow-under-load": (NVIDIA, {"load": "busy", "speeds": {"gpu4": 8.0}}, {}, [(FAULT, "critical", ["GPU4"])]),
}


@pytest.mark.parametrize(("machine", "change", "expected"), cases(COUNTERS))
def test_a_fault_that_no_inventory_shows_is_seen_between_reports(report, machine, change, expected):
    assert report(machine) == []
    assert brief(report(replace(machine, **change))) == expected


@pytest.mark.parametrize("vendor", BOTH)
def test_a_finding_names_what_else_changed(report, vendor):
    machine = Machine(vendor=vendor)
    report(machine)
    [finding] = report(replace(machine, numa_per_socket=1, bios="2.0.1", boots=1))
    assert finding.also_changed == ("rebooted", "BIOS 1.8.0 to 2.0.1")


def test_a_failed_tool_neither_ends_a_finding_nor_opens_it_again(report):
    faulty = Machine(links={"gpu3": 17})
    report(Machine())
    before = report(faulty)
    during = report(replace(faulty, tool="fails"))
    assert [finding for finding in during if finding.kind != FAILED] == before
    assert [finding.id for finding in report(faulty)] == [finding.id for finding in before]
