"""Each takes text, as a command would."""

from importlib import import_module

from topowatch.benchmarks import parse_results
from topowatch.bindings.logs import read_log
from topowatch.drift.backtest import read_measurements, replay
from topowatch.formats.nvidia_nvlink import parse_nvlinks
from topowatch.formats.nvidia_p2p import parse_p2p
from topowatch.hostlist import parse_hosts
from topowatch.library import parse_topology
from topowatch.reading import FORMATS
from topowatch.sanitize import Identifiers, scrub

# What is imported only when it is needed would not be instrumented.
for module in ("faults", *(f"formats.{known.module}" for known in FORMATS)):
    import_module(f"topowatch.{module}")

READERS = {
    "topology": parse_topology,
    "nvlinks": parse_nvlinks,
    "p2p": parse_p2p,
    "benchmarks": parse_results,
    "sanitizer": lambda text: scrub(text, Identifiers(hosts=("gpu-017",))),
    "bindings": read_log,
    "tables": lambda text: list(replay(*read_measurements(text, "input"))),
    "hosts": parse_hosts,
}
