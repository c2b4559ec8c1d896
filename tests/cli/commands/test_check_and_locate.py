import json

import pytest

from support.configs import agent_config
from support.machine import GPUS, Machine

MACHINE = Machine()


@pytest.fixture
def on_node(cli, written, tmp_path, monkeypatch):
    def run(*args, settings=None, **knobs):
        node = written(Machine(**knobs))
        monkeypatch.setenv("PATH", str(node.bin))
        return cli(*args, "--config", agent_config(tmp_path, node, **settings or {}))

    return run


def test_a_healthy_node_says_what_was_not_observed(on_node):
    assert on_node("check") == (0, "OK: 8 GPUs, 4 NICs, no fault (not observed: acs)\n", "")


@pytest.mark.parametrize(
    ("knobs", "status", "start"),
    [
        ({"links": {"gpu3": 17}}, 2, "CRITICAL: GPU3: "),
        ({"vendor": "amd", "widths": {"gpu5": 8}}, 2, "CRITICAL: GPU5: "),
        ({"fallen_off": {"gpu1"}}, 2, "CRITICAL: 0000:28:00.0: lost"),
        ({"acs": {"switch0"}}, 1, "WARNING: 0000:21:00.0: ACS"),
        ({"tool": "fails"}, 3, "UNKNOWN: nvidia-smi failed (exit-status 255)"),
        ({"tool": "fails", "acs": {"switch0"}, "widths": {"nic0": 8}}, 2, "CRITICAL: mlx5_0: "),
        ({"job_gpus": {"gpu0", "gpu1"}}, 0, "OK: 8 GPUs"),
        ({"load": "idle", "partitioned": set(GPUS), "rates": {"nic2": 0}}, 0, "OK: 8 GPUs"),
    ],
)
def test_check_gives_one_line_and_a_nagios_code(on_node, knobs, status, start):
    done = on_node("check", **knobs)
    assert (done.status, done.out[: len(start)], done.out.count("\n"), done.err) == (status, start, 1, "")


@pytest.mark.parametrize(
    ("knobs", "status", "start"),
    [
        ({}, 0, "OK: "),
        ({"acs": {"switch0"}}, 0, "WARNING: "),
        ({"links": {"gpu3": 17}}, 1, "CRITICAL: GPU3: "),
        ({"tool": "fails", "widths": {"nic0": 8}}, 1, "CRITICAL: mlx5_0: "),
        ({"tool": "fails"}, 3, "UNKNOWN: nvidia-smi failed"),
        ({"tool": "fails", "acs": {"switch0"}}, 3, "UNKNOWN: "),
        ({"tool": "absent"}, 3, "UNKNOWN: no tool on PATH"),
        ({"partitioned": set(GPUS)}, 0, "OK: "),
    ],
)
def test_pass_fail_passes_only_a_node_that_was_seen_to_have_no_critical_fault(on_node, knobs, status, start):
    done = on_node("check", "--pass-fail", **knobs)
    assert (done.status, done.out[: len(start)]) == (status, start)


def test_check_leaves_out_excluded_devices(on_node):
    assert on_node("check", settings={"exclude_devices": ["0000:58:00.0"]}, links={"gpu3": 17}).status == 0


def test_an_excluded_gpu_that_breaks_the_tool_is_not_critical(on_node):
    assert on_node("check", settings={"exclude_devices": ["0000:58:00.0"]}, fallen_off={"gpu3"}).status == 3


def test_a_bad_configuration_is_unknown_not_critical(on_node):
    done = on_node("check", settings={"exclude": 1})
    assert (done.status, done.out[:9], "exclude" in done.out) == (3, "UNKNOWN: ", True)


def test_check_as_json(on_node):
    verdict = json.loads(on_node("check", "--json", links={"gpu3": 17}).out)
    assert (verdict["status"], verdict["findings"][0]["devices"]) == ("CRITICAL", ["GPU3"])


@pytest.mark.parametrize(
    ("name", "knobs", "device"),
    [
        ("GPU0", {"gpu_order": GPUS[::-1]}, "gpu7"),
        ("gpu3", {"vendor": "amd"}, "gpu3"),
        ("mlx5_2", {}, "nic2"),
        ("00000000:B5:00.0", {}, "gpu6"),
    ],
)
def test_locate_gives_slot_and_serial(on_node, name, knobs, device):
    found = json.loads(on_node("locate", name, "--json", **knobs).out)
    assert (found["pci"], found["slot"]) == (MACHINE.address(device), f"{device.upper()}_SLOT")
    assert (found["serial"], found["chassis_serial"]) == (MACHINE.serial(device), MACHINE.serial("chassis"))


def test_locate_finds_a_lost_devices_slot(on_node):
    done = on_node("locate", MACHINE.address("gpu2"), missing={"gpu2"})
    assert done.out.splitlines()[:2] == [
        "PCI address     0000:55:00.0 (no longer on the bus)",
        "Slot            GPU2_SLOT",
    ]


def test_locate_gives_the_slot_when_the_tool_fails(on_node):
    found = json.loads(on_node("locate", "GPU1", "--json", fallen_off={"gpu1"}).out)
    assert (found["slot"], found["serial"]) == ("GPU1_SLOT", None)


@pytest.mark.parametrize(
    ("name", "cause"), [("GPU9", "this node has GPU0, GPU1"), ("ee:00.0", "no device and no slot")]
)
def test_locate_refuses_what_is_not_there(on_node, name, cause):
    done = on_node("locate", name)
    assert (done.status, cause in done.err) == (2, True)
