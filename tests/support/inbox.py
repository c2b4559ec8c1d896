"""A collector's side of the report protocol, without its store: behind respx, or on a loopback port."""

import gzip
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import msgspec

from topowatch.wire import Batch, digest


class Inbox:
    def __init__(self):
        self.reports, self.inventories, self.batches, self.requests = [], {}, [], []
        self.refuses = lambda report: False
        self.role, self.suspect = "agent", False
        self.reply = None
        """A response to give, or an error to raise, in place of the usual answer."""

    def behind(self, router, url):
        router.route(url__startswith=f"{url}/").mock(side_effect=self.answer)
        return self

    def answer(self, request):
        self.requests.append(request)
        if isinstance(self.reply, Exception):
            raise self.reply
        if self.reply:
            return self.reply
        if request.url.path == "/api/v1/whoami":
            return httpx.Response(200, json={"role": self.role})
        batch = msgspec.json.decode(gzip.decompress(request.content), type=Batch)
        self.batches.append(batch)
        if any(map(self.refuses, batch.reports)) or len({report.node for report in batch.reports}) > 1:
            return httpx.Response(422, json={"error": "never"})
        self.inventories |= {digest(bytes(body)): bytes(body) for body in batch.inventories.values()}
        if missing := {report.inventory for report in batch.reports} - self.inventories.keys():
            return httpx.Response(409, json={"missing": sorted(missing)})
        self.reports += batch.reports
        return httpx.Response(200, json={"suspect": self.suspect})

    @contextmanager
    def listening(self, tls=None):
        """Gives the URL."""
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def handle_one(self):
                with suppress(EOFError, msgspec.DecodeError, ConnectionError):  # the agent was killed
                    body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    reply = inbox.answer(httpx.Request(self.command, self.path, content=body))
                    self.send_response_only(reply.status_code)
                    for name, value in reply.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply.content)

            do_GET = do_POST = handle_one  # noqa: N815

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
