"""Connects to all partners before the first round, so that those who never come cost one deadline in all."""

import hmac
import ipaddress
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from topowatch.errors import ConfigError
from topowatch_agent.probes.pairs.link import Link
from topowatch_agent.probes.pairs.roster import Roster

RETRY_SECONDS = 0.2
STEP_SECONDS = 1.5
"""The most that one unanswered call, or one silent caller, holds up the others."""


@contextmanager
def roll_call(roster: Roster, port: int, deadline: float, meanwhile: Callable[[], None]) -> Iterator[dict[str, Link]]:
    """A link to each partner that came. Of two partners, the earlier in the list calls."""
    partners, links = roster.partners(), dict[str, Link]()
    callers = {host: roster.token(host, roster.me).encode() for host in partners if host < roster.me}
    end = time.monotonic() + deadline
    try:
        with _listener(roster.me, port) as listener:
            while len(links) < len(partners) and time.monotonic() < end:
                meanwhile()
                for host in partners:
                    if host not in callers and host not in links:
                        with suppress(OSError, UnicodeError):
                            links[host] = Link(_call(host, port, roster.token(roster.me, host)), deadline)
                for host, connection in _answer(listener, callers, end):
                    with suppress(OSError):
                        links[host] = Link(connection, deadline)
        yield links
    finally:
        for link in links.values():
            link.close()


def _listener(me: str, port: int) -> socket.socket:
    """On every address, unless the list gives one: on a node itself, its name may resolve to loopback."""
    address = ""
    with suppress(ValueError):
        address = str(ipaddress.IPv4Address(me))
    try:
        listener = socket.create_server((address, port))
    except OSError as error:
        raise ConfigError(f"cannot listen on probes.pair_port {port}: {error.strerror}") from None
    listener.settimeout(RETRY_SECONDS)
    return listener


def _call(host: str, port: int, token: str) -> socket.socket:
    connection = socket.socket()
    try:
        connection.settimeout(STEP_SECONDS)
        connection.connect((host, port))
        connection.sendall(token.encode())
    except BaseException:
        connection.close()
        raise
    return connection


def _answer(listener: socket.socket, callers: dict[str, bytes], end: float) -> Iterator[tuple[str, socket.socket]]:
    """The partners among those who are calling now."""
    while time.monotonic() < end:
        try:
            connection, token = listener.accept()[0], b""
        except OSError:
            return
        connection.settimeout(STEP_SECONDS)
        with suppress(OSError):
            token = connection.recv(max(map(len, callers.values()), default=1))
        if host := next((host for host, known in callers.items() if hmac.compare_digest(token, known)), None):
            yield host, connection
        else:
            connection.close()
