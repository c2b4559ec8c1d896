"""Starts a run's server and client beside their adapter, under the eye of the idle watch."""

import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from topowatch.benchmarks import ZeroResultError
from topowatch.cpulist import parse_cpulist
from topowatch.errors import InputError
from topowatch.formats.sysfs.files import attribute
from topowatch.wire import Sample
from topowatch_agent.probes.bench import Bench, Run
from topowatch_agent.probes.idle import IdleWatch
from topowatch_agent.runner import Child, Output, ToolError

LOOPBACK = "127.0.0.1"
SET_UP_SECONDS = 30
"""What a timed run may take beyond its duration."""


class Launcher:
    """A run that gives nothing raises `ToolError`; one that a job interrupts is ended, and raises `BusyError`."""

    def __init__(self, bench: Bench, watch: IdleWatch) -> None:
        self._bench, self.watch = bench, watch

    def alone(self, run: Run) -> list[Sample]:
        """With both ends, if it has two, on this node."""
        with self.watch.confirming():
            if not run.rail:
                return self._finish(run, self._start(run, ()))
            with self.serving(run, LOOPBACK) as port:
                return self.client(run, LOOPBACK, port)

    @contextmanager
    def serving(self, run: Run, address: str) -> Iterator[int]:
        """The port that the server listens on."""
        port = _free_port()
        with self._start(run, ["-p", str(port), *((run.listen_flag, address) if run.listen_flag else ())]) as server:
            self.watch.wait_until(lambda: _is_listening(port) or server.poll() is not None, self._timeout(run))
            if not _is_listening(port):
                raise ToolError("unreadable", tool=server.tool, output=server.wait(0))
            yield port

    def client(self, run: Run, address: str, port: int, *checks: Callable[[], object]) -> list[Sample]:
        """Any of the `checks` ends the run by raising."""
        return self._finish(run, self._start(run, ["-p", str(port), address]), *checks)

    def _start(self, run: Run, arguments: Sequence[str]) -> Child:
        self.watch.check()
        self.watch.own_rails = self._bench.rails if run.loads_any_port else [run.rail]
        child = self._bench.host.runner.start([*run.command, *arguments], cpus=self._cpus(run), env=run.env)
        self.watch.own_pids.add(child.pid)
        return child

    def _finish(self, run: Run, child: Child, *checks: Callable[[], object]) -> list[Sample]:
        output = child.wait(self._timeout(run), stop=lambda: any(check() for check in (self.watch.check, *checks)))
        try:
            samples = run.read(output.stdout)
        except ZeroResultError:
            raise ToolError("zero", tool=child.tool, output=output) from None
        except InputError as error:
            raise ToolError("unreadable", tool=child.tool, output=Output(0, "", str(error))) from None
        pinned = child.pinned or not run.rail or len(self._bench.topology.numa_nodes) == 1
        return [replace(sample, pinned=pinned) for sample in samples]

    def _cpus(self, run: Run) -> frozenset[int] | None:
        return parse_cpulist(run.rail.nic.cpus) if run.rail and run.rail.nic.cpus else None

    def _timeout(self, run: Run) -> float:
        config = self._bench.config
        return (
            min(config.timeout_seconds, config.duration_seconds + SET_UP_SECONDS)
            if run.rail
            else config.timeout_seconds
        )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _is_listening(port: int) -> bool:
    """Never by connecting: the server takes one connection, and would take that one."""
    tables = "\n".join(attribute("/proc/self/net", name) or "" for name in ("tcp", "tcp6"))
    return bool(re.search(rf":{port:04X} 0+:0000 0A ", tables))
