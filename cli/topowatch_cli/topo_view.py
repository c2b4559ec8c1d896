"""A node's topology for people. Colour only repeats what the words say."""

from collections.abc import Sequence

from msgspec import Struct, field

from topowatch.inventory import PcieLink
from topowatch.text import counted
from topowatch.topology import CLASSES, Gpu, Nic, Path, PathClass, Topology
from topowatch_cli.output import STYLES, Styled, print_line, print_table, styled

MAX_GPUS_WITH_FULL_NAMES = 6
LEGEND: dict[PathClass, tuple[str, str]] = {
    "direct-link": ("link", "NVLink, xGMI or Xe Link; after the colon, the number of links"),
    "link-hop": ("hop", "xGMI routed through other GPUs"),
    "pcie-switch": ("switch", "through PCIe switches only"),
    "pcie-host": ("host", "through the host bridge, inside one NUMA node"),
    "cross-numa": ("numa", "between NUMA nodes of one socket"),
    "cross-socket": ("socket", "between sockets"),
    "unknown": ("unknown", "no source covers the pair, or the code after the colon does not tell"),
}


class Group(Struct, frozen=True):
    gpus: tuple[str, ...]
    path_class: PathClass | None = field(name="class")
    worst: Path | None
    required: PathClass | None
    met: bool | None


class Totals(Struct, frozen=True):
    """A sum is None unless it is known for every GPU."""

    gpus: int
    memory_mib: int | None
    compute_units: int | None


def totals(topology: Topology) -> Totals:
    gpus = topology.gpus
    return Totals(len(gpus), _sum([gpu.memory_mib for gpu in gpus]), _sum([gpu.compute_units for gpu in gpus]))


def group_line(group: Group) -> list[str | Styled]:
    parts: list[str | Styled] = [f"Group {','.join(group.gpus)}: "]
    if worst := group.worst:
        notes = [f"{worst.a}-{worst.b}", worst.code, "assumed" if worst.assumed else None]
        notes.append(None if worst.direct_links_observed else "direct links unobserved")
        parts += [styled(worst.path_class), f" (worst pair {', '.join(filter(None, notes))})"]
    else:
        parts.append("one GPU, so no path")
    if group.required:
        parts += ["; ", ("meets", STYLES["ok"]) if group.met else ("does not meet", STYLES["critical"])]
        parts.append(f" {group.required}")
    return parts


def print_topology(topology: Topology, origin: str, group: Group | None = None) -> None:
    print_line(("Input: ", "bold"), origin)
    print_line(_summary(topology))
    _print_filled([_gpu_facts(gpu) for gpu in topology.gpus])
    _print_filled([_nic_facts(nic) for nic in topology.nics])
    if topology.paths:
        _print_matrix(topology)
    print()
    if topology.islands:
        print_line(("Islands: ", "bold"), "  ".join(f"[{' '.join(island)}]" for island in topology.islands))
    if group:
        print_line(*group_line(group))
    if topology.unobserved:
        print_line(("Not observed: ", "bold"), ", ".join(topology.unobserved))
    _print_findings(topology)


def _sum(values: Sequence[int | None]) -> int | None:
    return sum(filter(None, values)) if values and None not in values else None


def _summary(topology: Topology) -> str:
    total = totals(topology)
    sums = [_gib(total.memory_mib), total.compute_units and counted(total.compute_units, "compute unit")]
    known = ", ".join(part for part in sums if part)
    parts = [
        counted(total.gpus, "GPU") + (f" ({known})" if known else ""),
        counted(len(topology.nics), "NIC"),
        counted(topology.sockets, "socket") if topology.sockets else "sockets unknown",
    ]
    return ", ".join(parts)


def _gib(mib: int | None) -> str | None:
    return f"{mib / 1024:,.0f} GiB" if mib else None


def _link(link: PcieLink | None) -> str | None:
    if link is None:
        return None
    trained, most = _width_and_speed(link.width, link.speed), _width_and_speed(link.max_width, link.max_speed)
    if not most or most.startswith(trained or "?"):
        return trained
    return f"{trained} (max {most})" if trained else f"max {most}"


def _width_and_speed(width: int | None, speed: float | None) -> str:
    return " ".join(part for part in (width and f"x{width}", speed and f"{speed:g} GT/s") if part)


def _place(device: Gpu | Nic) -> dict[str, object]:
    return {"PCI": device.pci, "NUMA": device.numa, "SOCKET": device.socket, "PCIE": _link(device.link)}


def _gpu_facts(gpu: Gpu) -> dict[str, object]:
    facts = {"MODEL": gpu.model, "MEMORY": _gib(gpu.memory_mib), "UNITS": gpu.compute_units}
    return {"GPU": gpu.name, **_place(gpu), **facts}


def _nic_facts(nic: Nic) -> dict[str, object]:
    ports = [f"{port.gbps:g} Gb/s" if port.gbps else port.state or "unknown" for port in nic.ports]
    gpudirect = {True: "yes", False: "no", None: None}[nic.gpudirect]
    return {"NIC": nic.name, **_place(nic), "PORTS": ", ".join(ports) or None, "GPUDIRECT": gpudirect}


def _print_filled(rows: list[dict[str, object]]) -> None:
    """A table without the columns that no source filled."""
    columns = [title for title in (rows[0] if rows else ()) if any(row[title] is not None for row in rows)]
    if columns:
        print()
        print_table(columns, [["-" if row[title] is None else str(row[title]) for title in columns] for row in rows])


def _print_matrix(topology: Topology) -> None:
    gpus = [gpu.name for gpu in topology.gpus]
    short = len(gpus) > MAX_GPUS_WITH_FULL_NAMES
    rows: list[list[str | Styled]] = [
        [name, *("-" if name == gpu else _cell(topology.path(gpu, name), short) for gpu in gpus)]
        for name in (*gpus, *(nic.name for nic in topology.nics))
    ]
    print()
    print_table(["", *gpus], rows)
    print()
    present = {path.path_class for path in topology.paths}
    for path_class in filter(present.__contains__, CLASSES):
        word, meaning = LEGEND[path_class]
        label, text = (word, f"{path_class}: {meaning}") if short and word != path_class else (path_class, meaning)
        print_line("  ", (label.ljust(14), STYLES[path_class]), text)
    if any(path.assumed for path in topology.paths):
        print_line("  ", "~".ljust(14), "assumed: the input lacks what would confirm it")
    if any(path.reverse_code for path in topology.paths):
        print_line("  ", "!".ljust(14), "the two directions disagree; the worse is shown")


def _cell(path: Path, short: bool) -> Styled:
    word = LEGEND[path.path_class][0] if short else path.path_class
    detail = {"direct-link": path.links, "unknown": path.code}.get(path.path_class)
    marks = "~" * path.assumed + "!" * bool(path.reverse_code)
    return (f"{word}:{detail}" if detail else word) + marks, STYLES[path.path_class]


def _print_findings(topology: Topology) -> None:
    if not topology.findings:
        print_line(("Findings: ", "bold"), "none in what was observed")
    for finding in topology.findings:
        print()
        print_line(styled(finding.severity), f" {finding.kind}: {finding.summary}")
        print_line(f"  expected: {finding.expected}")
        print_line(f"  observed: {finding.observed}")
        print_line(f"  next step: {finding.next_step}")
