"""What the agent reads each cycle. A new source is a file with `read(host, known)`, and a line in `SOURCES`."""

import logging
from collections.abc import Callable

from topowatch.errors import TopowatchError
from topowatch.inventory import Inventory
from topowatch_agent.host import Host
from topowatch_agent.sources import acs, amd, counters, intel, kfd, mesh, nvidia, sysfs
from topowatch_agent.sources.counters import remember_counters
from topowatch_agent.sources.observation import Observation, failure_of, merged

__all__ = ["SOURCES", "Observation", "observe", "remember_counters"]

log = logging.getLogger(__name__)

Source = Callable[[Host, Inventory], Observation]
"""Given what the sources before it found, returns only what it adds. With nothing to read, that is `Observation()`."""

SOURCES: dict[str, Source] = {
    "machine": sysfs.read_machine,
    "processors": sysfs.read_processors,
    "pci": sysfs.read_pci,
    "adapters": sysfs.read_adapters,
    "nvidia-smi": nvidia.read,
    "amd-smi": amd.read_amd_smi,
    "rocm-smi": amd.read_rocm_smi,
    "kfd": kfd.read,
    "xpu-smi": intel.read,
    "dma": sysfs.read_dma,
    "acs": acs.read,
    "counters": counters.read,
    "mesh": mesh.read,
}


def observe(host: Host) -> Observation:
    """Read every source, each failing on its own. Nothing is written: see `remember_counters`."""
    seen = Observation()
    for name, source in SOURCES.items():
        try:
            found = source(host, seen.inventory)
        except Exception as error:
            if not isinstance(error, TopowatchError | OSError):
                log.exception("the source %s met a fault in topowatch itself", name)
            found = Observation(failures=(failure_of(name, error),))
        seen = merged(seen, found)
    return seen
