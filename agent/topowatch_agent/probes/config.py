"""The `[probes]` table of the agent's configuration."""

from typing import Annotated

from msgspec import Meta

from topowatch.configfile import Settings
from topowatch_agent.probes import PROBES


class CustomProbe(Settings, frozen=True):
    name: Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_-]{0,23}\Z")]
    """Names the series. The command, which may hold addresses, never leaves the node."""
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    format: str

    def __post_init__(self) -> None:
        from topowatch.benchmarks import FORMATS

        if self.format not in FORMATS:
            raise ValueError(f"no format {self.format!r}; there are {', '.join(FORMATS)}")


class ProbeConfig(Settings, frozen=True):
    run: tuple[str, ...] = ("ib-write",)
    custom: Annotated[tuple[CustomProbe, ...], Meta(max_length=16)] = ()
    interval_seconds: Annotated[float, Meta(ge=1, le=30 * 86400)] = 3600
    duration_seconds: Annotated[int, Meta(ge=1, le=60)] = 4
    """Of one RDMA or Slingshot run."""
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 120
    busy_gbps: Annotated[float, Meta(ge=0)] = 1
    """RDMA traffic on one port above which the node is busy."""
    gpu_daemons: tuple[str, ...] = ()
    """Programs that may hold a GPU on an idle node, beside the usual monitoring daemons."""
    pair_port: Annotated[int, Meta(ge=1024, le=65535)] = 18600
    """The TCP port on which nodes meet."""

    def __post_init__(self) -> None:
        for name in self.run:
            if name not in PROBES:
                raise ValueError(f"run: no probe {name!r}; there are {', '.join(PROBES)}")
        if len({probe.name for probe in self.custom}) < len(self.custom):
            raise ValueError("two custom probes have the same name")
        if self.timeout_seconds <= self.duration_seconds:
            raise ValueError("timeout_seconds must be more than duration_seconds")
