import builtins
import json
from dataclasses import replace

import msgspec
import pytest

from support.machine import GPUS, Machine
from support.machine_tree import function
from support.standins import HANG, StandIns
from topowatch.errors import TopowatchError
from topowatch.inventory import Adapter, Cell, Inventory, ListedGpu
from topowatch.wire import Failure, LoadedLink, Rise, Versions, encode_inventory
from topowatch_agent import acs, sources
from topowatch_agent.host import Host
from topowatch_agent.runner import Runner
from topowatch_agent.sources import observe, remember_counters

address = Machine().address


class Bench:
    """Lays a simulated node out, and observes it."""

    def __init__(self, folder):
        self.folder = folder
        self.host = Host(folder / "root", Runner(30), state_dir=folder / "state", acs_dir=folder / "acs")

    def write(self, **knobs):
        return Machine(**knobs).write(self.folder)

    def see(self, **knobs):
        self.write(**knobs)
        return observe(self.host)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return Bench(tmp_path)


def test_an_nvidia_node(bench):
    seen = bench.see(links={"gpu3": 17}, no_p2p={"gpu7"})
    (listing,) = seen.inventory.listings
    assert listing.gpus[3] == ListedGpu(
        "GPU3",
        address("gpu3"),
        model="NVIDIA H100 80GB HBM3",
        memory_mib=81559,
        links=17,
        link_gbps=212.5,
        fabric="ready",
    )
    assert {Cell("GPU0", "GPU3", "NV17", p2p=True), Cell("GPU0", "GPU7", "NV18", p2p=False)} < set(listing.cells)
    assert (len(listing.cells), listing.nics, listing.complete, seen.failures) == (56, (), True, ())
    assert seen.versions == Versions(None, "6.8.0-45-generic", "1.8.0", "570.86.15", "96.00.99.00.01", "28.41.1000")
    assert msgspec.json.decode(encode_inventory(seen.inventory), type=Inventory) == seen.inventory


@pytest.mark.parametrize("tool", ["amd-smi", "rocm-smi"])
def test_an_amd_nodes_tool_is_joined_to_addresses(bench, tool):
    seen = bench.see(vendor="amd", amd_tool=tool, gpu_order=GPUS[::-1])
    assert [listing.tool for listing in seen.inventory.listings] == [tool, "kfd"]
    assert (seen.inventory.listings[0].gpus[0].pci, seen.failures) == (address("gpu7"), ())


def test_amd_smi_is_preferred(bench):
    node = bench.write(vendor="amd")
    node.tools.answer("rocm-smi", "*", "")
    observe(bench.host)
    assert node.tools.calls() == ["amd-smi topology"]


def test_an_intel_node(bench):
    root, tools = bench.host.root, StandIns(bench.folder / "bin")
    for bus in ("29", "3a"):
        function(root, root / f"sys/devices/pci0000:{bus}/0000:{bus}:00.0", 0x038000, "8086:0bda")
    devices = [
        {"device_id": n, "pci_bdf_address": f"0000:{b}:00.0", "device_name": "Max"} for n, b in enumerate(("3a", "29"))
    ]
    tools.answer("xpu-smi", "discovery -j", json.dumps({"device_list": devices}))
    tools.answer(
        "xpu-smi", "topology -m", "  GPU 0/0  GPU 1/0  CPU Affinity\nGPU 0/0  S  XL24  0-7\nGPU 1/0  XL24  S  0-7\n"
    )
    (listing,) = observe(bench.host).inventory.listings
    assert listing.gpus == (
        ListedGpu("GPU0", "0000:3a:00.0", model="Max"),
        ListedGpu("GPU1", "0000:29:00.0", model="Max"),
    )
    assert listing.cells[0] == Cell("GPU0", "GPU1", "XL24")


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_like_nodes_idle_or_busy_give_the_same_bytes(bench, vendor):
    idle = bench.see(vendor=vendor, load="idle")
    other = {"hostname": "other-7", "parts": 1, "boots": 3, "virtual_functions": 2, "driver": "580.1", "bios": "2"}
    busy = bench.see(vendor=vendor, load="busy", pcie_errors={"gpu1": (9, 0, 0)}, **other)
    assert encode_inventory(idle.inventory) == encode_inventory(busy.inventory)


