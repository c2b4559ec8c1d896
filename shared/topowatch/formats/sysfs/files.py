"""The kernel's one-value files. Any of them may be missing or fail to read, which gives None."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

SETTLING_SECONDS = 600


def attribute(folder: Path | str, name: str) -> str | None:
    # A cycle reads thousands of these, and a text file object costs several times as much as the read.
    try:
        with open(f"{folder}/{name}", "rb", buffering=0) as file:
            return file.read().decode(errors="replace").rstrip("\0").strip()
    except OSError:
        return None


def number(folder: Path | str, name: str) -> float | None:
    """The number that the file starts with, as in `16.0 GT/s PCIe`. None also for a negative one."""
    found = re.match(r"[0-9]{1,15}(\.[0-9]+)?", attribute(folder, name) or "")
    return float(found[0]) if found else None


def integer(folder: Path | str, name: str) -> int | None:
    value = number(folder, name)
    return None if value is None else int(value)


def entries(folder: Path | str) -> list[str]:
    """The names in a folder, with the numbers in them in numeric order. A missing folder is empty."""
    try:
        return sorted(os.listdir(folder), key=lambda name: re.sub("[0-9]+", lambda run: run[0].zfill(9), name))
    except (FileNotFoundError, NotADirectoryError):
        return []


def device_entries(folder: str) -> list[str]:
    """As `entries`, for a folder of one device, which must not fail the reading of the others."""
    try:
        return entries(folder)
    except OSError:
        return []


def link_name(folder: Path | str, name: str) -> str | None:
    """The last part of a symbolic link's target, which need not exist."""
    try:
        return os.path.basename(os.readlink(f"{folder}/{name}"))
    except OSError:
        return None


def boot_id(root: Path | str) -> str | None:
    return attribute(root, "proc/sys/kernel/random/boot_id")


def seconds_since_boot(root: Path) -> float | None:
    return number(root, "proc/uptime")


def just_booted(root: Path) -> bool:
    """Whether ports and the GPU fabric may still be coming up."""
    seconds = seconds_since_boot(root)
    return seconds is not None and seconds < SETTLING_SECONDS
