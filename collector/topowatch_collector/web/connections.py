"""Bounds on what a connection may hold before anybody has looked at its token. uvicorn sets none."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 30.0
"""For a whole request to arrive."""
MAX_UNFINISHED = 4096
MAX_HEAD_BYTES = 32 * 2**10
MAX_HEADERS = 100
MAX_PIPELINED = 8


class BoundedProtocol(HttpToolsProtocol):
    _unfinished: ClassVar[dict["BoundedProtocol", asyncio.TimerHandle]] = {}
    """Those that owe a request or the rest of one, oldest first."""
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._expect_request()
        self._head_bytes += len(data)
        super().data_received(data)
        too_many = len(self.headers or ()) > MAX_HEADERS or len(self.pipeline) > MAX_PIPELINED
        if too_many or self._head_bytes > MAX_HEAD_BYTES:
            self._cut_off()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        # After an early answer, uvicorn would leave the connection open for good.
        if not self.cycle.response_complete:
            self._stop_waiting()
        super().on_message_complete()

    def shutdown(self) -> None:
        """Only whole requests are answered before a stop. The rest of one might never come."""
        if self in self._unfinished:
            self._cut_off()
        else:
            super().shutdown()

    def _expect_request(self) -> None:
        if self not in self._unfinished:
            # The oldest goes, not the newest: an agent sends its request at once, and so always finds room.
            if len(self._unfinished) >= MAX_UNFINISHED:
                next(iter(self._unfinished))._cut_off()
            self._unfinished[self] = self.loop.call_later(REQUEST_SECONDS, self._cut_off)

    def _stop_waiting(self) -> None:
        if deadline := self._unfinished.pop(self, None):
            deadline.cancel()

    def _cut_off(self) -> None:
        self._stop_waiting()
        self.transport.abort()
