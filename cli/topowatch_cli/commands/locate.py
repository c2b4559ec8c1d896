"""Show a device's physical slot and serial number. Run it on the node; some serial numbers take root."""

import argparse

from topowatch_agent.locate import Location, locate
from topowatch_cli.onnode import add_config_flag, this_host
from topowatch_cli.output import add_json_flag, print_json, print_line

EXAMPLE = """topowatch locate GPU3
topowatch locate 0000:43:00.0"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="a name as in a finding (GPU3, mlx5_0), or a PCI address")
    add_config_flag(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    location = locate(this_host(args.config), args.device)
    if args.json:
        print_json(location)
        return 0
    for title, value in _rows(location).items():
        if value:
            print_line((f"{title:<16}", "bold"), value)
    return 0


def _rows(location: Location) -> dict[str, str | None]:
    behind = f" (of the bridge {location.slot_of} above it)" if location.slot_of != location.pci else ""
    return {
        "PCI address": location.pci + ("" if location.present else " (no longer on the bus)"),
        "Slot": location.slot + behind if location.slot else "unknown: the firmware names none",
        "Module": location.module,
        "Serial number": location.serial or "unknown: the device gave none, or it takes root",
        "Part number": location.part,
        "Chassis serial": location.chassis_serial,
    }
