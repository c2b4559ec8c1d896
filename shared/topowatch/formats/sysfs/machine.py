"""What kind of machine it is."""

import re
from pathlib import Path

from topowatch.fields import MAX_TEXT
from topowatch.formats.sysfs.files import attribute
from topowatch.inventory import Machine

_GUESTS = r"QEMU|KVM|VMware|Virtual Machine|VirtualBox|OpenStack|Google Compute Engine|Amazon EC2 (?!.*\.metal)"


def dmi(root: Path, name: str) -> str | None:
    return attribute(root / "sys/class/dmi/id", name) or attribute(root / "sys/devices/virtual/dmi/id", name)


def read_machine(root: Path) -> Machine | None:
    model = " ".join(filter(None, (dmi(root, "sys_vendor"), dmi(root, "product_name"))))
    model = model or attribute(root, "sys/firmware/devicetree/base/model") or ""
    cpu = _first_cpu(root)
    if not model and not cpu:
        return None
    arm_core = " ".join(cpu[key] for key in ("CPU implementer", "CPU part") if key in cpu)
    cpu_model = cpu.get("model name") or cpu.get("cpu") or (arm_core and f"Arm {arm_core}")
    # Only x86 has a flag for it.
    virtual = "hypervisor" in cpu["flags"].split() if "flags" in cpu else bool(re.search(_GUESTS, model))
    return Machine(model[:MAX_TEXT] or None, cpu_model[:MAX_TEXT] or None, virtual)


def _first_cpu(root: Path) -> dict[str, str]:
    # The kernel builds the file as it is read, which takes long for hundreds of CPUs.
    try:
        with open(root / "proc/cpuinfo", errors="replace") as file:
            block = file.read(8192).partition("\n\n")[0]
    except OSError:
        return {}
    lines = (line.partition(":") for line in block.splitlines())
    return {key.strip(): " ".join(value.split()) for key, _, value in lines}
