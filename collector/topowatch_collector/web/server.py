"""Listens, with TLS where it is given a certificate."""

import gc
import logging
import resource
import socket
import ssl
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from topowatch.errors import ConfigError
from topowatch.urls import is_loopback
from topowatch_collector.config import CollectorConfig
from topowatch_collector.service import Service
from topowatch_collector.site import Site
from topowatch_collector.store.database import Database, default_url
from topowatch_collector.web.app import create_app
from topowatch_collector.web.connections import BoundedProtocol

log = logging.getLogger(__name__)


class Server:
    """Ready for connections as soon as it is made. They are answered once it runs."""

    def __init__(self, state_dir: Path, config: CollectorConfig) -> None:
        host, port = _address(config.listen)
        local = is_loopback(f"//{config.listen}")
        if not (local or config.tls_cert_file or config.site_provides_tls):
            raise ConfigError(
                f"listening on {config.listen} needs TLS: set tls_cert_file and tls_key_file, "
                "or site_provides_tls = true if a proxy or the site provides it"
            )
        _check_certificate(config)
        with ExitStack() as held:
            self._socket = held.enter_context(_listen(host, port))
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            database = Database(config.database or default_url(state_dir))
            held.enter_context(database.claimed())
            with database.explaining_errors():
                self.site = Site(state_dir, config)
                app = create_app(Service(self.site), open_to_loopback=local and not config.site_provides_tls)
            self._held = held.pop_all()
        shown_host = config.listen.rpartition(":")[0] or "0.0.0.0"
        self.url = f"{'https' if config.tls_cert_file else 'http'}://{shown_host}:{self._socket.getsockname()[1]}"
        options = uvicorn.Config(
            app,
            ssl_certfile=config.tls_cert_file,
            ssl_keyfile=config.tls_key_file,
            log_config=None,
            log_level="error",
            # An access log would hold the nodes' addresses.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            http=BoundedProtocol,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        self._server = uvicorn.Server(options)

    def run(self) -> None:
        """Until `stop`, or in the main thread until SIGTERM or SIGINT."""
        log.info("listening on %s with %s nodes in %s", self.url, len(self.site.view.nodes), self.site.database)
        # The fleet in memory is large and lasting, and judging leaves few cycles: looking for them often is a waste.
        gc.freeze()
        gc.set_threshold(100_000)
        _allow_many_connections()
        with self._held:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _allow_many_connections() -> None:
    with suppress(OSError, ValueError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _address(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.port is not None and not parts.path:
            return parts.hostname or "0.0.0.0", parts.port
    except ValueError:
        pass
    raise ConfigError(f"listen: {listen!r} is not HOST:PORT, such as 127.0.0.1:9473")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {str(error.strerror).partition(' (')[0]}") from None


def _check_certificate(config: CollectorConfig) -> None:
    if config.tls_key_file and not config.tls_cert_file:
        raise ConfigError("tls_key_file needs tls_cert_file")
    if config.tls_cert_file:
        files = " and ".join(filter(None, (config.tls_cert_file, config.tls_key_file)))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(config.tls_cert_file, config.tls_key_file, "")
        except ssl.SSLError:
            raise ConfigError(f"{files}: not a PEM certificate with its own, unencrypted key") from None
        except OSError as error:
            raise ConfigError(f"{files}: {error.strerror}") from None
