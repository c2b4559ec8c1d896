"""`POST /api/v1/reports`."""

import random
from contextlib import suppress

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from topowatch.errors import InputError
from topowatch.wire import MAX_BODY_BYTES, WIRE_VERSION, Batch
from topowatch_collector.allowances import TooFastError
from topowatch_collector.ingest import FleetFullError, Taken
from topowatch_collector.intake import ROUTINE_BYTES, BusyError, Intake, is_routine
from topowatch_collector.service import Service
from topowatch_collector.web.access import Access
from topowatch_collector.web.bodies import JSON_ERRORS, TooLargeError, inflated, json_response, receive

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
    metrics = service.own_metrics
    try:
        access.require(request, "agent")
        with service.intake.room() as hold:
            taken = await _submit(service.intake, request, await receive(request, MAX_BODY_BYTES, hold))
    except (BusyError, FleetFullError, TooFastError) as error:
        metrics.refused.labels("busy").inc()
        raise HTTPException(429 if isinstance(error, TooFastError) else 503, str(error), retry_later()) from None
    except InputError as error:
        metrics.refused.labels("invalid").inc()
        raise HTTPException(422, str(error)) from None
    except HTTPException as error:
        metrics.refused.labels("unauthorized" if error.status_code == 401 else "invalid").inc()
        raise
    except Exception as error:
        metrics.refused.labels("invalid" if isinstance(error, ClientDisconnect) else "failed").inc()
        raise
    metrics.reports.inc(taken.reports)
    return json_response(taken.receipt, 409 if taken.receipt.missing else 200)


async def _submit(intake: Intake, request: Request, received: bytes) -> Taken:
    """What waits for the slow lane stays compressed meanwhile."""
    if routine := _routine(request, received):
        return await intake.submit(*routine)
    async with intake.slow_lane():
        body = inflated(request, received, MAX_BODY_BYTES)
        return await intake.submit(_decode(body), len(body))


def _routine(request: Request, received: bytes) -> tuple[Batch, int] | None:
    with suppress(TooLargeError):
        body = inflated(request, received, ROUTINE_BYTES)
        if is_routine(batch := _decode(body)):
            return batch, len(body)
    return None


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
