import argparse
import os
import platform
import re
import tempfile
from importlib import import_module
from pathlib import Path

PARTS = ("pushgateway", "scale", "outage", "audit", "agent", "commands")

parser = argparse.ArgumentParser(prog="benchmarks")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)} (default: all)")
parts = parser.parse_args().parts or PARTS
if unknown := set(parts) - set(PARTS):
    parser.error(f"no part is called {min(unknown)}")
cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(f"{os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()}, Python {platform.python_version()}")
for part in parts:
    with tempfile.TemporaryDirectory() as folder:
        import_module(f"benchmarks.{part}").run(Path(folder))
