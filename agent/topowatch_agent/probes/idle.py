"""Whether the node is idle: no pause, scheduler job, GPU process or RDMA traffic. What cannot be seen is busy."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from topowatch.errors import InputError, TopowatchError
from topowatch.formats.sysfs.files import attribute
from topowatch.placement.cgroup import owner_of
from topowatch.wire import SkipReason
from topowatch_agent.jobs import Processes, gpu_holders
from topowatch_agent.probes.bench import Bench
from topowatch_agent.probes.control import paused_by
from topowatch_agent.probes.rails import Rail
from topowatch_agent.probes.traffic import Traffic
from topowatch_agent.probes.turn import probing_turn
from topowatch_agent.runner import ToolError

TICK_SECONDS = 0.05
LOOK_SECONDS = 0.4
"""Between two looks at the processes and the counters while a probe runs."""
BURST_SECONDS = 1.0
TURN_SECONDS = 60


class BusyError(TopowatchError):
    def __init__(self, reason: SkipReason, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason


def jobs_of_this_process(root: Path) -> frozenset[str]:
    """A job has two names where its cgroup goes by its SLUID."""
    owner = owner_of(attribute(root, "proc/self/cgroup") or "")
    return frozenset(filter(None, (os.environ.get("SLURM_JOB_ID"), owner.id if owner else None)))


class IdleWatch:
    """Each of `check` and `confirm` raises `BusyError` unless the node is idle."""

    def __init__(self, bench: Bench, own_jobs: frozenset[str], pool: ThreadPoolExecutor) -> None:
        self._bench, self._own_jobs, self._pool = bench, own_jobs, pool
        self.own_pids: set[int] = set()
        """The probes' processes. Each leads a session, which holds what it starts."""
        self.own_rails: Collection[Rail | None] = ()
        """The ports that a probe has loaded since the last `confirm`."""
        self._processes = Processes(bench.host.root)
        self._traffic = self._read_traffic()
        self._gpus: Future[None] | None = None

    def check(self) -> None:
        """Quick enough to call ten times a second: a GPU tool, which can be slow, runs in the background."""
        self._check_pauses()
        if self._gpus and self._gpus.done():
            self._gpus.result()
        if time.monotonic() - self._traffic.time >= LOOK_SECONDS:
            self._check_jobs()
            self._check_traffic()
            if not self._gpus or self._gpus.done():
                self._ask_gpus()

    def confirm(self) -> None:
        """Look at everything afresh, before and after each run, while no probe runs."""
        self.own_rails = ()
        self._processes = Processes(self._bench.host.root)
        self._check_pauses()
        self._check_jobs()
        self._await_gpus()
        self._traffic = self._read_traffic()
        self._ask_gpus()
        self._sleep(TICK_SECONDS)
        self._await_gpus()
        try:
            self._check_traffic()
        except BusyError:
            # So short a look can fall on a burst from storage, or on the last of a probe's own traffic.
            self._sleep(BURST_SECONDS)
            self._check_traffic()

    @contextmanager
    def confirming(self) -> Iterator[None]:
        """Neither a run's result nor its failure counts unless the node is still idle after it."""
        try:
            yield
        except ToolError:
            self.confirm()
            raise
        self.confirm()

    def wait_until(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self.check()
            time.sleep(0.01)

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        self._check_pauses()

    def _check_pauses(self) -> None:
        folder = self._bench.host.runtime_dir
        try:
            jobs = paused_by(str(folder)) - self._own_jobs if folder else set()
        except OSError as error:
            _unknown(f"the pauses in {folder}: {error.strerror}")
        if jobs:
            raise BusyError("paused", f"by {min(jobs)}")

    def _check_jobs(self) -> None:
        jobs = self._processes.slurm_jobs()
        if jobs is None:
            _unknown("other users' processes are hidden")
        if others := jobs - self._own_jobs:
            raise BusyError("scheduler-job", f"job {min(others)}")

    def _read_traffic(self) -> Traffic:
        if self._bench.inventory.adapters is None:
            _unknown("the RDMA adapters could not be listed")
        try:
            return Traffic(self._bench.host.root, self._bench.rails)
        except InputError as error:
            _unknown(str(error))

    def _check_traffic(self) -> None:
        earlier, self._traffic = self._traffic, self._read_traffic()
        for rail, gbps in self._traffic.gbps_since(earlier).items():
            if gbps > self._bench.config.busy_gbps and rail not in self.own_rails:
                raise BusyError("rdma-traffic", f"{gbps:.1f} Gbit/s on {rail.nic.name}")

    def _ask_gpus(self) -> None:
        if self._gpus:
            self._gpus.result()
        self._gpus = self._pool.submit(self._check_gpus)

    def _await_gpus(self) -> None:
        if self._gpus:
            while wait([self._gpus], TICK_SECONDS).not_done:
                self._check_pauses()
            self._gpus.result()

    def _check_gpus(self) -> None:
        holders = gpu_holders(self._bench.host, self._bench.inventory)
        if holders is None:
            _unknown("who holds the GPUs cannot be seen")
        processes = Processes(self._bench.host.root)
        daemons = {name[:15] for name in self._bench.config.gpu_daemons}  # all that the kernel keeps of a name
        for holder in holders:
            if holder.pid is None:
                _unknown("a GPU's processes are hidden")
            process = processes.get(holder.pid)
            if not self._is_own(holder.pid) and not (process and process.name in daemons):
                raise BusyError("gpu-process", f"process {holder.pid}")

    def _is_own(self, pid: int) -> bool:
        # Remembered, since a driver may still list a process that has just ended.
        with suppress(OSError):
            if os.getsid(pid) in self.own_pids:
                self.own_pids.add(pid)
        return pid in self.own_pids


@contextmanager
def idle_node(bench: Bench, own_jobs: frozenset[str]) -> Iterator[IdleWatch]:
    """Wait for this process's turn to probe, and make sure that the node is idle."""
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(1))
        try:
            our_turn = stack.enter_context(probing_turn(bench.host.root, TURN_SECONDS))
        except OSError as error:
            _unknown(f"{error.filename}: {error.strerror}")
        if not our_turn:
            raise BusyError("paused", "another process is probing")
        watch = IdleWatch(bench, own_jobs, pool)
        watch.confirm()
        yield watch


def _unknown(detail: str) -> NoReturn:
    raise BusyError("idle-unknown", detail)
