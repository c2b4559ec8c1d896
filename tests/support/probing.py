"""A simulated node with stand-in benchmarks, ready to be probed."""

import json
import os
import shlex
import sys
from pathlib import Path

from support.machine import Machine
from support.standins import CAT
from support.waiting import eventually
from topowatch_agent.host import Host
from topowatch_agent.probes.bench import Bench
from topowatch_agent.probes.config import ProbeConfig
from topowatch_agent.probes.rounds import run_round
from topowatch_agent.runner import Runner
from topowatch_agent.sources import observe

TOOLS = ("ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_write_lat", "cxi_write_bw", "cxi_read_bw")
ONE_PORT = {"nic1": 0, "nic2": 0, "nic3": 0}


class ProbedNode:
    def __init__(self, folder, **knobs):
        self.folder = folder
        self.node = Machine(**knobs).write(folder)
        self.machine, self.tools, self.put = self.node.machine, self.node.tools, self.node.put
        self.host = Host(self.node.root, Runner(20), state_dir=folder, runtime_dir=folder / "run")
        self._settings = folder / "perftest.json"
        self.measures()
        script = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("fake_perftest.py"))])
        for tool in TOOLS:
            self.tools.script(tool, "*", f'exec {script} {shlex.quote(str(self._settings))} {tool} "$@"')
        (folder / "holders").touch()
        if self.machine.vendor == "amd":
            (self.node.root / "sys/class/kfd/kfd/proc").mkdir(exist_ok=True)
        if self.machine.vendor == "nvidia" and self.machine.tool == "works":
            self.tools.script("nvidia-smi", "--query-compute-apps*", f"{CAT} {shlex.quote(str(folder / 'holders'))}")

    def measures(self, flags=("--bind_source_ip",), **devices):
        """For each device, what its runs give in turn: a figure, or fails, hangs, garbage or no-server."""
        self._settings.write_text(json.dumps({"flags": flags, "devices": devices}))
        Path(f"{self._settings}.log").write_text("")

    def probe(self, own_jobs=frozenset(), **config):
        return run_round(Bench(self.host, observe(self.host).inventory, ProbeConfig(**config)), own_jobs)

    def commands(self, tool="ib_write_bw"):
        return [call for call in self.tools.calls() if call.startswith(f"{tool} -d")]

    def processes(self):
        """The pid, device, whether it is a client, and CPUs of each stand-in that was started."""
        return [line.split() for line in Path(f"{self._settings}.log").read_text().splitlines()]

    def survivors(self):
        return [pid for pid, *_ in self.processes() if os.path.exists(f"/proc/{pid}")]

    def wait_for(self, device, role):
        eventually(lambda: [device, str(role == "client")] in [process[1:3] for process in self.processes()])

    def start_job(self, job, pid=5000):
        cgroup = f"0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0"
        draft = self.node.root / "draft"
        self.put({"draft/cgroup": cgroup, "draft/status": "Name:\tpython3\nPPid:\t1"})
        draft.rename(self.node.root / f"proc/{pid}")

    def hold_gpu(self, pid):
        self._replace(self.folder / "holders", f"{pid}, {self.machine.address('gpu0')}\n")

    def count(self, device, words):
        self._replace(self.node.root / f"sys/class/infiniband/{device}/ports/1/counters/port_rcv_data", f"{words}\n")

    def _replace(self, path, text):
        draft = path.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(path)
