"""What a rule looks at, and how it states a fault."""

from collections.abc import Sequence
from typing import NamedTuple

from topowatch.inventory import Inventory
from topowatch.pcitree import Tree
from topowatch.problem import Problem, Severity, signature_of
from topowatch.topology import Device, Topology


class Scene(NamedTuple):
    inventory: Inventory
    tree: Tree
    topology: Topology

    def device(self, name_or_address: str) -> Device:
        """A function that is no GPU, adapter or switch goes by its address."""
        known = self.topology.device(name_or_address)
        return known or Device(name=name_or_address, slot=self.tree.slot(name_or_address), pci=name_or_address)


def fault(
    cause: str, severity: Severity, devices: Sequence[Device], what: str, *, expected: str, observed: str, step: str
) -> Problem:
    names, slots = tuple(device.name for device in devices), tuple(device.slot for device in devices)
    return Problem(
        kind="topology-fault",
        cause=" ".join((cause, *sorted(slots))),
        severity=severity,
        devices=names,
        summary=f"{', '.join(names)}: {what}" if names else what,
        expected=expected,
        observed=observed,
        next_step=step,
        signature=signature_of(cause, sorted(slots), observed),
        slots=slots,
    )
