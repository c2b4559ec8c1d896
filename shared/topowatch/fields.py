"""The only kinds of value that may leave a node.

Every string in an inventory or a report is a literal, matches one of these patterns, or is `FreeText`, which the
sanitizer scrubs. The collector refuses whatever breaks a bound.
"""

import re
from typing import Annotated

from msgspec import Meta, Struct

MAX_TEXT = 128
MAX_GPUS = 128
MAX_NICS = 256
MAX_NVSWITCHES = 64

FreeText = Annotated[str, Meta(max_length=MAX_TEXT, extra={"free_text": True})]
PciAddress = Annotated[str, Meta(pattern=r"\A[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\Z")]
PciId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{4}:[0-9a-f]{4}\Z")]
CpuList = Annotated[str, Meta(pattern=r"\A[0-9,-]*\Z", max_length=8192)]
NodeId = Annotated[str, Meta(pattern=r"\An-[0-9a-f]{16}\Z")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Nonce = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Keyword = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_-]{0,39}\Z")]
"""A word from topowatch's own source code, such as a source's name. Never anything read from the machine."""
Count = Annotated[int, Meta(ge=0, le=2**53)]
Quantity = Annotated[float, Meta(ge=0, le=1e12)]


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable value whose JSON leaves out what is at its default."""


def pci_address(text: str) -> str | None:
    """An address in any tool's spelling (`00000000:3B:00.0`, `3b:00.0`) as sysfs writes it, or None if it is none."""
    found = re.fullmatch(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", text.strip().lower())
    return f"{int(found[1] or '0', 16):04x}:{found[2]}" if found else None


def address_order(address: str) -> tuple[int, str]:
    """A sort key for PCI addresses, whose domains differ in length."""
    return len(address), address
