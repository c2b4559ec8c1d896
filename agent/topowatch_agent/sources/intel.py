"""xpu-smi: the matrix, joined to PCI addresses."""

import msgspec
from msgspec.structs import replace

from topowatch.errors import InputError
from topowatch.fields import MAX_TEXT, pci_address
from topowatch.formats.xpu_topo import parse_listing
from topowatch.inventory import Inventory
from topowatch_agent.host import Host
from topowatch_agent.sources.gpus import as_inventory, worth_asking
from topowatch_agent.sources.observation import Observation

TOOL = "xpu-smi"


class _Device(msgspec.Struct):
    device_id: int
    pci_bdf_address: str
    device_name: str = ""
    device_function_type: str = "physical"


class _Discovery(msgspec.Struct):
    device_list: list[_Device]


def read(host: Host, known: Inventory) -> Observation:
    if not worth_asking(host, known, TOOL, "intel"):
        return Observation()
    try:
        found = msgspec.json.decode(host.runner.run([TOOL, "discovery", "-j"]).stdout, type=_Discovery)
    except msgspec.DecodeError as error:
        raise InputError(f"xpu-smi discovery: {error}") from None
    devices = {f"GPU{device.device_id}": device for device in found.device_list}
    listing = parse_listing(host.runner.run([TOOL, "topology", "-m"]).stdout)
    if any(gpu.name not in devices for gpu in listing.gpus):
        raise InputError("the matrix shows a GPU that `xpu-smi discovery` does not")
    gpus = (
        replace(gpu, pci=pci_address(device.pci_bdf_address), model=device.device_name[:MAX_TEXT] or None)
        for gpu in listing.gpus
        if (device := devices[gpu.name]).device_function_type != "virtual"
    )
    return Observation(as_inventory(host, known, replace(listing, gpus=tuple(gpus))))
