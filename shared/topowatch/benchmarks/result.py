"""What every benchmark's output is read into."""

from msgspec import Struct

from topowatch.errors import InputError
from topowatch.fields import Record

GBPS_PER_MB = 0.008
GBPS_PER_MIB = 8 * 2**20 / 1e9
GBPS_PER_GB = 8
SATURATION_SHARE = 0.95


class ZeroResultError(InputError):
    """The benchmark ran to its end and measured nothing but zeros."""


class Row(Record, frozen=True):
    """One measured line or cell: a bandwidth in 10^9 bit/s, or a latency."""

    bytes: int | None
    gbps: float | None = None
    usec: float | None = None
    source: str | None = None
    """Where a copy starts, by the tool's own numbering: `GPU0`, `CPU1`. None where it has no single start."""
    target: str | None = None


class Result(Struct, frozen=True, kw_only=True):
    """One table of one run."""

    format: str = ""
    test: str
    variant: str | None = None
    """Tells apart the tables of one test, such as `in-place` and `out-of-place`."""
    device: str | None = None
    bidirectional: bool = False
    mtu: int | None = None
    qps: int | None = None
    addresses: dict[str, str] = {}
    """The PCI address of each source and target for which the tool prints one."""
    saturation_bytes: int | None = None
    rows: tuple[Row, ...]


def saturation_bytes(rows: tuple[Row, ...]) -> int | None:
    """The smallest size that reaches 95% of the best row. None unless the rows are a bandwidth sweep."""
    points = [(row.bytes, row.gbps) for row in rows if row.bytes and row.gbps]
    if len({size for size, _ in points}) < 2:
        return None
    enough = SATURATION_SHARE * max(gbps for _, gbps in points)
    return min(size for size, gbps in points if gbps >= enough)
