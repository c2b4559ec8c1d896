"""amd-smi, or rocm-smi where that is not installed."""

import re

from topowatch.errors import InputError
from topowatch.formats import amdsmi_topo, rocm_topo
from topowatch.inventory import Inventory
from topowatch.wire import Cause
from topowatch_agent.host import Host
from topowatch_agent.runner import ToolError
from topowatch_agent.sources.gpus import as_inventory, may_hide_gpus, worth_asking
from topowatch_agent.sources.observation import Observation

_NO_DRIVER = r"(?i)drivers? not (initialized|loaded)|amdgpu not found|unable to detect any GPU"
_NOT_IN_GROUPS = "missing the following required groups"
"""Fatal in ROCm 7.0, and a warning before."""


def read_amd_smi(host: Host, known: Inventory) -> Observation:
    text = _run(host, known, "amd-smi", "topology")
    return Observation() if text is None else Observation(as_inventory(host, known, amdsmi_topo.parse_listing(text)))


def read_rocm_smi(host: Host, known: Inventory) -> Observation:
    """Both tools read the same driver, so where amd-smi hangs this one would too."""
    text = None if host.runner.which("amd-smi") else _run(host, known, "rocm-smi", "--showtopo", "--showbus")
    if text is None:
        return Observation()
    listing = rocm_topo.parse_listing(text)
    if not all(gpu.pci for gpu in listing.gpus):
        raise InputError("a GPU has no PCI address")
    return Observation(as_inventory(host, known, listing))


def _run(host: Host, known: Inventory, tool: str, *arguments: str) -> str | None:
    """None where there is nothing to ask about. With no driver, the tools may exit 0."""
    if not worth_asking(host, known, tool, "amd"):
        return None
    output = host.runner.run([tool, *arguments], accept=None)
    if re.search(_NO_DRIVER, output.text):
        if known.pci is None or (may_hide_gpus(host) and (host.root / "sys/module/amdgpu").is_dir()):
            return None
        raise ToolError("no-driver", output.status, tool=tool, output=output)
    if output.status:
        cause: Cause = "not-permitted" if _NOT_IN_GROUPS in output.text else "exit-status"
        raise ToolError(cause, output.status, tool=tool, output=output)
    return output.stdout
