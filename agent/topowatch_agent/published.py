"""The node's inventory, left where any user's job can read it. Inside a job the vendor's tools show only its own GPUs.

The reader runs once for each rank of a job, so this module imports little.
"""

import os
import time

import msgspec

from topowatch.formats.sysfs.files import boot_id
from topowatch.inventory import Inventory

FILE_NAME = "inventory.json"
MAX_AGE_SECONDS = 3600
"""The agent publishes in each cycle, so an older file is a dead agent's."""


class _Published(msgspec.Struct):
    boot: str | None
    inventory: Inventory


def runtime_directory() -> str:
    return os.environ.get("TOPOWATCH_RUNTIME_DIR") or "/run/topowatch"


def publish(inventory: Inventory, directory: "str | os.PathLike[str] | None" = None) -> None:
    """Raises OSError where the directory cannot be written."""
    from pathlib import Path

    from topowatch.files import write_atomically

    folder = Path(directory or runtime_directory())
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
    write_atomically(folder / FILE_NAME, msgspec.json.encode(_Published(boot_id("/"), inventory)), mode=0o644)


def read_published(directory: "str | os.PathLike[str] | None" = None) -> Inventory | None:
    """None unless a living agent wrote it in this boot."""
    try:
        with open(os.path.join(directory or runtime_directory(), FILE_NAME), "rb") as file:
            age = time.time() - os.fstat(file.fileno()).st_mtime
            published = msgspec.json.decode(file.read(), type=_Published)
    except (OSError, msgspec.DecodeError):
        return None
    return published.inventory if abs(age) <= MAX_AGE_SECONDS and published.boot == boot_id("/") else None
