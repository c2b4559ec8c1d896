"""Whether the sources and probes can see this node."""

import os
import re
import resource
from collections.abc import Iterator

from topowatch.errors import InputError
from topowatch.formats.sysfs.files import attribute
from topowatch.inventory import Inventory, Vendor
from topowatch.text import counted
from topowatch.wire import Cause, Failure
from topowatch_agent.acs import bridges_of
from topowatch_agent.config import AgentConfig
from topowatch_agent.cycle import host_of
from topowatch_agent.doctor.check import Check
from topowatch_agent.host import Host
from topowatch_agent.jobs import Processes, gpu_holders
from topowatch_agent.probes.bench import Bench
from topowatch_agent.probes.traffic import Traffic
from topowatch_agent.sources import observe
from topowatch_agent.sources.gpus import gpus_on_bus

MEMLOCK_MIB = 64
CAP_IPC_LOCK = 14
_VENDOR_TOOLS: dict[Vendor, str] = {"nvidia": "nvidia-smi", "amd": "amd-smi or rocm-smi", "intel": "xpu-smi"}
_REMEDIES: dict[Cause, str] = {
    "timeout": "Run it by hand. If slow, start nvidia-persistenced or raise tool_timeout_seconds; else see dmesg.",
    "stuck": "An earlier call will not die, which takes a reset of the device or a reboot.",
    "not-permitted": "Let the agent's user run the tool, and open its devices: for AMD, add it to render and video.",
    "no-driver": "Load the GPU driver, in the version of its tools. For NVIDIA, start nvidia-persistenced too.",
    "gpu-lost": "A GPU has fallen off the bus, or needs a reset; look in dmesg.",
}


def check_node(config: AgentConfig) -> Iterator[Check]:
    host = host_of(config, keeps_state=False)
    seen = observe(host)
    inventory, failed = seen.inventory, {failure.source for failure in seen.failures}
    yield from map(_failure, seen.failures)
    yield from (check for check in _sections(inventory) if check.name not in failed)
    yield from _gpu_tools(inventory, failed)
    if bridges_of(inventory.pci):
        yield _acs(inventory)
    bench = Bench(host, inventory, config.probes)
    yield from _probes(bench)
    if bench.rails:
        yield _memlock(host)
        yield _traffic(bench)
    yield _processes(host, inventory)


def _failure(failure: Failure) -> Check:
    detail = " ".join(str(part) for part in (failure.device, failure.cause, failure.exit_status) if part is not None)
    remedy = _REMEDIES.get(failure.cause, "What it said is on standard error, and in the agent's journal.")
    return Check(failure.source, "failed", detail, remedy)


def _sections(inventory: Inventory) -> Iterator[Check]:
    machine, processors, adapters = inventory.machine, inventory.processors, inventory.adapters
    roles = [function.role for function in inventory.pci.functions] if inventory.pci else None
    details = {
        "machine": machine and ", ".join(filter(None, (machine.model, machine.cpu_model))),
        "processors": processors
        and f"{counted(len(processors.sockets), 'socket')}, {counted(len(processors.numa_nodes), 'NUMA node')}",
        "pci": roles is not None and f"{counted(roles.count('gpu'), 'GPU')}, {counted(roles.count('nic'), 'NIC')}",
        "adapters": adapters is not None and counted(len(adapters), "RDMA adapter"),
    }
    for name, detail in details.items():
        if detail:
            yield Check(name, "ok", str(detail))
        else:
            yield Check(name, "warning", "sysfs does not tell", "host_root must hold the host's sys/ and proc/.")


