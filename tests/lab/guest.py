"""An emulated two-socket machine that reaches no network, driven through QEMU's monitor and guest agent."""

import base64
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from itertools import combinations

PATIENCE_SECONDS = 900


def eventually(look, seconds=300):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        time.sleep(1)
    return found


class Channel:
    """The monitor and the guest agent speak alike: one JSON message a line."""

    def __init__(self, path):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_SECONDS)
            eventually(lambda: connection.connect_ex(str(path)) == 0, 60)
            self._stream = connection.makefile("rw")

    def call(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._stream, flush=True)
        for answer in map(json.loads, self._stream):
            assert "error" not in answer, answer
            if "return" in answer:
                return answer["return"]
        raise ConnectionError("QEMU has ended")


class Guest:
    def __init__(self, folder):
        self.share = folder / "share"
        """The guest reads it as /lab."""
        self._monitor, self._agent = Channel(folder / "monitor"), Channel(folder / "agent")
        self._monitor.call("qmp_capabilities")

    def run(self, script):
        """What it prints, as root in root's home directory. Any command that fails fails the test."""
        shell = ["--login", "-euo", "pipefail", "-c", f"cd\n{script}"]
        process = self._agent.call(
            "guest-exec", path="/bin/bash", arg=shell, env=["HOME=/root"], **{"capture-output": True}
        )

        def ending():
            status = self._agent.call("guest-exec-status", **process)
            return status["exited"] and status

        status = eventually(ending, PATIENCE_SECONDS)
        out, err = (base64.b64decode(status.get(key, "")).decode(errors="replace") for key in ("out-data", "err-data"))
        assert status.get("exitcode") == 0, f"{script}\n{out}{err}"
        return out

    def unplug(self, device):
        self._monitor.call("device_del", id=device)


@contextmanager
def booted(image, folder):
    """What the guest writes to its disk is gone afterwards."""
    with subprocess.Popen(["qemu-system-x86_64", *_machine(image), *_topology()], cwd=folder) as qemu:
        try:
            yield Guest(folder)
        finally:
            qemu.kill()


def _machine(image):
    options = """
        -accel tcg -machine q35 -cpu Nehalem -m 3G -smp 4,sockets=2,cores=2,threads=1
        -nodefaults -display none -no-reboot
        -uuid 5f1c7a52-93be-4d08-a6e1-7b20c4d9e3f6 -smbios type=1,serial=LAB7731942
        -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
        -serial file:console.log -qmp unix:monitor,server=on,wait=off
        -chardev socket,id=agent,path=agent,server=on,wait=off -device virtio-serial-pci,bus=pcie.0
        -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0
        -fsdev local,id=lab,path=share,security_model=none,readonly=on
        -device virtio-9p-pci,fsdev=lab,mount_tag=lab,bus=pcie.0
        -device virtio-blk-pci,drive=root,bus=pcie.0
    """
    return [
        *options.split(),
        *("-drive", f"file={image}/root.img,format=raw,if=none,id=root,snapshot=on"),
        *("-kernel", image / "vmlinuz", "-initrd", image / "initrd"),
        *("-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off panic=-1"),
    ]


def _topology():
    """Two NUMA nodes a socket. The first of each has a switch with two stand-in GPUs and a NIC."""
    options = ""
    for n in range(4):
        options += f"""
            -object memory-backend-ram,id=memory{n},size=768M -numa node,nodeid={n},memdev=memory{n},cpus={n}
            -device pxb-pcie,id=host{n},bus=pcie.0,bus_nr={32 * (n + 1)},numa_node={n}
        """
    for a, b in combinations(range(4), 2):
        options += f" -numa dist,src={a},dst={b},val={12 if a // 2 == b // 2 else 32}"
    for s in range(2):
        options += f" -device pcie-root-port,id=root{s},bus=host{2 * s},chassis={s + 1}"
        options += f" -device x3130-upstream,id=up{s},bus=root{s}"
        for port in range(3):
            options += f" -device xio3130-downstream,id=down{s}{port},bus=up{s},chassis={s + 1},slot={port + 1}"
        options += f"""
            -device bochs-display,id=gpu{2 * s},bus=down{s}0,romfile=
            -device bochs-display,id=gpu{2 * s + 1},bus=down{s}1,romfile=
            -netdev hubport,id=net{s},hubid=0 -device virtio-net-pci,netdev=net{s},bus=down{s}2,romfile=
        """
    return options.split()
