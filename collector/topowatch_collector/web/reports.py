"""`POST /api/v1/reports`."""

import random

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from topowatch.errors import InputError
from topowatch.wire import MAX_BODY_BYTES, WIRE_VERSION, Batch
from topowatch_collector.ingest import FleetFullError
from topowatch_collector.intake import BusyError
from topowatch_collector.service import Service
from topowatch_collector.web.access import Access
from topowatch_collector.web.bodies import JSON_ERRORS, json_response, read_body

RETRY_SECONDS = (5, 60)
_BATCH = msgspec.json.Decoder(Batch)


class _Versioned(msgspec.Struct):
    version: int


class _AnyBatch(msgspec.Struct):
    """All that every wire version has in common."""

    reports: list[_Versioned]


def retry_later() -> dict[str, str]:
    """Spread out, so that those who were turned away together do not come back together."""
    return {"Retry-After": str(random.randint(*RETRY_SECONDS))}


async def take_reports(service: Service, access: Access, request: Request) -> Response:
    metrics, reason = service.own_metrics, "unauthorized"
    try:
        access.require(request, "agent")
        reason = "invalid"
        body = await read_body(request, MAX_BODY_BYTES)
        batch = _decode(body)
        reason = "failed"
        taken = await service.intake.submit(batch, len(body))
    except (BusyError, FleetFullError) as error:
        metrics.refused.labels("busy").inc()
        raise HTTPException(503, str(error), retry_later()) from None
    except InputError as error:
        metrics.refused.labels("invalid").inc()
        raise HTTPException(422, str(error)) from None
    except Exception:
        metrics.refused.labels(reason).inc()
        raise
    metrics.reports.inc(taken.reports)
    return json_response(taken.receipt, 409 if taken.receipt.missing else 200)


def _decode(body: bytes) -> Batch:
    if b"\\u0000" in body:
        raise InputError("a report may not hold the character NUL")
    try:
        try:
            batch = _BATCH.decode(body)
        except msgspec.ValidationError:
            _check_version(msgspec.json.decode(body, type=_AnyBatch))
            raise
    except JSON_ERRORS as error:
        raise HTTPException(400, f"not a batch of reports: {error}") from None
    _check_version(batch)
    return batch


def _check_version(batch: Batch | _AnyBatch) -> None:
    for report in batch.reports:
        if report.version != WIRE_VERSION:
            raise HTTPException(426, f"wire version {report.version} is not this collector's {WIRE_VERSION}")