def test_speed_is_reported_only_under_load(bench):
    assert bench.see(speeds={"gpu1": 8}).loaded_links == ()
    assert bench.see(speeds={"gpu1": 8}, gpu_processes={7: "gpu1"}).loaded_links == (LoadedLink(address("gpu1"), 8),)


@pytest.mark.parametrize(
    ("knobs", "failure"),
    [
        ({"tool": "fails"}, Failure("nvidia-smi", "exit-status", 255)),
        ({"tool": "garbage"}, Failure("nvidia-smi", "unreadable")),
        ({"tool": "no-driver"}, Failure("nvidia-smi", "no-driver", 9)),
        ({"unlisted": set(GPUS)}, Failure("nvidia-smi", "exit-status", 6)),
        ({"fallen_off": {"gpu4"}}, Failure("nvidia-smi", "gpu-lost", 255, address("gpu4"))),
        ({"vendor": "amd", "tool": "fails"}, Failure("amd-smi", "exit-status", 255)),
        ({"vendor": "amd", "tool": "garbage"}, Failure("amd-smi", "unreadable")),
        ({"vendor": "amd", "amd_tool": "rocm-smi", "tool": "no-driver"}, Failure("rocm-smi", "no-driver", 0)),
    ],
)
def test_a_broken_tool_is_one_failure_and_spares_the_rest(bench, knobs, failure):
    seen = bench.see(**knobs)
    assert seen.failures == (failure,)
    assert failure.source not in [listing.tool for listing in seen.inventory.listings]
    assert len(seen.inventory.adapters) == 4


def test_a_tools_text_goes_to_the_log_alone(bench, caplog):
    text = msgspec.json.encode(bench.see(tool="fails")).decode()
    assert [secret for secret in Machine().identifiers() if secret in text] == []
    assert Machine().hostname in caplog.text


def test_exit_status_15_is_a_lost_gpu(bench):
    bench.write().tools.answer("nvidia-smi", "*", "", 15)
    assert observe(bench.host).failures == (Failure("nvidia-smi", "gpu-lost", 15),)


ROW = "{0}, 00000000:{1}, NVIDIA H100, 81559, 570.1, 96.0, {2}, {2}, 5, Disabled, Completed, Success\n"
NEEDS_RESET = ROW.format(0, address("gpu0")[5:], "P0") + ROW.format(1, address("gpu1")[5:], "[GPU requires reset]")


@pytest.mark.parametrize(
    ("said", "status", "device"),
    [
        (NEEDS_RESET, 0, address("gpu1")),
        ("Unable to determine the device handle for GPU1: Unknown Error\n", 255, None),
        ("Unable to determine the device handle for GPU-0a1b2c3d-1111: Unknown Error\n", 255, None),
        ("Unable to determine the device handle for GPU0: Unknown Error\nNo devices were found\n", 6, None),
    ],
)
def test_a_gpu_that_cannot_be_used_is_lost_also_inside_a_container(bench, said, status, device):
    node = bench.write()
    node.put({"proc/self/cgroup": "0::/"})
    node.tools.answer("nvidia-smi", "--query-gpu*", said, status)
    assert observe(bench.host).failures == (Failure("nvidia-smi", "gpu-lost", status, device),)


def test_an_excluded_gpu_that_needs_a_reset_spares_the_others(bench):
    bench.write(missing=set(GPUS[2:])).tools.answer("nvidia-smi", "--query-gpu*", NEEDS_RESET)
    seen = observe(replace(bench.host, exclude=(address("gpu1"),)))
    assert (seen.failures, [gpu.name for gpu in seen.inventory.listings[0].gpus]) == ((), ["GPU0"])


