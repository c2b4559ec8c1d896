"""A real collector on loopback, as a process that a test can kill, limit and start again."""

import re
import subprocess
from pathlib import Path

import httpx

from support.configs import write_toml
from support.programs import PROGRAM
from support.waiting import PATIENCE_SECONDS, eventually
from topowatch_collector.store.database import default_url


class CollectorProcess:
    """It comes back on the same port. `wrapper` is a command that runs it, such as one that sets limits."""

    def __init__(self, folder, *, wrapper=(), **settings):
        folder.mkdir(exist_ok=True)
        self.state_dir, self.config, self._log = folder / "state", folder / "collector.toml", folder / "log"
        self.database = settings.get("database") or default_url(self.state_dir)
        self._wrapper, self.url, self.process = wrapper, "http://127.0.0.1:0", None
        self.configure(**settings)

    def configure(self, **settings):
        write_toml(self.config, {"state_dir": "state", **settings})

    def start(self):
        listen = self.url.partition("//")[2]
        command = [*self._wrapper, PROGRAM, "collector", "serve", "--config", self.config, "--listen", listen]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log)
        eventually(lambda: "listening on" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.url = re.search(r"listening on (\S+)", self.log())[1]
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return self._log.read_text()

    def token(self, role):
        return (self.state_dir / f"{role}.token").read_text().strip()

    def get(self, path, **query):
        return httpx.get(f"{self.url}/api/v1/{path}", params=query, timeout=PATIENCE_SECONDS).raise_for_status().json()

    def status(self, path):
        return httpx.get(f"{self.url}/{path}", timeout=PATIENCE_SECONDS).status_code

    def metric(self, name):
        text = httpx.get(f"{self.url}/metrics", timeout=PATIENCE_SECONDS).text
        return float(re.search(rf"(?m)^{re.escape(name)} (.*)", text)[1])

    def passed(self):
        """Waits for a whole fleet pass that began after now."""
        name = "topowatch_fleet_pass_timestamp_seconds"
        for _ in range(2):
            last = self.metric(name)
            eventually(lambda last=last: self.metric(name) > last)

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024
