"""A stand-in for `perf stat` over simulated meshes. It shares no code with the product.

Run as `mesh_perf.py FOLDER stat ...`. The folder holds machine.json, and the file `load`, to which a recorded program
appends what it pretends to keep busy. A ping-pong is read from the command line, since its CPUs do not exist.
"""

import json
import os
import sys

OUTPUTS = ["e", "w", "n", "s", "p0", "p1", "p2", "p3"]
TYPES = {0x5: "hnf", 0x4: "hni", 0xA: "rnid"}
BUSY = 40_000_000


def send(flits, source, target, count):
    """Along x, then along y, then out of the port. A place is [mesh, x, y, port]."""
    mesh, x, y, _ = source
    while [x, y] != target[1:3]:
        way = "e" if x < target[1] else "w" if x > target[1] else "n" if y < target[2] else "s"
        flits[mesh, x, y, way] = flits.get((mesh, x, y, way), 0) + count
        x, y = x + (way == "e") - (way == "w"), y + (way == "n") - (way == "s")
    flits[mesh, x, y, f"p{target[3]}"] = flits.get((mesh, x, y, f"p{target[3]}"), 0) + count


def simulate(machine, pair, loads, disturbed):
    flits, cpus = {}, machine["cpus"]
    send(flits, machine["hnf"][0], machine["chatty"], 2 * BUSY if pair else 0)
    if pair and cpus[pair[0]] != cpus[pair[1]]:
        send(flits, cpus[pair[0]], cpus[pair[1]], BUSY)
        send(flits, cpus[pair[1]], cpus[pair[0]], BUSY)
    if disturbed:
        send(flits, machine["hnf"][0], machine["memory"][0], BUSY)
    if "memory" in loads:
        for controller in machine["memory"]:
            send(flits, cpus["0"], controller, BUSY)
            send(flits, controller, cpus["0"], 2 * BUSY)
    return flits


def count(machine, event, flits, loads, seconds):
    pmu, terms, _ = event.split("/")
    terms = {key: int(value, 0) for key, value in (term.split("=") for term in terms.split(","))}
    mesh, node, bits = int(pmu.removeprefix("arm_cmn_")), terms["nodeid"], machine["coordinate_bits"]
    x, y = node >> (3 + bits), (node >> 3) % (1 << bits)
    if x >= machine["size"][0] or y >= machine["size"][1]:
        return "<not supported>"
    if terms["type"] == 0x6:
        way = OUTPUTS[terms["eventid"] >> 2 & 7]
        return "<not supported>" if node & 7 else flits.get((mesh, x, y, way), 0) + 1000 + node
    port, device = divmod(node & 7, 4 if machine["ports"] == 2 else 2)
    place = [mesh, x, y, port]
    # The cache homes are second devices of their ports.
    if place not in machine[TYPES[terms["type"]]] or device != (terms["type"] == 0x5):
        return "<not supported>"
    if place == machine["chatty"]:
        return round(BUSY * seconds)
    return BUSY if any(machine[load] == place for load in loads) else 500


def main(folder, *argv):
    with open(f"{folder}/machine.json") as file:
        machine = json.load(file)
    if machine["refusal"]:
        sys.exit(machine["refusal"])
    command = argv[argv.index("--") + 1 :]
    pair = command[-1].split(",") if "--cores" in command else None
    with open(f"{folder}/calls", "a+") as calls:
        calls.write(" ".join(command) + "\n")
        calls.seek(0)
        tries = sum(line.endswith(f",{pair[1]}\n") for line in calls) if pair else 0
    pretended = command[0] == "sleep" or any(word.endswith("pingpong.py") for word in command)
    status = 0 if pretended else os.spawnvp(os.P_WAIT, command[0], command)
    with open(f"{folder}/load", "r+") as file:
        loads = file.read().split() if command[0] == "cat" else []
        file.truncate(0)
    flits = simulate(machine, pair, loads, pair and tries <= machine["disturbed"].get(pair[1], 0))
    # The recorded programs take no time to speak of, so the idle run must count far more to predict their background.
    seconds = 1e4 if command[0] == "sleep" else 1
    with open(argv[argv.index("-o") + 1], "w") as report:
        report.write("# started on Thu Jan  1 00:00:00 1970\n\n")
        for event in (argv[index + 1] for index, word in enumerate(argv) if word == "-e"):
            value = count(machine, event, flits, loads, seconds)
            if command[-1] == "0.01" and value != "<not supported>":
                value = "<not counted>"
            report.write(f"{value};;{event};400000000;1.12;;\n")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