@pytest.mark.parametrize(
    ("knobs", "failures"), [({"job_gpus": set()}, ()), ({}, (Failure("amd-smi", "no-driver", 255),))]
)
def test_amd_smi_may_find_no_gpu_only_in_a_job(bench, knobs, failures):
    said = "ERROR:root:Unable to detect any GPU devices, check amdgpu version and module status\n"
    bench.write(vendor="amd", **knobs).tools.answer("amd-smi", "topology", "", 255, stderr=said)
    assert observe(bench.host).failures == failures


def test_amd_smi_may_refuse_a_user_outside_its_groups_and_kfd_still_lists_the_gpus(bench):
    said = "RuntimeError: User is missing the following required groups: render, video\n"
    bench.write(vendor="amd").tools.answer("amd-smi", "topology", "", 1, stderr=said)
    seen = observe(bench.host)
    assert seen.failures == (Failure("amd-smi", "not-permitted", 1),)
    assert [(listing.tool, len(listing.gpus)) for listing in seen.inventory.listings] == [("kfd", 8)]


def test_a_hang_costs_one_deadline(bench):
    class Impatient(Runner):
        def run(self, argv, **options):
            return super().run(argv, timeout=0.1 if "topo" in argv else None, **options)

    node = bench.write()
    node.tools.script("nvidia-smi", "topo *", HANG)
    seen = observe(replace(bench.host, runner=Impatient(30)))
    assert seen.failures == (Failure("nvidia-smi-topo", "timeout"),)
    assert "nvidia-smi nvlink -s" not in node.tools.calls()


def test_the_matrix_may_fail_alone(bench):
    bench.write().tools.answer("nvidia-smi", "topo -m", "Failed to run topology matrix\n", 255)
    seen = observe(bench.host)
    (listing,) = seen.inventory.listings
    assert seen.failures == (Failure("nvidia-smi-topo", "exit-status", 255),)
    assert (listing.sees_direct_links, listing.cells, listing.gpus[0].links) == (False, (), 18)


def test_a_matrix_of_other_gpus_is_not_joined(bench):
    bench.write().tools.answer("nvidia-smi", "topo -m", "\tGPU0\tGPU1\nGPU0\t X \tNV18\nGPU1\tNV18\t X \n")
    seen = observe(bench.host)
    assert (seen.failures, seen.inventory.listings[0].cells) == ((Failure("nvidia-smi-topo", "unreadable"),), ())


def test_an_old_driver_is_asked_again_without_the_fields_it_lacks(bench):
    seen = bench.see(driver="470.82.01", partitioned={"gpu0"})
    gpu = seen.inventory.listings[0].gpus[0]
    assert (seen.failures, gpu.fabric, gpu.partitioned, gpu.links) == ((), None, True, None)
    assert seen.inventory.listings[0].cells[0].p2p is None


@pytest.mark.parametrize("knobs", [{"tool": "absent"}, {"passthrough": set(GPUS)}, {"job_gpus": set()}])
def test_nothing_to_ask_is_no_failure(bench, knobs):
    seen = bench.see(**knobs)
    assert (seen.failures, seen.inventory.listings) == ((), ())


def test_another_vendors_tool_is_not_run(bench):
    node = bench.write(vendor="amd")
    node.tools.answer("nvidia-smi", "*", "", 9)
    assert (observe(bench.host).failures, node.tools.calls()) == ((), ["amd-smi topology"])


@pytest.mark.parametrize(
    ("knobs", "complete"),
    [({"job_gpus": {"gpu2", "gpu3"}}, False), ({"job_gpus": set(GPUS)}, True), ({"unlisted": {"gpu2"}}, True)],
)
def test_only_a_job_excuses_unlisted_gpus(bench, knobs, complete):
    assert bench.see(**knobs).inventory.listings[0].complete is complete


def test_kfd_shows_an_unlisted_gpu_even_from_a_container(bench):
    bench.write(vendor="amd", unlisted={"gpu2"}).put({"proc/self/cgroup": "0::/"})
    assert [listing.complete for listing in observe(bench.host).inventory.listings] == [False, True]


