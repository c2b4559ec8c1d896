"""The JSON API. An endpoint is a typed function and a line in `ENDPOINTS`.

A function takes the site, and any of `node` from the path, `query` from the query string and `body`.
"""

from collections.abc import Callable
from typing import Any, Literal, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from topowatch.api import Remark, Role
from topowatch.errors import InputError
from topowatch_collector import actions, queries
from topowatch_collector.audit.groups import groups
from topowatch_collector.audit.usage import audit, jobs, placements
from topowatch_collector.site import Site
from topowatch_collector.web.access import Access
from topowatch_collector.web.bodies import JSON_ERRORS, json_response, read_body

ROOT = "/api/v1"
MAX_ACTION_BYTES = 65536


class Endpoint:
    def __init__(self, method: Literal["GET", "POST"], path: str, function: Callable[..., object]) -> None:
        self.method, self.path, self.function = method, ROOT + path, function
        self.role: Role = "read" if method == "GET" else "admin"
        self.types = get_type_hints(function)

    async def answer(self, site: Site, access: Access, request: Request) -> Response:
        access.require(request, self.role)
        body = await read_body(request, MAX_ACTION_BYTES) if "body" in self.types else b""
        try:
            arguments = self._arguments(request, body)
        except JSON_ERRORS as error:
            raise InputError(str(error)) from None
        return await run_in_threadpool(lambda: json_response(self.function(site, **arguments)))

    def _arguments(self, request: Request, body: bytes) -> dict[str, Any]:
        arguments = {name: msgspec.convert(value, Remark) for name, value in request.path_params.items()}
        if "query" in self.types:
            arguments["query"] = msgspec.convert(dict(request.query_params), self.types["query"], strict=False)
        elif request.query_params:
            raise InputError("this takes no query string")
        if "body" in self.types:
            arguments["body"] = msgspec.json.decode(body.strip() or b"{}", type=self.types["body"])
        return arguments


ENDPOINTS = (
    Endpoint("GET", "/findings", queries.findings),
    Endpoint("GET", "/actions", queries.actions),
    Endpoint("GET", "/fleet", queries.fleet),
    Endpoint("GET", "/silences", queries.silences),
    Endpoint("GET", "/nodes", queries.nodes),
    Endpoint("GET", "/nodes/{node}", queries.node),
    Endpoint("GET", "/nodes/{node}/topology", queries.topology),
    Endpoint("GET", "/nodes/{node}/history", queries.node_history),
    Endpoint("GET", "/nodes/{node}/measurements", queries.measurements),
    Endpoint("POST", "/nodes/{node}/accept", actions.accept),
    Endpoint("POST", "/nodes/{node}/silence", actions.silence),
    Endpoint("POST", "/nodes/{node}/pin", actions.pin),
    Endpoint("POST", "/nodes/{node}/retire", actions.retire),
    Endpoint("GET", "/placements", placements),
    Endpoint("GET", "/audit", audit),
    Endpoint("GET", "/audit/jobs", jobs),
    Endpoint("GET", "/audit/groups", groups),
    Endpoint("GET", "/cohorts", queries.cohorts),
    Endpoint("POST", "/cohorts/accept", actions.accept_change),
    Endpoint("POST", "/cohorts/silence", actions.silence_cohort),
    Endpoint("POST", "/cohorts/unpin", actions.unpin),
)
