"""The commands that run on a node, against a bare start of Python, on small and large machines."""

import os
import subprocess
import sys
from statistics import median

from msgspec.structs import replace

from benchmarks.processes import seconds_of
from benchmarks.score import figure, heading, target
from support.programs import PROGRAM
from topowatch_agent.published import publish
from topowatch_cli.demo.machines import A100_PCIE, H100, build

RUNS = 21
MACHINES = {
    "1 GPU and 1 NIC": replace(A100_PCIE, gpus=1, nics=1, switches=2),
    "8 GPUs and 8 NICs": H100,
    "64 GPUs and 128 NICs": replace(H100, gpus=64, nics=128, switches=16),
}
USUAL = "8 GPUs and 8 NICs"
AT_LAUNCH = ("topo --group {group} --require cross-socket", "place {size}", "exec -- true")
OTHERS = ("topo", "topo --json", "topo --svg")


def run(folder):
    environment = os.environ | {"TOPOWATCH_RUNTIME_DIR": str(folder), "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}

    def seconds(*argv):
        return seconds_of(lambda: subprocess.run(argv, env=environment, capture_output=True, check=True))

    for name, model in MACHINES.items():
        publish(build(model), folder)
        heading(f"On a node with {name}, from the published inventory; medians of {RUNS}")
        size = min(model.gpus, 4)
        for template in AT_LAUNCH + OTHERS:
            command = template.format(group=",".join(map(str, range(size))), size=size)
            # In turns, so that a busy spell of the machine slows both alike.
            turns = [(seconds(PROGRAM, *command.split()), seconds(sys.executable, "-c", "pass")) for _ in range(RUNS)]
            ours, bare = map(median, zip(*turns, strict=True))
            what = f"{command}: {1000 * ours:.0f} ms, against a bare Python start"
            if name == USUAL and template in AT_LAUNCH:
                target(what, ours / bare, "times", at_most=5)
            else:
                figure(what, ours / bare, "times")
