"""Where in the picture each finding belongs."""

from collections.abc import Iterable
from typing import NamedTuple

from topowatch.compare.sheet import ABSENT, DEVICE, Sheet, ends
from topowatch.problem import Change, Problem, Severity
from topowatch.topology import Device, Topology

_ON_UPLINK = ("pcie", "narrow", "slow")


class Mark(NamedTuple):
    severity: Severity
    note: str


class Lost(NamedTuple):
    device: Device
    role: str


class Marks:
    """Each table goes by device name, and holds the mark of the most severe finding."""

    def __init__(self, topology: Topology, findings: Iterable[Problem], former: Sheet | None) -> None:
        self._topology, self._former = topology, former
        self._names = {gpu.slot: gpu.name for gpu in topology.gpus}
        self.lost: dict[str, Lost] = {}
        """By slot, since its name and address may have passed to a neighbour."""
        self.devices: dict[str, Mark] = {}
        self.uplinks: dict[str, Mark] = {}
        self.spokes: dict[str, Mark] = {}
        """The GPUs whose direct links are at fault."""
        self.pairs: dict[frozenset[str], Mark] = {}
        for finding in sorted(findings, key=lambda finding: (finding.severity, finding.kind)):
            self._take(finding)
        for path in topology.paths:
            if path.reverse_code and (mark := self.spokes.get(path.a) or self.spokes.get(path.b)):
                self.pairs.setdefault(frozenset((path.a, path.b)), mark)

    def _take(self, finding: Problem) -> None:
        topic = finding.cause.partition(" ")[0]
        if topic == "lost":
            gone = (change for change in finding.changes if change.property == DEVICE and change.after == ABSENT)
            self.lost |= {change.subject: self._lost(change) for change in gone}
            return
        note = "not observed" if finding.kind == "source-failed" else finding.observed
        mark = Mark(finding.severity, "no direct link" if note == "none" else note)
        for device in filter(None, map(self._topology.device, finding.devices)):
            self.devices.setdefault(device.name, mark)
            if topic.startswith(_ON_UPLINK):
                self.uplinks.setdefault(device.name, mark)
            elif topic == "links":
                self.spokes.setdefault(device.name, mark)
        for change in finding.changes if topic == "links" else ():
            names = frozenset(self._names[slot] for slot in ends(change.subject) if slot in self._names)
            if len(names) == 2 and change.property != "p2p":
                self.pairs.setdefault(names, mark)

    def _lost(self, change: Change) -> Lost:
        slot, role = change.subject, str(change.before)
        label = self._former and self._former.labels.get(slot)
        numa = self._former and self._former.get(slot, "numa")
        name, pci = (label.names[0], label.pci) if label else (slot, None)
        return Lost(Device(name=name, slot=slot, pci=pci, numa=numa if isinstance(numa, int) else None), role)
