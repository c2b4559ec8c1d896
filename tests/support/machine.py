"""A simulated GPU node: one description, written out as a sys/proc/etc tree and a folder of stand-in tools.

    node = Machine(widths={"gpu3": 8}).write(tmp_path)      # again on the same folder: the node has changed
    monkeypatch.setenv("PATH", str(node.bin))               # node.root is the agent's host_root

It has two sockets and four PCIe switches, each with two GPUs and a NIC. Knobs name devices by where they sit
(`gpu0`-`gpu7`, `nic0`-`nic3`, `switch0`-`switch3`, `nvswitch0`-`nvswitch1`), whatever the tools call them.
"""

import hashlib
import shutil
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from support import machine_amd, machine_nvidia, machine_tree
from support.standins import StandIns

GPUS = tuple(f"gpu{n}" for n in range(8))
NICS = tuple(f"nic{n}" for n in range(4))


@dataclass(frozen=True)
class Machine:
    hostname: str = "larkspur-042"
    vendor: str = "nvidia"  # or "amd"
    fabric: str = "switch"  # all GPUs joined; "bridges": the two of each PCIe switch; "none"
    virtual: bool = False
    cpus: int = 16

    # Faults
    missing: frozenset | set = frozenset()  # gone from the bus; a switch takes its devices along
    fallen_off: frozenset | set = frozenset()  # NVIDIA GPUs still in sysfs that the tool says are lost
    unlisted: frozenset | set = frozenset()  # GPUs in sysfs that the driver does not offer
    driverless: frozenset | set = frozenset()  # NICs
    widths: dict = field(default_factory=dict)  # trained lanes, where not 16
    speeds: dict = field(default_factory=dict)  # trained GT/s, where not 32
    rates: dict = field(default_factory=dict)  # a port's Gb/s, where not 400; 0 is down
    links: dict = field(default_factory=dict)  # NVLinks (of 18, bridged 12) or xGMI links (of 7, bridged 1) that are up
    no_p2p: frozenset | set = frozenset()  # NVIDIA GPUs
    fabric_state: str = "ready"  # or "pending", "failed"
    numa_per_socket: int = 2  # or 1
    acs: frozenset | set | None = None  # switches whose ports redirect; None: configuration space is not readable
    iommu: str = "passthrough"  # or "off", "translated"
    peer_memory: str = "module"  # or "dma-buf", "none" (NVIDIA only)
    pcie_errors: dict = field(default_factory=dict)  # (correctable, non-fatal, fatal) totals
    link_downs: dict = field(default_factory=dict)
    unreadable: frozenset | set = frozenset()
    tool: str = "works"  # or "absent", "hangs", "fails", "no-driver", "garbage"

    # Harmless changes
    boots: int = 0
    uptime: float = 86400.0
    load: str = "awake"  # "idle": GPU links at 2.5 GT/s; "busy": GPUs working
    nic_names: tuple = ("mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3")
    gpu_order: tuple = GPUS  # as the vendor's tool numbers them
    bus_shift: int = 0  # up to 16
    parts: int = 0  # another value gives other serial numbers, UUIDs and GUIDs
    virtual_functions: int = 0  # on each NIC, up to 7
    partitioned: frozenset | set = frozenset()  # MIG or compute partitions
    passthrough: frozenset | set = frozenset()  # bound to vfio-pci
    job_gpus: frozenset | set | None = None  # the caller runs in a job that sees only these
    driver: str = "570.86.15"  # NVIDIA before 560 spells NODE as SYS, and before 525 knows no fabric fields
    amd_tool: str = "amd-smi"  # or "rocm-smi"
    bios: str = "1.8.0"
    kernel: str = "6.8.0-45-generic"
    nic_firmware: str = "28.41.1000"
    gpu_processes: dict = field(default_factory=dict)  # pid to GPU, for `nvidia-smi --query-compute-apps`

    def write(self, folder):
        node = Node(self, Path(folder) / "root", Path(folder) / "bin")
        for old in (node.root, node.bin):
            shutil.rmtree(old, ignore_errors=True)
        machine_tree.write(self, node.root)
        {"nvidia": machine_nvidia, "amd": machine_amd}[self.vendor].write(self, node.root, node.tools)
        return node

    def switch(self, device):
        return int(device[-1]) // 2 if device in GPUS else int(device[-1])

    def bus(self, switch):
        """The bus of the root complex above a switch."""
        return 0x20 + 0x30 * switch + self.bus_shift

    def address(self, device):
        """The PCI address of a GPU, a NIC or a switch's upstream port."""
        offset = 5 + 3 * (int(device[-1]) % 2) if device in GPUS else 9 if device in NICS else 1
        return f"0000:{self.bus(self.switch(device)) + offset:02x}:00.0"

    def numa(self, device):
        return self.switch(device) * self.numa_per_socket // 2

    def numa_cpus(self, numa):
        size = self.cpus // (2 * self.numa_per_socket)
        return range(numa * size, (numa + 1) * size)

    def present(self, device):
        return not {device, f"switch{self.switch(device)}"} & set(self.missing)

    def driven_gpus(self):
        """Those that the vendor's driver has, in its order."""
        return [gpu for gpu in self.gpu_order if self.present(gpu) and gpu not in {*self.passthrough, *self.unlisted}]

    def listed_gpus(self):
        return [gpu for gpu in self.driven_gpus() if self.job_gpus is None or gpu in self.job_gpus]

    def joined(self, a, b):
        """Whether the two GPUs are built to have a direct link."""
        return self.fabric == "switch" or (self.fabric == "bridges" and self.switch(a) == self.switch(b))

    def speed(self, device):
        return 2.5 if device in GPUS and self.load == "idle" else self.speeds.get(device, 32.0)

    def token(self, name, digits):
        return hashlib.sha256(f"{self.hostname} {name}".encode()).hexdigest()[:digits]

    def serial(self, device):
        return f"132{int(self.token(f'serial {device} {self.parts}', 8), 16):010d}"

    def uuid(self, gpu):
        return f"GPU-{uuid.UUID(self.token(f'uuid {gpu} {self.parts}', 32))}"

    def guid(self, nic):
        digits = self.token(f"guid {nic} {self.parts}", 16)
        return ":".join(digits[start : start + 4] for start in range(0, 16, 4))

    def mac(self, nic):
        return bytes.fromhex(self.token(f"mac {nic} {self.parts}", 12)).hex(":")

    @property
    def ip(self):
        return f"203.0.113.{100 + int(self.token('ip', 2), 16) % 100}"

    @property
    def user(self):
        return "tvasquez"

    def identifiers(self):
        """What is planted in the files and the tools' output, and must never leave the node."""
        return [
            self.hostname,
            self.ip,
            self.user,
            self.token("machine-id", 32),
            self.serial("chassis"),
            *(self.serial(device) for device in GPUS + NICS),
            *(self.uuid(gpu)[4:] for gpu in GPUS),
            *(text for nic in NICS for text in (self.guid(nic), self.guid(nic).replace(":", ""), self.mac(nic))),
        ]


@dataclass(frozen=True)
class Node:
    machine: Machine
    root: Path
    bin: Path

    @property
    def tools(self):
        """Adds stand-ins and answers, and tells which were called."""
        return StandIns(self.bin)

    def put(self, files):
        """Write more files, by their paths below the root."""
        machine_tree.put(self.root, files)

    def function(self, device):
        return self.root / "sys/bus/pci/devices" / self.machine.address(device)
