"""HTTP to the collector: the one module that imports httpx."""

import gzip
import ssl
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from topowatch.errors import ConfigError, TopowatchError
from topowatch.urls import is_loopback
from topowatch.version import __version__
from topowatch.wire import Batch, Receipt, Report

# httpx loads its own command line, with rich and click, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

MAX_RETRY_AFTER = 3600
_TIMEOUT = httpx.Timeout(20, connect=3)
_MAX_REPLY_BYTES = 2**16
_API_TIMEOUT = httpx.Timeout(300, connect=3)
_NEVER = (400, 413, 422)
_REMEDIES = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: give the collector's own URL."),
    **dict.fromkeys((401, 403), "Copy agent.token from the collector's state directory."),
    **dict.fromkeys((200, 404), "Check that the URL is the collector's."),
    426: "The two ends differ in wire version: upgrade the older.",
}
_SEE_LOG = "See the collector's log."
_BAD_CERTIFICATE = "Set ca_file to the CA that signed its certificate, which must hold this name and be in date."
_UNREACHABLE = "Check that the collector runs, and that this node reaches it by this scheme, name and port."
T = TypeVar("T")


class UnavailableError(TopowatchError):
    """Nothing is known to be committed, and a later try may work."""

    def __init__(self, message: str, remedy: str = _SEE_LOG, retry_after: float = 0) -> None:
        super().__init__(message)
        self.remedy, self.retry_after = remedy, retry_after


class RefusedError(TopowatchError):
    """Something in the batch will never be taken."""


class CallError(TopowatchError):
    """The collector refused a call of its API, and said why."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Refusal(msgspec.Struct):
    error: str


class _Identity(msgspec.Struct):
    role: str


class Client:
    """One collector URL. Redirects are not followed, and only https beyond loopback goes through a proxy."""

    def __init__(self, url: str, token: str | None, ca_file: str | None = None) -> None:
        self.url = url
        secure = url.lower().startswith("https:")
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={
                    **({"Authorization": f"Bearer {token}"} if token else {}),
                    "User-Agent": f"topowatch/{__version__}",
                    "Accept-Encoding": "identity",
                },
                verify=trusted(ca_file) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=secure and not is_loopback(url),
            )
        except (httpx.InvalidURL, ImportError, ValueError) as error:
            raise ConfigError(f"collector {url}, or the proxy for it: {error}") from None

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(self, reports: Sequence[Report], inventory: Callable[[str], bytes | None]) -> Receipt:
        """Have one node's reports committed. `inventory` gives the body for a hash that the collector lacks."""
        named = {report.inventory for report in reports}
        bodies: dict[str, msgspec.Raw] = {}
        while (receipt := self.post(Batch(time.time(), tuple(reports), bodies))).missing:
            wanted = named.intersection(receipt.missing).difference(bodies)
            if not wanted:
                raise UnavailableError(f"{self.url}: asks for an inventory that it was sent, or that no report names")
            for digest in wanted:
                if (body := inventory(digest)) is None:
                    raise RefusedError("its inventory is no longer in the spool")
                bodies[digest] = msgspec.Raw(body)
        return receipt

    def post(self, batch: Batch) -> Receipt:
        """The batch is committed unless the receipt lists `missing` inventories."""
        reply = self._request("POST", "api/v1/reports", gzip.compress(msgspec.json.encode(batch), 6, mtime=0))
        if reply.status_code in _NEVER:
            raise RefusedError(f"{self.url}: {_described(reply)}")
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            receipt = msgspec.json.decode(reply.content, type=Receipt)
            if reply.status_code == (409 if receipt.missing else 200):
                return receipt
        raise self._unavailable(reply)

    def role(self) -> str:
        """What the collector takes the token for."""
        reply = self._request("GET", "api/v1/whoami")
        if reply.status_code == 200:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                return msgspec.json.decode(reply.content, type=_Identity).role
        raise self._unavailable(reply)

    def call(self, path: str, answer: type[T], *, query: object = None, body: object = None) -> T:
        """One call of the API: a POST where there is a body. The collector's refusal becomes the error's message."""
        content = None if body is None else gzip.compress(msgspec.json.encode(body), 1)
        address = f"api/v1/{path}?{urlencode(msgspec.to_builtins(query) or {})}".removesuffix("?")
        reply = self._request("GET" if content is None else "POST", address, content, whole=True)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if reply.status_code == 200:
                return msgspec.json.decode(reply.content, type=answer)
            raise CallError(msgspec.json.decode(reply.content, type=_Refusal).error, reply.status_code)
        raise self._unavailable(reply)

    def _request(self, method: str, path: str, body: bytes | None = None, *, whole: bool = False) -> httpx.Response:
        timeout = _API_TIMEOUT if whole else _TIMEOUT
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"} if body else {}
        try:
            with self._http.stream(method, path, content=body, headers=headers, timeout=timeout) as reply:
                content = b"".join(reply.iter_raw()) if whole else next(reply.iter_raw(_MAX_REPLY_BYTES), b"")
                return httpx.Response(reply.status_code, headers=reply.headers, content=content)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            remedy = _BAD_CERTIFICATE if "CERTIFICATE_VERIFY_FAILED" in str(error) else _UNREACHABLE
            raise UnavailableError(f"{self.url}: {str(error) or type(error).__name__}", remedy) from None

    def _unavailable(self, reply: httpx.Response) -> UnavailableError:
        remedy = _REMEDIES.get(reply.status_code, _SEE_LOG)
        return UnavailableError(f"{self.url}: {_described(reply)}", remedy, _retry_after(reply))


def trusted(ca_file: str | None) -> ssl.SSLContext:
    """The site's CA alone, or else the system's."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise ConfigError(f"ca_file {ca_file} holds no PEM certificate") from None
    except OSError as error:
        raise ConfigError(f"ca_file {ca_file}: {error.strerror}") from None


def _described(reply: httpx.Response) -> str:
    if reply.is_success:
        return "the answer is not a collector's"
    said = "".join(filter(str.isprintable, reply.content[:200].decode(errors="replace")))
    return f"HTTP {reply.status_code} {said or reply.reason_phrase}"


def _retry_after(reply: httpx.Response) -> float:
    """A date counts from the server's own `Date`, since the node's clock may be hours off."""
    value = reply.headers.get("Retry-After", "")
    try:
        if value.isdecimal():
            seconds = float(value)
        else:
            now = parsedate_to_datetime(reply.headers["Date"]).timestamp() if "Date" in reply.headers else time.time()
            seconds = parsedate_to_datetime(value).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), MAX_RETRY_AFTER)
