"""Pure logic: the model of a node, its readers and the rules that judge it.

The names in `__all__` are the public API. Each is imported at its first use, so that commands start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topowatch.errors import InputError, TopowatchError
    from topowatch.library import parse_topology, read_topology
    from topowatch.problem import Problem
    from topowatch.topology import CLASSES, Gpu, Nic, Path, PathClass, Topology
    from topowatch.version import __version__

__all__ = [
    "CLASSES",
    "Gpu",
    "InputError",
    "Nic",
    "Path",
    "PathClass",
    "Problem",
    "Topology",
    "TopowatchError",
    "__version__",
    "parse_topology",
    "read_topology",
]

if not TYPE_CHECKING:  # a type checker would accept any name from a module that has __getattr__

    def __getattr__(name: str) -> object:
        if name in __all__:
            for home in ("version", "errors", "topology", "library"):
                if hasattr(module := import_module(f"topowatch.{home}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module 'topowatch' has no attribute {name!r}")
