"""What works on this node, what is missing, and how to mend it. Nothing is written, probed or reported."""

from topowatch.errors import TopowatchError
from topowatch_agent.config import AgentConfig, load_agent_config
from topowatch_agent.doctor.check import Check
from topowatch_agent.doctor.node import check_node
from topowatch_agent.doctor.setup import check_setup

__all__ = ["Check", "examine"]


def examine(config_path: str) -> list[Check]:
    """Without a configuration that can be read, the node is still looked at, with the defaults."""
    try:
        config = load_agent_config(config_path)
    except TopowatchError as error:
        remedy = "Mend the file, name another with --config, or make one with `topowatch init --collector URL`."
        return [Check("configuration", "failed", str(error), remedy), *check_node(AgentConfig("http://localhost"))]
    return [Check("configuration", "ok", config_path), *check_setup(config), *check_node(config)]
