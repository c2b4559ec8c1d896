"""Which of a node's GPUs a list of numbers, names or addresses means, or a job's environment."""

import re
from collections.abc import Mapping, Sequence

from topowatch.cpulist import parse_cpulist
from topowatch.errors import InputError
from topowatch.fields import address_order, pci_address
from topowatch.placement.drivers import DriverGpu, driver_gpus
from topowatch.text import counted
from topowatch.topology import Gpu, Topology

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
SLURM = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS")
VARIABLES = (CUDA, HIP, ROCR, *SLURM)
GROUP_HELP = "GPU numbers, names, PCI addresses or UUIDs; `all`; `visible`; or the name of a variable such as " + CUDA

Environ = Mapping[str, str]


def resolve_group(topology: Topology, spec: str, environ: Environ, root: str = "/") -> tuple[str, ...]:
    """The names of the GPUs that `spec` means (see `GROUP_HELP`). Its numbers are the node's, as `topo` shows them."""
    spec = spec.strip()
    if spec == "all":
        return tuple(gpu.name for gpu in topology.gpus)
    if spec == "visible":
        return visible_gpus(topology, environ, root)
    if (variable := spec.removeprefix("$")) in VARIABLES:
        if variable not in environ:
            raise InputError(f"{variable} is not set")
        return tuple(dict.fromkeys(_View(topology, environ, root).named_by(variable)))
    words = spec.replace(",", " ").split()
    if not words:
        raise InputError("the group names no GPU")
    names = [name for word in words for name in _named(topology, word, root)]
    if twice := [name for position, name in enumerate(names) if name in names[:position]]:
        raise InputError(f"the group names {twice[0]} twice")
    return tuple(names)


def visible_gpus(topology: Topology, environ: Environ, root: str = "/") -> tuple[str, ...]:
    """The GPUs that a program started now would see, in its order. One stands once for each partition it sees."""
    return tuple(_View(topology, environ, root).visible())


def selecting_variables(
    topology: Topology, names: Sequence[str], environ: Environ, root: str = "/"
) -> dict[str, str | None]:
    """What shows a program just these GPUs, numbered as its runtime counts them here. None is to be unset."""
    view = _View(topology, environ, root)
    if not view.variables:
        return {}
    variable = ROCR if any(gpu.vendor == "amd" for gpu in view.gpus) else CUDA
    counted_here = view.counted(variable)
    if outside := [name for name in names if name not in counted_here]:
        raise InputError(f"this process may not use {outside[0]}, so {variable} has no number for it")
    numbers = ",".join(str(number) for number, name in enumerate(counted_here) if name in names)
    if variable == ROCR:
        return {ROCR: numbers, HIP: None, CUDA: None}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", CUDA: numbers}


def _runtime_variables(topology: Topology, environ: Environ) -> tuple[str, ...]:
    """Those that this node's GPU runtime obeys, the last to apply first. Slurm sets every vendor's."""
    vendors = {gpu.vendor for gpu in topology.gpus}
    if "nvidia" in vendors or ("amd" not in vendors and CUDA in environ):
        return (CUDA,)
    return () if vendors == {"intel"} else (HIP, CUDA, ROCR)


def working_gpus(topology: Topology) -> list[Gpu]:
    """Those that the vendor's tool counts, in its order."""
    gpus = [gpu for gpu in topology.gpus if not gpu.passthrough and gpu.listed is not False]
    return sorted(gpus, key=lambda gpu: address_order(gpu.pci or "")) if all(gpu.pci for gpu in gpus) else gpus


def _named(topology: Topology, word: str, root: str) -> list[str]:
    if re.fullmatch(r"[0-9]+(-[0-9]+)?", word):
        return [name for n in sorted(parse_cpulist(word)) for name in _named(topology, f"GPU{n}", root)]
    if _is_uuid(word):
        return [_View(topology, {}, root).by_uuid(word)]
    for gpu in topology.gpus:
        if word.lower() == gpu.name.lower() or (gpu.pci and gpu.pci == pci_address(word)):
            return [gpu.name]
    raise InputError(f"this node has no {word}; its GPUs are {', '.join(g.name for g in topology.gpus) or 'none'}")


def _is_uuid(word: str) -> bool:
    return word.startswith(("GPU-", "MIG-"))


