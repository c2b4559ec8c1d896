import shutil

import msgspec
import pytest

from support.machine_tree import link, put
from support.placement import address, amd_driver, inventory, process, slurm_cgroup
from support.standins import StandIns
from topowatch.inventory import Inventory, PciFunction, PciTree
from topowatch.wire import GpuUser, Job
from topowatch_agent.host import Host
from topowatch_agent.jobs import Holder, Processes, gpu_holders, observe_jobs
from topowatch_agent.runner import Runner

NODE = inventory()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    process(tmp_path / "root", 1, name="systemd", parent=0)
    return tmp_path / "root"


def observed(root, held=None, node=NODE):
    """`held` pairs each process with a GPU; None is a node without nvidia-smi."""
    if held is not None:
        lines = held if isinstance(held, str) else "".join(f"{p}, 0000{address(g).upper()}\n" for p, g in held)
        StandIns(root.parent / "bin").answer("nvidia-smi", "*", lines)
    return observe_jobs(Host(root, Runner(30)), node)


def user(cpus, *gpus):
    return GpuUser(tuple(map(address, gpus)), cpus)


def test_processes_are_gathered_by_job_with_all_their_threads_cpus(root):
    process(root, 100, "0", "1-3", cgroup=slurm_cgroup(41))
    process(root, 200, "8-11", cgroup=slurm_cgroup(41))
    process(root, 300, "4", cgroup="0::/kubepods/pod0a1b2c3d-0000-0000-0000-000000000000/x")
    jobs = observed(root, [(100, 0), (200, 5), (200, 4), (300, 2)])
    assert jobs == (
        Job("0a1b2c3d", "kubernetes", (user("4", 2),)),
        Job("41", "slurm", (user("0-3", 0), user("8-11", 4, 5))),
    )
    assert msgspec.json.decode(msgspec.json.encode(jobs), type=tuple[Job, ...]) == jobs


def test_without_cgroups_the_step_daemon_names_the_job(root):
    process(root, 90, name="slurmstepd", title="slurmstepd: [52.0]\0")
    process(root, 95, name="bash", parent=90)
    process(root, 100, "2", parent=95)
    assert observed(root, [(100, 0)]) == (Job("52", "slurm", (user("2", 0),)),)


@pytest.mark.parametrize(("parent", "jobs"), [("torchrun", 1), ("bash", 2)])
def test_outside_a_scheduler_only_a_launchers_children_are_one_job(root, parent, jobs):
    process(root, 90, name=parent)
    process(root, 100, "0", parent=90)
    process(root, 200, "8", parent=90)
    assert [job.id for job in observed(root, [(100, 0), (200, 7)])] == [None] * jobs


def test_monitoring_daemons_are_no_job(root):
    process(root, 100, "0-15", name="nv-hostengine")
    assert observed(root, [(100, 0), (100, 1)]) == ()


def test_hidden_processes_have_no_cpus_and_are_not_taken_for_one_job(root):
    process(root, 300, "0-15", name="nvidia-cuda-mps")
    jobs = observed(root, [(100, 0), ("[N/A]", 4), (300, 7)])
    assert jobs == tuple(Job(None, None, (user(None, gpu),)) for gpu in (0, 4, 7))


def test_a_mig_gpu_is_seen_to_be_idle_only_by_who_is_told_its_memory(root):
    assert observed(root, [], inventory(gpu2={"partitioned": True, "memory_mib": 81559})) == ()
    assert observed(root, [], inventory(gpu2={"partitioned": True})) == (Job(None, None, (user(None, 2),)),)


def test_a_tool_that_is_shown_only_some_gpus_does_not_tell_that_the_node_is_idle(root):
    listing = msgspec.structs.replace(NODE.listings[0], complete=False)
    assert observed(root, [], Inventory(listings=(listing,))) is None


def one_gpu(pci_id):
    return Inventory(pci=PciTree((PciFunction(address(0), "gpu", 0, id=pci_id),)))


@pytest.mark.parametrize(("driver", "jobs"), [("nouveau", ()), ("nvidia", None)])
def test_a_card_that_only_drives_a_screen_needs_no_vendors_tool(root, driver, jobs):
    link(root / "sys/bus/pci/devices" / address(0) / "driver", root / "sys/bus/pci/drivers" / driver)
    assert observed(root, node=one_gpu("10de:128b")) == jobs


def test_an_intel_gpu_is_held_by_its_drivers_clients_whose_placement_stays_unknown(root):
    host, node = Host(root, Runner(30)), one_gpu("8086:0bd6")
    assert gpu_holders(host, node) is None
    clients = root / "sys/bus/pci/devices" / address(0) / "drm/card1/clients"
    process(root, 50, name="xpumd")
    put(clients, {"0/pid": 50, "1/pid": "<77>"})
    assert (gpu_holders(host, node), observe_jobs(host, node)) == ([], ())
    put(clients, {"2/pid": 100})
    assert (gpu_holders(host, node), observe_jobs(host, node)) == ([Holder(100, frozenset([address(0)]))], None)


@pytest.mark.parametrize("answer", [None, "Unknown Error\n"])
def test_a_missing_or_confused_tool_is_not_an_idle_node(root, answer):
    assert observed(root, answer) is None


def test_another_pid_namespace_is_not_an_idle_node(root):
    (root / "proc/self/ns").mkdir(parents=True)
    (root / "proc/self/ns/pid").symlink_to("pid:[4026532999]")
    assert observed(root, []) is None


def test_a_node_is_known_to_have_no_gpu_only_from_its_bus(root):
    assert [observed(root, node=node) for node in (Inventory(pci=PciTree()), Inventory())] == [(), None]


def test_an_amd_gpu_is_held_by_memory_or_a_queue(root):
    node = inventory(vendor="amd")
    assert observed(root, node=node) is None
    amd_driver(root, order=[3, 0, 1])
    for pid in (100, 200):
        process(root, pid, "0-3", cgroup=slurm_cgroup(pid))
    uses = {"100/vram_5001": 4096, "100/vram_5002": 0, "100/queues/0/gpuid": 5003, "200/vram_5001": 0}
    put(root / "sys/class/kfd/kfd/proc", uses)
    assert observed(root, node=node) == (Job("100", "slurm", (user("0-3", 1, 3),)),)


def test_the_scan_sees_slurm_jobs_come_and_go(root):
    process(root, 50, name="slurmstepd", title="/usr/sbin/slurmstepd\0infinity")
    processes = Processes(root)
    assert processes.slurm_jobs() == set()
    process(root, 100, cgroup=slurm_cgroup(8))
    assert processes.slurm_jobs() == {"8"}
    shutil.rmtree(root / "proc/100")
    assert processes.slurm_jobs() == set()


def test_with_processes_hidden_the_scan_reads_cgroups_or_admits_ignorance(root):
    shutil.rmtree(root / "proc/1")
    assert Processes(root).slurm_jobs() is None
    for name in ("system", "job_9"):
        (root / "sys/fs/cgroup/system.slice/slurmstepd.scope" / name).mkdir(parents=True)
    assert Processes(root).slurm_jobs() == {"9"}
