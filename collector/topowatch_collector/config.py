"""The collector's settings. It needs none."""

from typing import Annotated

from msgspec import Meta

from topowatch.configfile import Settings

Days = Annotated[int, Meta(ge=1, le=36500)]


class CollectorConfig(Settings, frozen=True):
    state_dir: str | None = None
    listen: str = "127.0.0.1:9473"
    database: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    site_provides_tls: bool = False
    stale_after_intervals: Annotated[float, Meta(ge=1.5, le=1000)] = 3.0
    per_device_series: bool = False
    sample_days: Days = 30
    history_days: Days = 400
    max_nodes: Annotated[int, Meta(ge=1)] = 200_000
    max_growth_gib_per_day: Annotated[float, Meta(gt=0)] = 8.0
