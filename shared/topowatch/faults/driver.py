"""GPUs that are on the bus, but that their driver cannot use."""

from collections.abc import Iterator

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.problem import Problem


def unlisted_gpus(scene: Scene) -> Iterator[Problem]:
    """Only beside a listed GPU of the same model: a display adapter may well have another driver."""
    working = {gpu.pci_id for gpu in scene.topology.gpus if gpu.listed}
    for gpu in scene.topology.gpus:
        if gpu.listed is False and gpu.pci_id in working:
            what = "this GPU is on the PCI bus, but its driver does not list it"
            step = advice.driver(gpu.vendor)
            yield fault("unlisted", "critical", [gpu], what, expected="listed", observed="not listed", step=step)


def fabric_not_ready(scene: Scene) -> Iterator[Problem]:
    waiting = [gpu for gpu in scene.topology.gpus if gpu.fabric in ("pending", "failed")]
    if waiting:
        observed = " and ".join(sorted({str(gpu.fabric) for gpu in waiting}))
        what = f"not registered with the NVLink fabric ({observed})"
        step = "Run `systemctl status nvidia-fabricmanager`; its version must match the driver's."
        yield fault("fabric", "critical", waiting, what, expected="ready", observed=observed, step=step)
