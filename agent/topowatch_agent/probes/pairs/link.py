"""The TCP connection between two partners, and what they say on it: one JSON message a line.

Neither end reads a clock but for time-outs. Each waits for the other's next message, however long the other's earlier
meetings take, for as long as a heartbeat shows that it is alive.
"""

import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from topowatch.errors import TopowatchError
from topowatch.fields import FreeText, NodeId, Quantity

HEARTBEATS_PER_DEADLINE = 10
MAX_MESSAGE_BYTES = 2**20


class PeerGoneError(TopowatchError):
    """The partner left, fell silent, or said what it should not."""


class Message(Struct, frozen=True, tag=True):
    pass


class OfferedRail(Struct, frozen=True):
    place: str
    kind: str
    """Only rails of one kind can reach each other."""
    device: FreeText
    nominals: dict[str, Quantity | None]
    """For each probe that can run on it."""


class Offer(Message, frozen=True):
    """Opens a meeting, once the node is through with its earlier ones."""

    token: str
    node: NodeId
    rails: tuple[OfferedRail, ...]


class Serve(Message, frozen=True):
    """Asks for the server of one of the runs that the two share, by its number. None ends the sender's turn."""

    run: int | None


class Listening(Message, frozen=True):
    port: Annotated[int, Meta(ge=1024, le=65535)] | None
    """None where the server did not start."""


class Finished(Message, frozen=True):
    """From the sender: the client has ended. In answer: the receiver stayed idle throughout."""


MessageT = TypeVar("MessageT", bound=Message)


class Link:
    def __init__(self, connection: socket.socket, deadline: float) -> None:
        connection.settimeout(deadline)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.own_address: str = connection.getsockname()[0]
        self.peer_address: str = connection.getpeername()[0]
        self._connection, self._deadline = connection, deadline
        self._received = b""
        self._writing, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._connection.close()

    def send(self, message: Message) -> None:
        try:
            self._write(msgspec.json.encode(message))
        except OSError:
            raise PeerGoneError("it left") from None

    def receive(self, kind: type[MessageT], meanwhile: Callable[[], None]) -> MessageT:
        """`meanwhile` is called ten times a second."""
        heard = time.monotonic()
        while b"\n" not in self._received:
            meanwhile()
            if self._read(0.1):
                heard = time.monotonic()
            elif time.monotonic() - heard > self._deadline:
                raise PeerGoneError("it fell silent")
        line, _, rest = self._received.partition(b"\n")
        self._received = rest.lstrip()
        try:
            return msgspec.json.decode(line, type=kind)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise PeerGoneError(f"its message is not understood: {error}") from None

    def listen(self) -> None:
        """Raises `PeerGoneError` if the partner has left."""
        self._read(0)

    def _read(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        if not poller.poll(1000 * seconds):
            return False
        chunk = b""
        with suppress(OSError):
            chunk = self._connection.recv(2**16)
        self._received = (self._received + chunk).lstrip()
        if not chunk or len(self._received) > MAX_MESSAGE_BYTES:
            raise PeerGoneError("it left")
        return True

    def _write(self, line: bytes) -> None:
        with self._writing:
            self._connection.sendall(line + b"\n")

    def _beat(self) -> None:
        with suppress(OSError):
            while not self._closed.wait(self._deadline / HEARTBEATS_PER_DEADLINE):
                self._write(b"")
