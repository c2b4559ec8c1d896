"""nvidia-smi: the GPUs, then their matrix, NVLinks and peer-to-peer status, each of which may fail alone."""

import re

from msgspec.structs import replace

from topowatch.errors import InputError, TopowatchError
from topowatch.formats.nvidia_nvlink import parse_nvlinks
from topowatch.formats.nvidia_p2p import parse_p2p
from topowatch.formats.nvidia_query import QueriedGpu, lost_gpus, parse_query, tells_of_lost_gpu
from topowatch.formats.nvidia_topo import parse_listing
from topowatch.formats.sysfs.bus import matches
from topowatch.formats.sysfs.files import just_booted
from topowatch.inventory import GpuListing, Inventory
from topowatch.wire import Cause, Failure, LoadedLink, Versions
from topowatch_agent.host import Host
from topowatch_agent.runner import ToolError
from topowatch_agent.sources.gpus import as_inventory, may_hide_gpus, worth_asking
from topowatch_agent.sources.observation import Observation, distinct, failure_of

TOOL = "nvidia-smi"
FIELDS = ("index", "pci.bus_id", "name", "memory.total", "driver_version", "vbios_version")
NEWER_FIELDS = (
    "utilization.gpu",
    "pstate",
    "pcie.link.gen.current",
    "mig.mode.current",
    "fabric.state",
    "fabric.status",
)
BAD_ARGUMENT, UNSUPPORTED, NOT_FOUND = 2, 3, 6
CAUSES: dict[int, Cause] = {4: "not-permitted", 9: "no-driver", 12: "no-driver", 15: "gpu-lost", 18: "no-driver"}


def read(host: Host, known: Inventory) -> Observation:
    if not worth_asking(host, known, TOOL, "nvidia"):
        return Observation()
    try:
        rows = _query(host)
    except ToolError as error:
        given_none = error.exit_status == NOT_FOUND and error.cause != "gpu-lost" and may_hide_gpus(host)
        if given_none or (error.cause == "no-driver" and known.pci is None):
            return Observation()
        return Observation(failures=_failures(TOOL, error))
    listing = GpuListing(TOOL, "nvidia", tuple(row.gpu for row in rows), sees_direct_links=False)
    listing, failures = _with_links(host, listing)
    if just_booted(host.root):
        listing = _while_settling(listing, known)
    inventory = as_inventory(host, known, listing)
    kept = {gpu.pci for gpu in inventory.listings[0].gpus}
    loaded = (LoadedLink(r.gpu.pci, r.loaded_speed) for r in rows if r.gpu.pci and r.loaded_speed and r.gpu.pci in kept)
    versions = Versions(gpu_driver=distinct(r.driver for r in rows), gpu_firmware=distinct(r.vbios for r in rows))
    return Observation(inventory, failures, versions, loaded_links=tuple(loaded))


def _run(host: Host, *arguments: str) -> str:
    """Newer drivers report a lost GPU between the others' rows, and may exit 0."""
    output = host.runner.run([TOOL, *arguments], accept=None)
    lost = lost_gpus(output.text)
    excused = bool(lost) and all(matches(address, host.exclude) for address in lost)
    if tells_of_lost_gpu(output.text) and not excused:
        raise ToolError("gpu-lost", output.status, tool=TOOL, output=output)
    if output.status:
        cause = "exit-status" if excused else CAUSES.get(output.status, "exit-status")
        raise ToolError(cause, output.status, tool=TOOL, output=output)
    return output.stdout


def _failures(source: str, error: TopowatchError) -> tuple[Failure, ...]:
    failure = failure_of(source, error)
    output = error.output if isinstance(error, ToolError) and error.cause == "gpu-lost" else None
    lost = lost_gpus(output.text) if output else []
    return tuple(replace(failure, device=address) for address in lost) or (failure,)


def _query(host: Host, fields: tuple[str, ...] = FIELDS + NEWER_FIELDS) -> list[QueriedGpu]:
    """An older driver names the first field that it does not know, and is asked again without that family."""
    try:
        return parse_query(_run(host, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"), fields)
    except ToolError as error:
        refused = re.search(r'Field "([^".]+)', error.output.stdout) if error.output else None
        fewer = tuple(f for f in fields if f in FIELDS or not (refused and f.startswith(refused[1])))
        if error.exit_status != BAD_ARGUMENT or fewer == fields:
            raise
    return _query(host, fewer)


def _with_links(host: Host, listing: GpuListing) -> tuple[GpuListing, tuple[Failure, ...]]:
    failures: tuple[Failure, ...] = ()
    for source, step in (("nvidia-smi-topo", _matrix), ("nvidia-smi-nvlink", _nvlinks), ("nvidia-smi-p2p", _p2p)):
        try:
            listing = step(host, listing)
        except InputError as error:
            failures += _failures(source, error)
        except ToolError as error:
            if error.exit_status == UNSUPPORTED:
                continue
            if error.cause in ("timeout", "stuck", "gpu-lost", "no-driver"):
                return listing, failures + _failures(source, error)
            failures += _failures(source, error)
    return listing, failures


def _check_names(listing: GpuListing, names: set[str]) -> None:
    """The commands are joined by index, which shifts if a GPU goes between them."""
    if names != {gpu.name for gpu in listing.gpus}:
        raise InputError(f"it shows {len(names)} GPUs, which are not the {len(listing.gpus)} of --query-gpu")


def _matrix(host: Host, listing: GpuListing) -> GpuListing:
    matrix = parse_listing(_run(host, "topo", "-m"))
    names = {gpu.name for gpu in matrix.gpus}
    _check_names(listing, names)
    cells = tuple(cell for cell in matrix.cells if cell.b in names)
    return replace(listing, cells=cells, sees_direct_links=True)


def _nvlinks(host: Host, listing: GpuListing) -> GpuListing:
    text = _run(host, "nvlink", "-s")
    links = parse_nvlinks(text) if text.strip() else {}
    gpus = (
        replace(g, links=links[g.name].up, link_gbps=links[g.name].gbps) if g.name in links else g for g in listing.gpus
    )
    return replace(listing, gpus=tuple(gpus))


def _p2p(host: Host, listing: GpuListing) -> GpuListing:
    if not listing.cells:
        return listing
    p2p = parse_p2p(_run(host, "topo", "-p2p", "r"))
    _check_names(listing, {a for a, _ in p2p})
    under_mig = {gpu.name for gpu in listing.gpus if gpu.partitioned}
    cells = (cell if {cell.a, cell.b} & under_mig else replace(cell, p2p=p2p[cell.a, cell.b]) for cell in listing.cells)
    return replace(listing, cells=tuple(cells))


def _while_settling(listing: GpuListing, known: Inventory) -> GpuListing:
    """Behind NVSwitches, the links stay down until the fabric manager has started and trained them."""
    switched = any(function.role == "nvswitch" for function in (known.pci.functions if known.pci else ()))
    if not any(gpu.fabric == "pending" or (switched and not gpu.fabric and gpu.links == 0) for gpu in listing.gpus):
        return listing
    gpus = (
        replace(g, links=None, link_gbps=None, fabric=None if g.fabric == "pending" else g.fabric) for g in listing.gpus
    )
    return replace(listing, gpus=tuple(gpus), cells=(), sees_direct_links=False)
