"""Request bodies, read within bounds, and JSON answers."""

import zlib
from collections.abc import Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from topowatch.api import Refusal

GZIP = 16 + zlib.MAX_WBITS
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is over {limit:,} bytes")
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "the body must be plain or gzip")
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > limit:
            raise too_large
    if encoding == "identity":
        return bytes(received)
    inflater = zlib.decompressobj(GZIP)
    try:
        body = inflater.decompress(received, limit + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not gzip: {error}") from None
    if len(body) > limit:
        raise too_large
    if not inflater.eof or inflater.unused_data:
        raise HTTPException(400, "the gzip body is cut short, or has more after its end")
    return body


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_response(Refusal(message), status, headers)
