"""The OpenAPI document, made from the types that the routes take and give."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from topowatch.api import Identity, Refusal
from topowatch.inventory import Inventory
from topowatch.version import __version__
from topowatch.wire import Batch, Receipt
from topowatch_collector.web.api import ENDPOINTS, ROOT

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"
_TOKENS = {
    "agent": "The collector's `agent.token`.",
    "read": "`read.token` or `admin.token`. A collector that listens on loopback is read without one.",
    "admin": "`admin.token`.",
}


class Operation(NamedTuple):
    method: str
    path: str
    name: str
    description: str
    roles: tuple[str, ...]
    types: dict[str, Any]
    """`return`, and any of `query` and `body`."""


def operations() -> Iterator[Operation]:
    yield Operation(
        "POST",
        f"{ROOT}/reports",
        "reports",
        "Take one node's reports, all or none.",
        ("agent",),
        {"body": Batch, "return": Receipt},
    )
    yield Operation("GET", f"{ROOT}/whoami", "whoami", "The token's role.", tuple(_TOKENS), {"return": Identity})
    for endpoint in ENDPOINTS:
        function = endpoint.function
        types = {name: hint for name, hint in endpoint.types.items() if name in ("query", "body", "return")}
        yield Operation(
            endpoint.method, endpoint.path, function.__name__, function.__doc__ or "", (endpoint.role,), types
        )


@cache
def document() -> Json:
    types = list(dict.fromkeys([Refusal, Inventory, *(hint for each in operations() for hint in each.types.values())]))
    references, schemas = _portable(msgspec.json.schema_components(types, ref_template=_REFERENCE))
    reference_to = dict(zip(types, references, strict=True))
    paths: Json = {}
    for operation in operations():
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, reference_to, schemas)
    # The wire type keeps these as raw bytes, since they are hashed as they came.
    schemas["Batch"]["properties"]["inventories"]["additionalProperties"] = reference_to[Inventory]
    paths[f"{ROOT}/reports"]["post"]["responses"]["409"] = {
        "description": "Nothing was committed. Send the batch again with the `missing` inventories.",
        **_content(reference_to[Receipt]),
    }
    tokens = {role: {"type": "http", "scheme": "bearer", "description": text} for role, text in _TOKENS.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "topowatch collector", "version": __version__, "description": "Times are Unix seconds."},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": tokens},
    }


def _describe(operation: Operation, reference_to: dict[Any, Json], schemas: Json) -> Json:
    types = operation.types
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    described = {
        "operationId": operation.name,
        "summary": operation.description.partition("\n")[0],
        "security": [{role: []} for role in operation.roles],
        "parameters": parameters,
        "responses": {
            "200": {"description": "The answer.", **_content(reference_to[types["return"]])},
            "default": {"description": "A refusal, with its cause.", **_content(reference_to[Refusal])},
        },
    }
    if "query" in types:
        query = schemas[types["query"].__name__]
        parameters += (
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        )
    if "body" in types:
        required = bool(schemas[types["body"].__name__]["required"])
        described["requestBody"] = {"required": required, **_content(reference_to[types["body"]])}
    return described


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _portable(value: Any) -> Any:
    """With the anchors of patterns as JSON Schema spells them. To its readers, Python's `\\A` is the letter A."""
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    return re.sub(r"\A\\A(.*)\\Z\Z", r"^\1$", value) if isinstance(value, str) else value
