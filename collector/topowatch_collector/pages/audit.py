"""The placement audit."""

from typing import Annotated

from msgspec import Meta, Struct, structs

from topowatch.api import Remark
from topowatch.audit import GENERAL_FIXES, AuditQuery
from topowatch.drift.state import DAY
from topowatch.placement.verdict import GRADES
from topowatch_collector.audit.usage import audit
from topowatch_collector.site import Site


class Range(Struct, frozen=True):
    days: Annotated[int, Meta(ge=1, le=400)] = 1
    now: bool = False
    cohort: Remark | None = None
    node: Remark | None = None


def context(site: Site, query: Range) -> dict[str, object]:
    since = None if query.now else site.clock() - query.days * DAY
    return {
        "audit": audit(site, AuditQuery(since=since, now=query.now, cohort=query.cohort, node=query.node)),
        "grades": GRADES,
        "amounts": structs.astuple,
        "fixes": GENERAL_FIXES,
    }
