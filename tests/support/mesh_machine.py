"""A simulated Arm machine: its sysfs, and a `perf` that counts on its meshes."""

import json
import random
import shlex
import sys
from itertools import product

from support import mesh_perf

NODE_EVENTS = {
    "hnf_seq_full": "type=0x5,eventid=0x16",
    "hnf_qos_pocq_occupancy_all": "type=0x5,eventid=0xf,occupid=0x0",
    "hnf_qos_pocq_occupancy_read": "type=0x5,eventid=0xf,occupid=0x1",
    "hni_arready_no_arvalid": "type=0x4,eventid=0x2c",
    "rnid_rxdat_flits": "type=0xa,eventid=0x4",
    "rnid_txdat_flits": "type=0xa,eventid=0x5",
    "dtc_cycles": "type=0x3",
}


class MeshMachine:
    """`clusters` lists, for each mesh, the CPUs that share each port. All else is placed by the seed."""

    def __init__(self, folder, monkeypatch, size, clusters, *, ports=2, seed=0, disturbed=None, refusal=None):
        self.folder = folder
        facts = {kind: [] for kind in ("hnf", "hni", "rnid", "memory")} | {"cpus": {}}
        for mesh, sharing in enumerate(clusters):
            free = [[mesh, *place] for place in product(range(size[0]), range(size[1]), range(ports))]
            random.Random(mesh).shuffle(free)
            for kind, number in {"hnf": 1, "hni": 1, "memory": 2 * (mesh == 0)}.items():
                facts[kind] += [free.pop() for _ in range(number)]
            for port in (0, 1, 1):
                facts["rnid"].append(next(place for place in free if place[3] == port))
                free.remove(facts["rnid"][-1])
            random.Random(seed).shuffle(free)
            for cpus, place in zip(sharing, free, strict=False):
                facts["cpus"] |= {str(cpu): place for cpu in cpus}
                for cpu in cpus:
                    self.write(f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", f"{9 - mesh}\n")
            flits = {
                f"mxp_{way}_dat_txflit_valid": f"type=0x6,eventid={0x61 + 4 * index:#x}"
                for index, way in enumerate(mesh_perf.OUTPUTS[: 4 + ports])
            }
            for name, definition in (NODE_EVENTS | flits).items():
                self.write(f"sys/bus/event_source/devices/arm_cmn_{mesh}/events/{name}", definition + "\n")
        self.facts = facts | dict(zip(("storage", "network", "chatty"), facts["rnid"], strict=False))
        bits = 2 if max(size) <= 4 else 3 if max(size) <= 8 else 4
        rules = {
            "size": size,
            "ports": ports,
            "coordinate_bits": bits,
            "disturbed": disturbed or {},
            "refusal": refusal,
        }
        self.write("machine.json", json.dumps(self.facts | rules))
        self.write("sys/devices/system/cpu/online", ",".join(facts["cpus"]) + "\n")
        self.write("load", "")
        stand_in = shlex.join([sys.executable, "-IS", mesh_perf.__file__, str(folder)])
        self.write("bin/perf", f'#!/bin/sh\nexec {stand_in} "$@"\n').chmod(0o755)
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=":")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def cpus_on(self, mesh):
        return {cpu: place[1:] for cpu, place in self.facts["cpus"].items() if place[0] == mesh}

    def places(self, kind):
        return sorted(place[1:] for place in self.facts[kind] if place[0] == 0)

    def load(self, kind):
        """A command that keeps the memory, storage or network busy."""
        return ["sh", "-c", f'echo {kind} >> "$0"', self.folder / "load"]

    def ping_pongs(self):
        return [line for line in (self.folder / "calls").read_text().splitlines() if "--cores" in line]
