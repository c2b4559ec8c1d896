"""This machine's inventory, for the commands that run on a node."""

from topowatch.inventory import Inventory
from topowatch_agent.published import read_published

TOOL_TIMEOUT_SECONDS = 60


def local_inventory() -> Inventory:
    """The agent's, which shows the whole node even inside a job. With no agent, what this process can see."""
    return read_published() or _observed()


def _observed() -> Inventory:
    from pathlib import Path

    from topowatch_agent.host import Host
    from topowatch_agent.runner import Runner
    from topowatch_agent.sources import observe

    return observe(Host(Path("/"), Runner(TOOL_TIMEOUT_SECONDS))).inventory
