"""A collector's side of the report protocol, without its store, to stand behind respx."""

import gzip

import httpx
import msgspec

from topowatch.wire import Batch, digest


class Inbox:
    def __init__(self, router, url):
        self.reports, self.inventories, self.batches = [], {}, []
        self.refuses = lambda report: False
        self.suspect = False
        self.route = router.post(f"{url}/api/v1/reports").mock(side_effect=self.take)
        self.whoami = router.get(f"{url}/api/v1/whoami").respond(json={"role": "agent"})

    def take(self, request):
        batch = msgspec.json.decode(gzip.decompress(request.content), type=Batch)
        self.batches.append(batch)
        if any(map(self.refuses, batch.reports)) or len({report.node for report in batch.reports}) > 1:
            return httpx.Response(422, json={"error": "never"})
        self.inventories |= {digest(bytes(body)): bytes(body) for body in batch.inventories.values()}
        if missing := {report.inventory for report in batch.reports} - self.inventories.keys():
            return httpx.Response(409, json={"missing": sorted(missing)})
        self.reports += batch.reports
        return httpx.Response(200, json={"suspect": self.suspect})

    def answer(self, reply):
        """Give this response, or raise this error, from now on."""
        self.route.side_effect = reply if isinstance(reply, Exception) else lambda request: reply

    def recover(self):
        self.route.side_effect = self.take