def _gpu_tools(inventory: Inventory, failed: set[str]) -> Iterator[Check]:
    for listing in inventory.listings:
        detail = f"lists {counted(len(listing.gpus), 'GPU')}"
        if listing.complete:
            yield Check(listing.tool, "ok", detail)
        else:
            yield Check(listing.tool, "warning", f"{detail}, not all", "Run the agent where it is given every GPU.")
    listed = {listing.vendor for listing in inventory.listings}
    for vendor, tools in _VENDOR_TOOLS.items():
        if gpus_on_bus(inventory, vendor) and vendor not in listed and failed.isdisjoint(tools.split()):
            yield Check(tools, "warning", "not found, so links between GPUs are unknown", "Put it on the agent's PATH.")


def _acs(inventory: Inventory) -> Check:
    if inventory.acs:
        return Check("acs", "ok", f"known for {counted(len(inventory.acs), 'bridge')}")
    remedy = "Run `topowatch agent acs` as root every hour, as the timer in deploy/ does."
    return Check("acs", "warning", "unknown, so redirected peer-to-peer traffic would go unseen", remedy)


def _probes(bench: Bench) -> Iterator[Check]:
    has_port = any(rail.port.state == "active" for rail in bench.rails)
    for name in bench.config.run:
        if runs := bench.plan([name]):
            yield Check(f"probe {name}", "ok", f"{counted(len(runs), 'run')} of {runs[0].command[0]} a round")
        elif name.startswith("ib-") and not has_port:
            yield Check(f"probe {name}", "ok", "no active port to probe")
        else:
            tool = "perftest" if name.startswith("ib-") else "its tool"
            remedy = f"Put {tool} on the agent's PATH, or take the probe out of probes.run."
            yield Check(f"probe {name}", "warning", "its tool is missing, or no device suits it", remedy)
    for probe in bench.config.custom:
        if path := bench.host.runner.which(probe.command[0]):
            yield Check(f"probe {probe.name}", "ok", path)
        else:
            yield Check(f"probe {probe.name}", "warning", f"no program {probe.command[0]}", "Give its full path.")
    devices = sorted((bench.host.root / "dev/infiniband").glob("uverbs*"))
    if closed := [device for device in devices if not os.access(device, os.R_OK | os.W_OK)]:
        remedy = "Install rdma-core's udev rules; in a unit, add DeviceAllow=char-infiniband_verbs rw."
        yield Check("RDMA devices", "warning", f"{closed[0]} cannot be opened", remedy)


def _memlock(host: Host) -> Check:
    capabilities = re.search(r"CapEff:\s*([0-9a-f]+)", attribute(host.root, "proc/self/status") or "")
    if capabilities and int(capabilities[1], 16) >> CAP_IPC_LOCK & 1:
        return Check("memlock", "ok", "no limit holds for this user; the agent's unit lifts it too")
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit == resource.RLIM_INFINITY or limit >= MEMLOCK_MIB * 2**20:
        return Check("memlock", "ok", "enough for RDMA probes")
    remedy = "Where the agent runs, set LimitMEMLOCK=infinity or `ulimit -l unlimited`."
    return Check("memlock", "warning", f"{limit // 1024:,} KiB in this shell, and probes may need more", remedy)


def _traffic(bench: Bench) -> Check:
    try:
        Traffic(bench.host.root, bench.rails)
    except InputError as error:
        return Check(
            "traffic", "warning", f"{error}, so no probe runs", "If no job uses it, add it to exclude_devices."
        )
    return Check("traffic", "ok", "the counters of every active port can be read")


def _processes(host: Host, inventory: Inventory) -> Check:
    if Processes(host.root).slurm_jobs() is None:
        remedy = "Put the agent in the group of /proc's gid= option, and leave ProtectProc out of its unit."
        return Check("processes", "warning", "other users' are hidden, so no probe runs", remedy)
    holders = gpu_holders(host, inventory)
    if holders is None or any(holder.pid is None for holder in holders):
        remedy = "It takes the host's PID namespace, and nvidia-smi with every GPU, AMD's KFD or Intel's own i915."
        return Check("processes", "warning", "who holds the GPUs cannot be seen, so no probe runs", remedy)
    return Check("processes", "ok", "jobs and the holders of GPUs can be seen")
