"""The sections that the kernel's files give."""

from topowatch.formats.sysfs import adapters, dma, machine, pci, processors
from topowatch.formats.sysfs.files import attribute
from topowatch.inventory import Inventory
from topowatch.wire import Versions
from topowatch_agent.host import Host
from topowatch_agent.sources.observation import Observation, distinct


def read_machine(host: Host, known: Inventory) -> Observation:
    kernel, bios = attribute(host.root, "proc/sys/kernel/osrelease"), machine.dmi(host.root, "bios_version")
    versions = Versions(kernel=distinct([kernel]), bios=distinct([bios]))
    return Observation(Inventory(machine=machine.read_machine(host.root)), versions=versions)


def read_processors(host: Host, known: Inventory) -> Observation:
    return Observation(Inventory(processors=processors.read_processors(host.root)))


def read_pci(host: Host, known: Inventory) -> Observation:
    # A wrong host_root must not pass for a machine that has no devices.
    (host.root / "sys").stat()
    return Observation(Inventory(pci=pci.read_pci(host.root, host.exclude, host.gpu_vendors)))


def read_adapters(host: Host, known: Inventory) -> Observation:
    versions = Versions(nic_firmware=distinct(adapters.firmware_versions(host.root, host.exclude)))
    return Observation(Inventory(adapters=adapters.read_adapters(host.root, host.exclude)), versions=versions)


def read_dma(host: Host, known: Inventory) -> Observation:
    return Observation(Inventory(dma=dma.read_dma(host.root, known.pci, known.adapters)))
