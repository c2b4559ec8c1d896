"""The one way to run an outside program: no shell, a deadline, an output cap, and nothing left behind."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from topowatch.errors import TopowatchError
from topowatch.wire import Cause
from topowatch_agent.ledger import Ledger

MAX_OUTPUT_BYTES = 16 * 2**20
POLL_SECONDS = 0.1
TERM_SECONDS = 0.3
KILL_SECONDS = 1.0
_SERVICE_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "CREDENTIALS_DIRECTORY")


class Output(NamedTuple):
    status: int
    """Negative where a signal ended the program."""
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        return f"{self.stdout}\n{self.stderr}"


class ToolError(TopowatchError):
    """A tool gave nothing. Only `cause` and `exit_status` may leave the node: its text can name other hosts."""

    def __init__(
        self, cause: Cause, exit_status: int | None = None, *, tool: str = "a tool", output: Output | None = None
    ) -> None:
        self.cause, self.exit_status, self.output = cause, exit_status, output
        said = " ".join((output.stderr.strip() or output.stdout)[-400:].split()) if output else ""
        status = "" if exit_status is None else f" {exit_status}"
        super().__init__(f"{tool}: {cause}{status}" + (f": {said}" if said else ""))


class StoppedError(TopowatchError):
    """The `stop` condition of a wait came true, and the program was ended."""


class _Capture(threading.Thread):
    """Drains one pipe, so that a program never blocks on it while another one is waited for."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self.content = bytearray()
        self.start()

    def run(self) -> None:
        with self._pipe:
            while not self.overflowed and (chunk := os.read(self._pipe.fileno(), 2**16)):
                self.content += chunk

    @property
    def overflowed(self) -> bool:
        return len(self.content) > MAX_OUTPUT_BYTES

    def text(self) -> str:
        self.join(TERM_SECONDS)
        return self.content.decode(errors="replace")


class Child:
    """A running program. Leaving its `with` block ends it."""

    def __init__(self, tool: str, process: "subprocess.Popen[bytes]", ledger: Ledger, timeout: float, pinned: bool):
        self.tool, self.pid = tool, process.pid
        self.pinned = pinned
        """Whether it runs on the CPUs that were asked for, or on some of them."""
        self._process, self._ledger, self._timeout = process, ledger, timeout
        self._captures = [_Capture(pipe) for pipe in (process.stdout, process.stderr) if pipe]
        self._stopped = False
        ledger.add(tool, self.pid)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._process.poll()

    def wait(
        self,
        timeout: float | None = None,
        *,
        stop: Callable[[], bool] | None = None,
        accept: Collection[int] | None = (0,),
    ) -> Output:
        """Its output, once it exits with a status in `accept` (None takes any). However this ends, so does the program.

        `stop` is asked ten times a second, and `StoppedError` is raised when it says yes.
        """
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        with self:
            while not (exited := self._exits_within(POLL_SECONDS)) and time.monotonic() < deadline:
                if stop and stop():
                    raise StoppedError(f"{self.tool} was stopped")
                if self._overflowed():
                    break
        output = Output(self._process.returncode or 0, *(capture.text() for capture in self._captures))
        if self._overflowed():
            raise ToolError("unreadable", tool=self.tool, output=Output(output.status, "", "too much output"))
        if not exited:
            raise ToolError("timeout", tool=self.tool, output=output)
        if accept is not None and output.status not in accept:
            raise ToolError("exit-status", output.status, tool=self.tool, output=output)
        return output

    def stop(self) -> None:
        """End it and whatever it started. One that outlasts SIGKILL, as in a wedged driver, is abandoned."""
        if self._stopped:
            return
        if self.poll() is None:
            self._signal(signal.SIGTERM)
            self._exits_within(TERM_SECONDS)
        self._signal(signal.SIGKILL)
        self._stopped = True
        if self._exits_within(KILL_SECONDS):
            self._ledger.remove(self.pid)
        else:
            self._ledger.abandon(self.pid)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _exits_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def _overflowed(self) -> bool:
        return any(capture.overflowed for capture in self._captures)


class Runner:
    """Without a `state_dir`, only this process remembers a program that will not die."""

    def __init__(self, timeout_seconds: float, state_dir: Path | None = None) -> None:
        self.timeout_seconds = timeout_seconds
        self._ledger = Ledger(state_dir / "children" if state_dir else None)

    def which(self, tool: str) -> str | None:
        return shutil.which(tool)

    def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float | None = None,
        stop: Callable[[], bool] | None = None,
        accept: Collection[int] | None = (0,),
        cpus: Collection[int] | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> Output:
        """`start`, then `Child.wait`."""
        return self.start(argv, cpus=cpus, env=env).wait(timeout, stop=stop, accept=accept)

    def start(
        self, argv: Sequence[str], *, cpus: Collection[int] | None = None, env: Mapping[str, str | None] | None = None
    ) -> Child:
        """Start a program, on `cpus` if it can be. `env` adds variables, or takes out those that are None."""
        tool = os.path.basename(argv[0])
        if tool in self._ledger.stuck_tools():
            raise ToolError("stuck", tool=tool)
        variables = {**os.environ, **dict.fromkeys(_SERVICE_VARIABLES), "LC_ALL": "C", **(env or {})}
        try:
            with _affinity(cpus) as pinned:
                process = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={name: value for name, value in variables.items() if value is not None},
                    start_new_session=True,
                )
        except PermissionError:
            raise ToolError("not-permitted", tool=tool) from None
        except OSError as error:
            raise ToolError("exit-status", 127, tool=tool, output=Output(127, "", str(error))) from None
        return Child(tool, process, self._ledger, self.timeout_seconds, pinned)


@contextmanager
def _affinity(cpus: Collection[int] | None) -> Iterator[bool]:
    """Pins this thread, so that a child is pinned from its first instruction and its first page."""
    before = os.sched_getaffinity(0)
    pinned = False
    if cpus:
        with suppress(OSError):
            os.sched_setaffinity(0, cpus)
            pinned = True
    try:
        yield pinned
    finally:
        if pinned:
            os.sched_setaffinity(0, before)
