"""A stand-in for perftest and the cxi tools, run as `fake_perftest.py SETTINGS TOOL ARGUMENT...`.

As in the real ones, the server takes one TCP connection and the client tries once. The slower end sets the result.
"""

import json
import os
import socket
import sys
import time
from itertools import pairwise

settings_path, tool, *arguments = sys.argv[1:]
options = dict(pairwise(arguments))
with open(settings_path) as file:
    settings = json.load(file)
if "--help" in arguments:
    print(*settings["flags"], sep="\n")
    sys.exit(1)

device, port = options["-d"], int(options["-p"])
is_client = arguments[-3] == "-p"
with open(f"{settings_path}.log", "a+") as log:
    log.seek(0)
    turn = sum(line.split()[1:3] == [device, str(is_client)] for line in log)
    print(os.getpid(), device, is_client, ",".join(map(str, os.sched_getaffinity(0))), file=log)
script = settings["devices"].get(device, [390])
outcome = script[min(turn, len(script) - 1)]

if not is_client:
    if outcome == "no-server":
        sys.exit("Couldn't get context for the device")
    address = options.get("--bind_source_ip", "127.0.0.1")
    with socket.create_server((address, port)) as server, server.accept()[0] as connection:
        connection.sendall(json.dumps(outcome).encode())
        connection.recv(1)
    sys.exit()

with socket.create_connection((arguments[-1], port), 20) as connection:
    ends = [outcome, json.loads(connection.recv(100))]
    if "hangs" in ends:
        time.sleep(60)
if "fails" in ends:
    sys.exit(" Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81")
size = int(options["-s"])
if "garbage" in ends:
    print("Welcome")
elif tool.startswith("cxi"):
    print(
        f"CXI RDMA Write Bandwidth Test\nRDMA Size[B] Writes BW[MB/s] PktRate[Mpkt/s]\n{size} 9 {min(ends) * 125} 1.0"
    )
elif tool.endswith("_lat"):
    print("RDMA_Write Latency Test\n Mtu : 4096[B]\n #bytes #iterations t_min[usec] t_typical[usec] t_avg[usec]")
    print(f" {size} 20000 0.5 {max(ends)} 99.0")
else:
    print(f"RDMA_Write BW Test\n Device : {device}\n Number of qps : {options.get('-q', 1)}\n Mtu : 4096[B]")
    print(" #bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]")
    print(f" {size} 9000 0.00 {min(ends) / 0.008388608:.2f} 0.04\n---")
