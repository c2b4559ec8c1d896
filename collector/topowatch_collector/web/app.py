"""The routes, and what each kind of error becomes."""

import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial

from isal import isal_zlib
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, gzip_accepted
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from topowatch.api import Identity
from topowatch.errors import InputError, NotFoundError
from topowatch_collector.pages.routes import page_routes
from topowatch_collector.service import Service
from topowatch_collector.store.database import FAILURES, cause_of
from topowatch_collector.web.access import Access
from topowatch_collector.web.api import ENDPOINTS, ROOT
from topowatch_collector.web.bodies import GZIP, json_response, refusal
from topowatch_collector.web.openapi import document
from topowatch_collector.web.reports import retry_later, take_reports

log = logging.getLogger(__name__)


def create_app(service: Service, *, open_to_loopback: bool) -> Starlette:
    site = service.site
    access = Access(site.tokens, open_to_loopback=open_to_loopback)

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        service.start()
        yield
        service.stop()

    routes = [
        Route(f"{ROOT}/reports", partial(take_reports, service, access), methods=["POST"]),
        Route("/-/healthy", _healthy),
        Route("/-/ready", partial(_ready, service)),
        Route("/metrics", partial(_metrics, service, access)),
        Route(f"{ROOT}/whoami", partial(_whoami, access)),
        Route(f"{ROOT}/openapi.json", partial(_openapi, access)),
        *(Route(e.path, partial(e.answer, site, access), methods=[e.method]) for e in ENDPOINTS),
        *page_routes(site, access),
    ]
    errors = (HTTPException, InputError, ClientDisconnect, *FAILURES)
    return Starlette(routes=routes, lifespan=lifespan, exception_handlers=dict.fromkeys(errors, _refuse))


async def _healthy(_request: Request) -> Response:
    return PlainTextResponse("healthy\n")


async def _ready(service: Service, _request: Request) -> Response:
    return PlainTextResponse("not ready: see the log\n", 503) if service.trouble else PlainTextResponse("ready\n")


async def _whoami(access: Access, request: Request) -> Response:
    role = access.role(request)
    return json_response(Identity(role)) if role else refusal(401, "that is not one of this collector's tokens")


def _openapi(access: Access, request: Request) -> Response:
    access.require(request, "read")
    return json_response(document())


async def _metrics(service: Service, access: Access, request: Request) -> Response:
    access.require(request, "read")
    await run_in_threadpool(service.site.view.refresh)
    if gzip_accepted(request.headers.get("accept-encoding", "")):
        headers = {"Content-Encoding": "gzip"}
        return StreamingResponse(_gzipped(service.metrics()), headers=headers, media_type=CONTENT_TYPE_PLAIN_0_0_4)
    return StreamingResponse(service.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gzipped(parts: Iterable[bytes]) -> Iterator[bytes]:
    # zlib, even at its fastest level, would take most of a scrape's time.
    deflater = isal_zlib.compressobj(1, wbits=GZIP)
    yield from filter(None, map(deflater.compress, parts))
    yield deflater.flush()


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail, error.headers)
    if isinstance(error, InputError | ClientDisconnect):
        return refusal(404 if isinstance(error, NotFoundError) else 400, str(error))
    log.error("the database failed: %s", cause_of(error))
    return refusal(503, "the database is not available; see the collector's log", retry_later())
