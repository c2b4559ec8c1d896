"""Servers under test, and what the kernel says that they used."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.load import get
from support.waiting import eventually


def cpu_seconds(pid):
    """Of all its threads, ended ones too. Linux derives a process's CPU clock from its id."""
    return time.clock_gettime((~pid << 3) | 2)


def memory_mib(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_of(pid, work):
    before = cpu_seconds(pid)
    work()
    return cpu_seconds(pid) - before


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def on_one_core(pid):
    """The last core for the server, and the others for the load."""
    *others, last = sorted(os.sched_getaffinity(0))
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {last})
    return others


@contextmanager
def peer(program, *flags):
    """One of Debian's Prometheus programs. Gives its process and its URL."""
    if not shutil.which(program):
        sys.exit(f"{program} is not installed; Debian's package has the same name")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [program, f"--web.listen-address={address}", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: _answers(f"http://{address}"))
            yield process, f"http://{address}"
        finally:
            process.terminate()


def _answers(url):
    try:
        return get(url, "/-/ready") is not None
    except OSError:
        return False
