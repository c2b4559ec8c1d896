"""The agent beside node_exporter, on a simulated 8-GPU node without the vendor's tools."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import msgspec

from benchmarks.processes import memory_mib, peer
from benchmarks.score import figure, heading, target
from support.collector_process import CollectorProcess
from support.machine import Machine
from support.programs import PROGRAM
from support.waiting import eventually
from topowatch.wire import Batch
from topowatch_agent.config import load_agent_config
from topowatch_agent.cycle import preview

CYCLES, WORKERS = 10_000, 9
WEIGHED = """
import sys
from topowatch_agent import worker
worker.main(*sys.argv[1:])
print(open("/proc/self/status").read())
"""
# The real supervisor, with a worker that only counts itself and says that it delivered.
HURRIED = """
import sys
from topowatch_agent.supervisor import Plan, Supervisor
sys.executable = sys.argv[1]
Supervisor(Plan("", sys.argv[2], 1e-6, 3600, 60)).serve()
"""


def run(folder):
    collector = CollectorProcess(folder / "collector").start()
    try:
        node = Machine(tool="absent", cpus=224).write(folder)
        config = folder / "agent.toml"
        config.write_text(
            f'collector = "{collector.url}"\ntoken_file = "{collector.state_dir}/agent.token"\n'
            f'state_dir = "state"\nruntime_dir = "run"\nhost_root = "{node.root}"\n'
        )
        os.environ["PATH"], path = str(node.bin), os.environ["PATH"]
        try:
            idle = _between_cycles(config, collector)
            cpu, peak = map(median, zip(*(_worker(config) for _ in range(WORKERS)), strict=True))
            batch = preview(load_agent_config(config), probe=False)
        finally:
            os.environ["PATH"] = path
    finally:
        collector.kill()
    with peer("prometheus-node-exporter", "--no-collector.systemd") as (process, _):
        exporter = memory_mib(process.pid)
    heading("The agent, on a simulated node with 8 GPUs and 224 CPUs, without the vendor's tools")
    figure("node_exporter before its first scrape", exporter, "MiB")
    target("the agent between cycles, all its processes", idle, "MiB", at_most=round(exporter, 1))
    target(f"its growth over {CYCLES:,} cycles, with a stand-in worker", _growth(folder), "MiB", at_most=0.25)
    target("CPU for a cycle", cpu, "s", at_most=0.25)
    target("memory in a cycle", peak, "MiB", at_most=40)
    size = len(msgspec.json.encode(Batch(batch.sent, batch.reports)))
    target("an unchanged node's report, before gzip", size, "bytes", at_most=1024)


def _between_cycles(config, collector):
    with subprocess.Popen([PROGRAM, "agent", "run", "--config", config], stdout=DEVNULL, stderr=DEVNULL) as agent:
        try:
            eventually(lambda: collector.get("nodes")["nodes"])
            eventually(lambda: not Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text())
            return memory_mib(agent.pid)
        finally:
            agent.terminate()


def _worker(config):
    """Its CPU seconds and its peak MiB. A child's `ru_maxrss` would start at this process's own size."""
    before = os.times()
    output = subprocess.check_output(
        [sys.executable, "-c", WEIGHED, config, "300", "observe", "send"], text=True, stderr=DEVNULL
    )
    after = os.times()
    assert output.startswith("1.0"), output
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return cpu, int(output.partition("VmHWM:")[2].split()[0]) / 1024


def _growth(folder):
    worker, count = folder / "worker", folder / "count"
    worker.write_text(f"#!/bin/sh\necho >> {count}\necho 1 0 0 0 0\n")
    worker.chmod(0o755)
    count.touch()
    with subprocess.Popen([sys.executable, "-c", HURRIED, worker, folder]) as supervisor:

        def after(cycles):
            while count.stat().st_size < cycles and supervisor.poll() is None:
                time.sleep(0.05)
            return memory_mib(supervisor.pid)

        try:
            early = after(100)
            return after(100 + CYCLES) - early
        finally:
            supervisor.terminate()
