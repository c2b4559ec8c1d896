"""The queue between the requests that bring reports and the one thread that commits them.

A routine batch is a few small reports. Any other takes the slow lane, one at a time, so that neither a fleet that is
catching up nor a costly inventory keeps routine ones waiting for long.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager

from topowatch.errors import TopowatchError
from topowatch.wire import Batch
from topowatch_collector.allowances import Growth, NodeAllowances
from topowatch_collector.ingest import Taken, ingest
from topowatch_collector.site import Site

ROUTINE_BYTES = 32 * 2**10
ROUTINE_REPORTS = 4
MAX_WAITING_BYTES = 64 * 2**20
"""As they came over the wire. Half of it is kept for small bodies."""
MAX_WAITING_ROUTINE = 4096
MAX_WAITING_SLOW = 128
REPORTS_PER_COMMIT = 500


class BusyError(TopowatchError):
    """More is waiting, or has come of late, than may."""

    def __init__(self, message: str = "the collector is catching up; try again later") -> None:
        super().__init__(message)


def is_routine(batch: Batch) -> bool:
    return len(batch.reports) <= ROUTINE_REPORTS and not batch.inventories


class Intake:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._thread = ThreadPoolExecutor(1, "ingest")
        self._waiting: list[tuple[Batch, asyncio.Future[Taken]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._slow_lane, self._waiting_slow = asyncio.Lock(), 0
        self._allowances = NodeAllowances()
        self.growth = Growth(site.config.max_growth_gib_per_day * 2**30)
        self.waiting_bytes = 0

    @contextmanager
    def room(self) -> Iterator[Callable[[int], None]]:
        """For one body. Gives the function that is told the size of each piece as it arrives."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self.waiting_bytes += size
            if self.waiting_bytes > (MAX_WAITING_BYTES if held <= ROUTINE_BYTES else MAX_WAITING_BYTES / 2):
                raise BusyError

        try:
            yield hold
        finally:
            self.waiting_bytes -= held

    @asynccontextmanager
    async def slow_lane(self) -> AsyncIterator[None]:
        self._check_growth(0.5)
        if self._waiting_slow >= MAX_WAITING_SLOW:
            raise BusyError
        self._waiting_slow += 1
        try:
            async with self._slow_lane:
                yield
        finally:
            self._waiting_slow -= 1

    async def submit(self, batch: Batch, size: int) -> Taken:
        """Returns once the batch is committed."""
        self._check_growth(1)
        if len(self._waiting) >= MAX_WAITING_ROUTINE:
            raise BusyError
        self._allowances.spend(batch.reports[0].node, len(batch.reports), size)
        future: asyncio.Future[Taken] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, future))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        return await future

    def close(self) -> None:
        self._thread.shutdown()

    def _check_growth(self, share: float) -> None:
        if self.growth.spent > share:
            raise BusyError("the database grows faster than max_growth_gib_per_day; find out why, or raise it")

    async def _commit_all(self) -> None:
        while group := self._next_group():
            batches = [batch for batch, _ in group]
            try:
                results = await asyncio.get_running_loop().run_in_executor(self._thread, ingest, self._site, batches)
            except Exception as error:
                results = [error] * len(group)
            for (_, future), result in zip(group, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._committing = None

    def _next_group(self) -> list[tuple[Batch, "asyncio.Future[Taken]"]]:
        count = reports = 0
        while count < len(self._waiting) and reports < REPORTS_PER_COMMIT:
            reports += len(self._waiting[count][0].reports)
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group