def test_a_pending_fabric_is_unknown_just_after_boot(bench):
    down = {"fabric_state": "pending", "links": dict.fromkeys(GPUS, 0)}
    early, late = (bench.see(uptime=seconds, **down).inventory.listings[0] for seconds in (60, 700))
    assert (early.gpus[0].fabric, early.gpus[0].links, early.sees_direct_links) == (None, None, False)
    assert (late.gpus[0].fabric, late.gpus[0].links, late.sees_direct_links) == ("pending", 0, True)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_excluded_devices_are_never_opened(bench, monkeypatch, vendor):
    bench.write(vendor=vendor)
    opened, real_open = [], open
    monkeypatch.setattr(builtins, "open", lambda path, *a, **k: opened.append(str(path)) or real_open(path, *a, **k))
    inventory = observe(replace(bench.host, exclude=("55:00.0", "mlx5_[3]"))).inventory
    touched = [path for path in opened if any(word in path for word in ("55:00.0", "mlx5_3", address("nic3")))]
    assert [path for path in touched if not path.endswith("/parent")] == []
    assert inventory.pci.excluded == (address("gpu2"), address("nic3"))
    assert inventory.adapters[3] == Adapter("mlx5_3", address("nic3"))
    assert {len(listing.gpus) for listing in inventory.listings} == {7}


def test_a_fault_in_one_source_spares_the_others(bench, monkeypatch):
    monkeypatch.setitem(sources.SOURCES, "processors", lambda host, known: 1 / 0)
    seen = bench.see()
    assert (seen.failures, len(seen.inventory.listings)) == ((Failure("processors", "unreadable"),), 1)


def test_a_wrong_root_is_a_failure(bench):
    assert observe(bench.host).failures == (Failure("pci", "unreadable"),)


def test_counters_rise_until_they_are_remembered(bench):
    first = bench.see(pcie_errors={"switch1": (5, 0, 0)}, link_downs={"nic0": 2})
    assert (first.rises, bench.host.state_dir.exists()) == ((), False)
    remember_counters(bench.host, first)
    second = bench.see(pcie_errors={"switch1": (12, 0, 1)}, link_downs={"nic0": 3})
    assert (
        second.rises
        == observe(bench.host).rises
        == (
            Rise(address("switch1"), "pcie-correctable", 7),
            Rise(address("switch1"), "pcie-fatal", 1),
            Rise(address("nic0"), "link-down", 1),
        )
    )
    remember_counters(bench.host, second)
    assert observe(bench.host).rises == ()


@pytest.mark.parametrize("knobs", [{"link_downs": {"nic0": 0}}, {"link_downs": {"nic0": 9}, "boots": 1}])
def test_a_reset_or_a_reboot_is_no_rise(bench, knobs):
    remember_counters(bench.host, bench.see(link_downs={"nic0": 2}))
    assert bench.see(**knobs).rises == ()


def test_a_damaged_counter_file_starts_afresh(bench):
    bench.host.state_dir.mkdir()
    (bench.host.state_dir / "counters.json").write_text("{")
    seen = bench.see(link_downs={"nic0": 2})
    assert (seen.rises, seen.failures) == ((), ())


def redirecting(seen):
    return {port.address for port in seen.inventory.acs if port.redirects}


SWITCH_3 = {"0000:b0:01.1", "0000:b1:00.0", "0000:b2:00.0", "0000:b2:01.0", "0000:b2:02.0"}


def test_acs_is_read_directly_with_privilege(bench):
    assert redirecting(bench.see(acs={"switch3"})) == SWITCH_3


def test_acs_comes_from_a_fresh_file_of_this_boot(bench):
    assert bench.see().inventory.acs is None
    acs.publish(bench.write(acs={"switch3"}).root, bench.host.acs_dir)
    assert (bench.host.acs_dir / acs.FILE).stat().st_mode & 0o777 == 0o644
    assert redirecting(bench.see()) == SWITCH_3
    assert bench.see(boots=1).inventory.acs is None
    assert bench.see(uptime=86401 + acs.MAX_AGE_SECONDS).inventory.acs is None


def test_the_acs_reader_says_when_it_lacks_privilege(bench):
    with pytest.raises(TopowatchError, match="CAP_SYS_ADMIN"):
        acs.publish(bench.write().root, bench.host.acs_dir)
