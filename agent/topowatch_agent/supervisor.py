"""The process that stays: it starts a worker for each cycle, and holds nothing of a cycle's own.

`agent run` checks the configuration and then turns into this module, so that msgspec, httpx and logging are gone.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from topowatch_agent.probes.control import take_request
from topowatch_agent.schedule import Outcome, Schedule, Task

TICK_SECONDS = 1.0
GRACE_SECONDS = 5.0
_STOP = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*_STOP, signal.SIGHUP, signal.SIGCHLD}


class Plan(NamedTuple):
    config_path: str
    control_dir: str
    interval: float
    probe_interval: float
    cycle_timeout: float


def become_supervisor(plan: Plan) -> NoReturn:
    # Blocked signals survive exec, so one that comes meanwhile waits. `-m` would import from the working directory.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    os.chdir("/")
    os.execv(sys.executable, [sys.executable, "-m", "topowatch_agent.supervisor", *map(str, plan)])


class Supervisor:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stopping = False
        self._worker: int | None = None
        self._tick = min(TICK_SECONDS, int(os.environ.get("WATCHDOG_USEC") or 0) / 3e6 or TICK_SECONDS)

    def serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        schedule = Schedule(self._plan.interval, self._plan.probe_interval, time.monotonic())
        _notify("READY=1")
        while not self._stopping:
            now = time.monotonic()
            if schedule.takes_requests(now) and take_request(self._plan.control_dir):
                schedule.probe_now(now)
            if task := schedule.due(now):
                schedule.record(task, self._work(task), time.monotonic())
            else:
                self._pause(schedule.wake_at())
        _notify("STOPPING=1")

    def _work(self, task: Task) -> Outcome:
        """A worker that fails has delivered nothing, and the next cycle tries again."""
        reading, writing = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        steps = [step for step, wanted in task._asdict().items() if wanted]
        command = [sys.executable, "-m", "topowatch_agent.worker", self._plan.config_path, str(self._plan.interval)]
        try:
            self._worker = os.posix_spawn(
                sys.executable,
                command + steps,
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, writing, 1)],
                setsigmask=(),
            )
            self._watch(self._worker)
            delivered, waiting, skipped, suspect, retry_after = map(float, os.read(reading, 256).split())
            return Outcome(bool(delivered), bool(waiting), bool(skipped), bool(suspect), retry_after)
        except (BlockingIOError, ValueError):
            if not self._stopping:
                _say("the worker ended without finishing its cycle")
        except OSError as error:
            _say(f"no worker could be started: {error.strerror}")
        finally:
            os.close(reading)
            os.close(writing)
        return Outcome()

    def _watch(self, worker: int) -> None:
        deadline = time.monotonic() + self._plan.cycle_timeout
        while self._worker and not self._stopping and time.monotonic() < deadline:
            self._pause(deadline)
        if self._worker and not self._stopping:
            _say(f"ending the worker, which took more than cycle_timeout_seconds ({self._plan.cycle_timeout:g})")
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._worker:
                os.kill(worker, number)
            deadline = time.monotonic() + GRACE_SECONDS
            while self._worker and time.monotonic() < deadline:
                self._pause(deadline)

    def _pause(self, until: float) -> None:
        """Sleep for a tick at most. Every ended child is reaped, since in a container this may be process 1."""
        _notify("WATCHDOG=1")
        received = signal.sigtimedwait(_SIGNALS, min(max(until - time.monotonic(), 0), self._tick))
        if received and received.si_signo in _STOP:
            self._stopping = True
        with suppress(ChildProcessError):
            while ended := os.waitpid(-1, os.WNOHANG)[0]:
                if ended == self._worker:
                    self._worker = None


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def _say(message: str) -> None:
    with suppress(OSError):
        print("topowatch:", message, file=sys.stderr)


if __name__ == "__main__":
    Supervisor(Plan(sys.argv[1], sys.argv[2], *map(float, sys.argv[3:]))).serve()
