"""`nvidia-smi nvlink -s`."""

import re
from typing import NamedTuple

from topowatch.errors import InputError
from topowatch.text import plain


class Nvlinks(NamedTuple):
    up: int | None
    """None where the GPU has no NVLink, or does not tell, as under MIG."""
    gbps: float | None
    """What the slowest of them carries in one direction."""


def parse_nvlinks(text: str) -> dict[str, Nvlinks]:
    """By the GPU's name in the matrix."""
    _, *parts = re.split(r"(?m)^[^\w\n]*GPU[ \t]+([0-9]{1,4}):", plain(text))
    if not parts:
        raise InputError("no GPU in the output of `nvidia-smi nvlink -s`")
    return {f"GPU{index}": _nvlinks(block) for index, block in zip(parts[::2], parts[1::2], strict=True)}


def _nvlinks(block: str) -> Nvlinks:
    rates = [float(rate) for rate in re.findall(r"Link\s+[0-9]+:\s+([0-9]{1,4}(?:\.[0-9]+)?)\s+GB/s", block)]
    inactive = len(re.findall("inactive", block, re.IGNORECASE))
    if len(re.findall(r"Link\s+[0-9]+:", block)) > len(rates) + inactive or not (rates or inactive):
        return Nvlinks(None, None)
    up = [rate for rate in rates if rate]
    return Nvlinks(len(up), round(8 * min(up), 1) if up else None)
