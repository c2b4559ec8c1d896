"""Strip host and user names, addresses and serial numbers from a tool's output, so that it can be shared.

Versions, PCI addresses, masks and measurements stay. Read the result before you share it.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from msgspec.structs import replace

from topowatch.sanitize import scrub
from topowatch.text import read_text
from topowatch_agent.identifiers import own_identifiers

EXAMPLE = """ibstat | topowatch sanitize
topowatch sanitize --input job.log --hostname gpu-a017"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", default="-", metavar="FILE", help="the text to scrub (default: standard input)")
    parser.add_argument(
        "--hostname",
        action="append",
        default=[],
        metavar="NAME",
        help="a host to remove besides this one, with all names that differ from it only in digits; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    own = own_identifiers(Path("/"), os.uname().nodename)
    named = [name for argument in args.hostname for name in re.findall(r"(?:[^\s,\[]|\[[^\]]*\])+", argument)]
    sys.stdout.buffer.write(scrub(read_text(args.input), replace(own, hosts=(*named, *own.hosts))).encode())
    return 0
