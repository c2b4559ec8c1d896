"""What is kept of one node's measurements."""

from msgspec import Struct, field

from topowatch.drift.series import Series

DAY = 86400
SILENT_DAYS, PAIR_SILENT_DAYS = 7, 45
SILENT_CYCLES = 10


class PairResult(Struct, frozen=True, array_like=True):
    level: float
    time: float
    device: str | None
    """The partner's adapter."""


class Track(Struct, array_like=True):
    """A series, and what it measures."""

    probe: str
    slots: tuple[str, ...] = ()
    parameters: str = ""
    series: Series = field(default_factory=Series)
    device: str | None = None
    """The name at the latest sample, by which its partners know it."""
    time: float = 0.0
    cycle: int = 0
    nominal: float = 0.0
    pinned: bool = True
    partners: dict[str, PairResult] = {}
    """The latest result with each of the latest partners. Empty unless the series is node to node."""


class Watch(Struct, omit_defaults=True):
    """One node's series, by key."""

    tracks: dict[str, Track] = {}
    time: float = 0.0
    cycle: int = 0
    """The time and number of the latest report with samples."""
    accepted_blame: dict[str, float] = {}
    """By slot, the node-to-node bandwidth that an operator accepted."""

    def live(self) -> dict[str, Track]:
        """The series that are still being probed."""
        return {
            key: track
            for key, track in self.tracks.items()
            if not self.left_out(track, PAIR_SILENT_DAYS if track.partners else SILENT_DAYS)
        }

    def left_out(self, track: Track, days: int) -> bool:
        """Whether other series have long been probed without it. A node that is too busy to probe forgets nothing."""
        return self.cycle - track.cycle >= SILENT_CYCLES and self.time - track.time > days * DAY
