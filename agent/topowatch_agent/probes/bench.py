"""The interface of a probe: its module's `plan(name, bench)` looks at the node and yields the runs to make."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module

from topowatch.classify import classify
from topowatch.inventory import Inventory
from topowatch.pcitree import Tree
from topowatch.wire import Sample
from topowatch_agent.host import Host
from topowatch_agent.probes import PROBES
from topowatch_agent.probes.config import ProbeConfig
from topowatch_agent.probes.rails import Rail, data_rails, list_rails
from topowatch_agent.runner import ToolError

EVERY_GPU: Mapping[str, str | None] = {
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    **dict.fromkeys(("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")),
}
"""The environment in which a tool counts GPUs as their driver does."""


@dataclass(frozen=True, kw_only=True)
class Run:
    probe: str
    command: tuple[str, ...]
    read: Callable[[str], list[Sample]]
    """From the command's output to samples, which carry their series' key."""
    label: str | None = None
    """Tells a failure of this run from those of the probe's other runs."""
    rail: Rail | None = None
    """With one, the command is a server, given `-p PORT`, and its own client, given `-p PORT ADDRESS`."""
    listen_flag: str | None = None
    """The option that keeps the server to one address."""
    loads_any_port: bool = False
    """Its RDMA traffic cannot be told from a job's."""
    nominal: float | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)


class Bench:
    """The node, as the probes see it."""

    def __init__(self, host: Host, inventory: Inventory, config: ProbeConfig) -> None:
        self.host, self.inventory, self.config = host, inventory, config
        self.topology = classify(inventory, judge=False)
        self.tree = Tree(inventory.pci)
        self.rails = data_rails(host.root, list_rails(self.topology))
        self._usage: dict[str, str] = {}

    def plan(self, names: Iterable[str]) -> list[Run]:
        modules = {name: import_module(f"{__package__}.{PROBES[name]}") for name in names}
        return [run for name, module in modules.items() for run in module.plan(name, self)]

    def active_rails(self, *layers: str) -> list[Rail]:
        return [rail for rail in self.rails if rail.port.state == "active" and rail.port.layer in layers]

    def installed(self, tool: str) -> bool:
        return self.host.runner.which(tool) is not None

    def usage(self, tool: str) -> str:
        """What `--help` says. Empty for a tool that cannot say, whose run will then show what is wrong."""
        if tool not in self._usage:
            try:
                self._usage[tool] = self.host.runner.run([tool, "--help"], accept=None).stdout
            except ToolError:
                self._usage[tool] = ""
        return self._usage[tool]
