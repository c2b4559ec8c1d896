"""The machine that the agent looks at."""

from dataclasses import dataclass
from pathlib import Path

from topowatch.formats.sysfs.files import boot_id, seconds_since_boot
from topowatch_agent.runner import Runner

ACS_DIR = Path("/run/topowatch-acs")


@dataclass(frozen=True)
class Host:
    root: Path
    """Where `sys/`, `proc/` and `etc/` are."""
    runner: Runner
    exclude: tuple[str, ...] = ()
    """PCI addresses and adapter names, or globs of them, that are never read."""
    gpu_vendors: tuple[str, ...] = ()
    """Further PCI vendor ids, such as `1234`, whose display devices count as GPUs."""
    state_dir: Path | None = None
    """Where the error counters' last values are kept. Without one, no rise is seen."""
    runtime_dir: Path | None = None
    """Where jobs pause the probes."""
    acs_dir: Path = ACS_DIR
    """Where the privileged ACS reader leaves its file."""
    mesh_layout_file: Path | None = None

    def seconds_since_boot(self) -> float | None:
        return seconds_since_boot(self.root)

    def boot_id(self) -> str | None:
        return boot_id(self.root)
