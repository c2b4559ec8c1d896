"""A real collector on loopback, in a thread, with nodes that report whatever inventory a test gives them."""

import threading
import time
from itertools import count

from support.reports import SITE_KEY, report_of
from topowatch.hostlist import expand
from topowatch_agent.client import Client
from topowatch_collector.config import CollectorConfig
from topowatch_collector.tokens import token_file
from topowatch_collector.web.server import Server


class CollectorThread:
    def __init__(self, folder, **settings):
        self.state_dir, self.key_file = folder / "topowatch", folder / "site.key"
        self._server = Server(self.state_dir, CollectorConfig(listen="127.0.0.1:0", **settings))
        self.url, self.site = self._server.url, self._server.site
        self.key_file.write_bytes(SITE_KEY)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._agent = Client(self.url, self.token_file("agent").read_text().strip())
        self._sequence = count(1)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._agent.close()
        self._server.stop()
        self._thread.join()

    def token_file(self, role):
        return token_file(self.state_dir, role)

    def environment(self, hosts):
        """What the commands need to reach it as its admin, with these hosts' names."""
        return {
            "TOPOWATCH_COLLECTOR": self.url,
            "TOPOWATCH_TOKEN_FILE": str(self.token_file("admin")),
            "TOPOWATCH_SITE_KEY_FILE": str(self.key_file),
            "TOPOWATCH_HOSTS": hosts,
        }

    def report(self, hosts, inventory, *, age=0, **fields):
        """One report from each host of a range, made `age` seconds ago."""
        for host in expand(hosts):
            order = {"sequence": next(self._sequence), "time": time.time() - age, "interval": 3600}
            report, body = report_of(host, inventory, **order | fields)
            self._agent.send([report], lambda _, body=body: body)
