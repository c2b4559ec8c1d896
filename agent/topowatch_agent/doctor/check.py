from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "failed"]
    """`failed`: reports do not arrive, or a source is broken. `warning`: some faults would go unseen."""
    detail: str
    remedy: str | None = None
