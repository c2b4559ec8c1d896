"""The topology that AMD's kernel driver publishes, which needs no tool."""

from topowatch.formats.kfd import read_kfd
from topowatch.formats.sysfs.bus import function_folder
from topowatch.formats.sysfs.files import attribute
from topowatch.inventory import Inventory
from topowatch.wire import Versions
from topowatch_agent.host import Host
from topowatch_agent.sources.gpus import trimmed
from topowatch_agent.sources.observation import Observation, distinct


def read(host: Host, known: Inventory) -> Observation:
    listing = read_kfd(host.root, host.exclude)
    if listing is None:
        return Observation()
    listing = trimmed(host, listing)
    cards = [function_folder(host.root, gpu.pci) for gpu in listing.gpus if gpu.pci]
    versions = Versions(
        gpu_driver=distinct([attribute(host.root, "sys/module/amdgpu/version")]),
        gpu_firmware=distinct(attribute(card, "vbios_version") for card in cards),
    )
    return Observation(Inventory(listings=(listing,)), versions=versions)
