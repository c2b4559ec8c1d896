"""Request bodies, read within bounds, and JSON answers."""

import zlib
from collections.abc import Callable, Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from topowatch.api import Refusal

GZIP = 16 + zlib.MAX_WBITS
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class TooLargeError(HTTPException):
    def __init__(self, limit: int) -> None:
        super().__init__(413, f"the body is over {limit:,} bytes")


async def read_body(request: Request, limit: int) -> bytes:
    return inflated(request, await receive(request, limit), limit)


async def receive(request: Request, limit: int, hold: Callable[[int], object] = int) -> bytes:
    """The body as it was sent. `hold` is told the size of each piece, and may refuse it."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(limit)
    received = bytearray()
    async for chunk in request.stream():
        hold(len(chunk))
        received += chunk
        if len(received) > limit:
            raise TooLargeError(limit)
    return bytes(received)


def inflated(request: Request, received: bytes, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, "the body must be plain or gzip")
    body = _gunzipped(received, limit) if encoding == "gzip" else received
    if len(body) > limit:
        raise TooLargeError(limit)
    return body


def _gunzipped(received: bytes, limit: int) -> bytes:
    """Stops one byte past the limit."""
    inflater = zlib.decompressobj(GZIP)
    try:
        body = inflater.decompress(received, limit + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not gzip: {error}") from None
    if len(body) <= limit and (not inflater.eof or inflater.unused_data):
        raise HTTPException(400, "the gzip body is cut short, or has more after its end")
    return body


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_response(Refusal(message), status, headers)