class _View:
    """The node from inside one process. The driver is believed first, and the environment where it says nothing."""

    def __init__(self, topology: Topology, environ: Environ, root: str) -> None:
        self.environ = environ
        self.variables = _runtime_variables(topology, environ)
        # CUDA does not count another vendor's GPU beside its own.
        counts = [gpu for gpu in topology.gpus if gpu.vendor == "nvidia"] or topology.gpus
        self.gpus = [gpu for gpu in working_gpus(topology) if gpu in counts]
        self.name_at = {gpu.pci: gpu.name for gpu in counts}
        self.driver: list[DriverGpu] = [gpu for gpu in driver_gpus(root) if gpu.pci in self.name_at]
        self.usable = [self.name_at[gpu.pci] for gpu in self.driver if gpu.usable]

    def visible(self) -> list[str]:
        for variable in self.variables:
            if variable in self.environ:
                return self.named_by(variable)
        if self.driver and not self.usable:
            raise InputError("this process may open no GPU; was the job given one?")
        slurm = self._slurm_variable()
        if slurm and not self.driver:
            return self.named_by(slurm)
        return self.usable or [gpu.name for gpu in self.gpus]

    def named_by(self, variable: str) -> list[str]:
        if variable in SLURM:
            return self._allocated(variable)
        words = self._words(variable)
        numbered = self._numbered(variable) if any(word.isdecimal() for word in words) else []
        return [self.by_uuid(word) if _is_uuid(word) else self._pick(variable, word, numbered) for word in words]

    def counted(self, variable: str) -> list[str]:
        """The GPUs that the runtime counts before any variable filters them."""
        return self.usable if self.driver else self._inferred(variable)

    def by_uuid(self, word: str) -> str:
        prefix = word.removeprefix("MIG-").partition("/")[0].lower()
        names = {self.name_at[gpu.pci] for gpu in self.driver if (gpu.uuid or "").lower().startswith(prefix)}
        if not prefix.startswith("gpu-"):
            names = set(self.usable)
            if len(names) != 1:
                raise InputError("a MIG instance's UUID does not tell its GPU; name the GPU by number or PCI address")
        if len(names) != 1:
            raise InputError(f"{word} is the UUID of {counted(len(names), 'GPU')} that the driver shows here")
        return names.pop()

    def _words(self, variable: str) -> list[str]:
        value = self.environ[variable]
        words = [word.strip() for word in value.split(",") if word.strip()]
        if not words or words[0] in ("-1", "NoDevFiles"):
            raise InputError(f"{variable}={value} leaves no GPU visible")
        for word in words:
            if not re.fullmatch("[0-9]{1,5}", word) and (variable in SLURM or not _is_uuid(word)):
                raise InputError(f"{variable}={value}: {word!r} is not a GPU's number")
        if len(set(words)) < len(words):
            raise InputError(f"{variable}={value} names a GPU twice")
        return words

    def _pick(self, variable: str, number: str, names: Sequence[str]) -> str:
        if int(number) >= len(names):
            layered = variable in (HIP, CUDA) and self._rocr_applies()
            where = f"{ROCR} leaves" if layered else "this process can count"
            raise InputError(f"{variable} names GPU {number}, but {where} only {counted(len(names), 'GPU')}, from 0")
        return names[int(number)]

    def _numbered(self, variable: str) -> list[str]:
        """The GPUs that the variable's numbers count."""
        if variable != ROCR and self._rocr_applies():
            return self.named_by(ROCR)
        names = self.counted(variable)
        kinds = {(gpu.pci_id, gpu.model) for gpu in self.gpus if gpu.name in names}
        if self.variables == (CUDA,) and len(kinds) > 1 and self.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
            raise InputError("CUDA counts unlike GPUs fastest first; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or use UUIDs")
        return names

    def _inferred(self, variable: str) -> list[str]:
        """With no driver to ask, only Slurm's own list can tell that a device cgroup counts from 0 again."""
        if any(gpu.partitioned and gpu.vendor == "amd" for gpu in self.gpus):
            raise InputError(f"{variable} counts partitions, and no driver here tells which GPU each belongs to")
        whole_node = [gpu.name for gpu in self.gpus]
        slurm = self._slurm_variable()
        if not slurm or variable not in self.environ:
            return whole_node
        allocated = self._allocated(slurm)
        numbers = [int(word) for word in self._words(variable) if word.isdecimal()]
        readings = [
            names
            for names in (whole_node, allocated)
            if all(number < len(names) and names[number] in allocated for number in numbers)
        ]
        both = f"{variable}={self.environ[variable]} and {slurm}={self.environ[slurm]}"
        if not readings:
            raise InputError(f"{both} contradict each other")
        if any(readings[0][number] != readings[-1][number] for number in numbers):
            raise InputError(f"{both} do not tell whether a device cgroup renumbers the GPUs; use PCI addresses")
        return readings[0]

    def _allocated(self, variable: str) -> list[str]:
        """Slurm counts over the whole node: by PCI address where it detects GPUs, else as gres.conf lists them."""
        numbers = sorted(self._words(variable), key=int)
        confined = 0 < len(set(self.usable)) < len(self.gpus)
        if confined and len(self.usable) == len(numbers):
            return self.usable
        if any(gpu.partitioned for gpu in self.gpus):
            raise InputError(f"{variable} counts partitions on this node, not GPUs; use `visible` or PCI addresses")
        minors = [gpu.minor for gpu in sorted(self.driver, key=lambda gpu: address_order(gpu.pci))]
        if confined and minors != sorted(minors):
            raise InputError(f"{variable} is ambiguous: this node's GPU device files are not in PCI order")
        by_address = [gpu.name for gpu in self.gpus]
        order = self.usable if self.usable and not confined else by_address
        return [self._pick(variable, number, order) for number in numbers]

    def _slurm_variable(self) -> str | None:
        return next((variable for variable in SLURM if self.environ.get(variable)), None)

    def _rocr_applies(self) -> bool:
        return ROCR in self.variables and ROCR in self.environ
