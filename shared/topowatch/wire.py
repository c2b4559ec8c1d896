"""What an agent sends to `POST /api/v1/reports`, and the collector's answer."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from topowatch.fields import (
    MAX_GPUS,
    Count,
    CpuList,
    FreeText,
    Keyword,
    NodeId,
    Nonce,
    PciAddress,
    Quantity,
    Record,
    Sha256,
)
from topowatch.inventory import Inventory

WIRE_VERSION = 1
MAX_BODY_BYTES = 8 * 2**20
"""Holds before and after decompression."""
MAX_BATCH_REPORTS = 500
PAIRS = "-pairs"
"""Ends the source of a node-to-node probe's failure."""

Cause = Literal["timeout", "stuck", "exit-status", "not-permitted", "unreadable", "no-driver", "gpu-lost", "zero"]
"""Why a tool gave nothing. `stuck`: an earlier call will not die, so none was started. `zero`: a probe measured 0."""
SkipReason = Literal["gpu-process", "scheduler-job", "rdma-traffic", "paused", "idle-unknown", "nothing-to-probe"]


class Failure(Record, frozen=True):
    """A source or probe that gave nothing. The tool's own text stays in the node's journal."""

    source: Keyword
    cause: Cause
    exit_status: Annotated[int, Meta(ge=-255, le=255)] | None = None
    device: FreeText | None = None
    """An adapter's name or a GPU's PCI address."""


class Versions(Record, frozen=True):
    agent: FreeText | None = None
    kernel: FreeText | None = None
    bios: FreeText | None = None
    gpu_driver: FreeText | None = None
    gpu_firmware: FreeText | None = None
    nic_firmware: FreeText | None = None
    """Distinct versions, sorted and joined by commas; so is `gpu_firmware`."""


class Rise(Record, frozen=True):
    """How far an error counter rose since the agent's last cycle in this boot."""

    pci: PciAddress
    counter: Literal["link-down", "pcie-correctable", "pcie-nonfatal", "pcie-fatal"]
    by: Count


class LoadedLink(Record, frozen=True):
    """The PCIe speed of a GPU that is working, when a low one cannot be an idle downshift."""

    pci: PciAddress
    speed: Quantity


class Sample(Record, frozen=True):
    """One measurement. Its series is the probe, the devices' slots and the parameters."""

    probe: Keyword
    value: Annotated[float, Meta(gt=0, le=1e9)]
    unit: Literal["gbps", "usec"] = "gbps"
    device: FreeText | None = None
    """An adapter's name or a GPU's PCI address. None for a probe of the whole node."""
    port: Count | None = None
    gpu: PciAddress | None = None
    """The GPU at the other end, or the one whose memory an adapter used."""
    parameters: FreeText = ""
    """All else that moves the result, such as `size=1048576 qps=2 mtu=4096`."""
    nominal: Quantity | None = None
    """What the link should carry, in Gbit/s."""
    peer: NodeId | None = None
    """The receiving node of a node-to-node probe."""
    peer_device: FreeText | None = None
    pinned: bool = True


class ProbeRound(Record, frozen=True):
    samples: Annotated[tuple[Sample, ...], Meta(max_length=4096)] = ()
    failures: Annotated[tuple[Failure, ...], Meta(max_length=1024)] = ()
    skipped: SkipReason | None = None
    """Why the round did not start, or stopped early."""
    complete: bool = False
    """Every single-node probe was tried, so a failure that is not listed is over."""


class GpuUser(Record, frozen=True):
    """Processes of one job that hold the same GPUs and may use the same CPUs."""

    gpus: Annotated[tuple[PciAddress, ...], Meta(max_length=MAX_GPUS)]
    cpus: CpuList | None = None
    """None where the processes may not be seen."""


class Job(Record, frozen=True):
    id: Annotated[str, Meta(pattern=r"\A([0-9]{1,12}|s[0-9A-Z]{13}|[0-9a-f]{8})\Z")] | None
    """A Slurm job id or SLUID, or the first eight characters of a pod's UID. None outside any scheduler."""
    scheduler: Literal["slurm", "kubernetes"] | None
    users: Annotated[tuple[GpuUser, ...], Meta(max_length=512)]


class Report(Record, frozen=True):
    version: int
    node: NodeId
    epoch: Nonce
    """Random, and new with each boot or loss of the agent's state. With `sequence` it orders a node's reports."""
    sequence: Count
    time: Quantity
    """By the node's clock, which is trusted only for the distance to `Batch.sent`."""
    interval: Annotated[float, Meta(gt=0, le=7 * 86400)]
    """Seconds until the next report is due."""
    inventory: Sha256
    boot: Nonce | None = None
    """A keyed hash of the boot id."""
    cohort: FreeText | None = None
    versions: Versions = Versions()
    failures: Annotated[tuple[Failure, ...], Meta(max_length=256)] = ()
    rises: Annotated[tuple[Rise, ...], Meta(max_length=4096)] = ()
    loaded_links: Annotated[tuple[LoadedLink, ...], Meta(max_length=MAX_GPUS)] = ()
    probes: ProbeRound | None = None
    jobs: Annotated[tuple[Job, ...], Meta(max_length=512)] | None = None
    """None where it could not be seen who holds the GPUs."""


class Batch(Record, frozen=True):
    """One node's reports, oldest first. All are committed, or none."""

    sent: Quantity
    reports: Annotated[tuple[Report, ...], Meta(min_length=1, max_length=MAX_BATCH_REPORTS)]
    inventories: Annotated[dict[Sha256, msgspec.Raw], Meta(max_length=MAX_BATCH_REPORTS)] = {}
    """The bodies that the collector asked for, byte for byte as they were hashed."""


class Receipt(Record, frozen=True):
    """With status 200 the batch is committed. With 409 it is not: send it again with the `missing` inventories."""

    missing: tuple[Sha256, ...] = ()
    suspect: bool = False
    """A series reads low but is not yet confirmed, so the agent may probe again sooner."""


def encode_inventory(inventory: Inventory) -> bytes:
    return msgspec.json.encode(inventory)


def digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
