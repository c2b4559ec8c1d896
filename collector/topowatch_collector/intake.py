"""The queue between the requests that bring reports and the one thread that commits them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from topowatch.errors import TopowatchError
from topowatch.wire import Batch
from topowatch_collector.ingest import Taken, ingest
from topowatch_collector.site import Site

MAX_WAITING_BYTES = 32 * 2**20
REPORTS_PER_COMMIT = 500


class BusyError(TopowatchError):
    """More is waiting than may."""


class Intake:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._thread = ThreadPoolExecutor(1, "ingest")
        self._waiting: list[tuple[Batch, asyncio.Future[Taken]]] = []
        self._committing: asyncio.Task[None] | None = None
        self.waiting_bytes = 0

    async def submit(self, batch: Batch, size: int) -> Taken:
        """Returns once the batch is committed."""
        if self.waiting_bytes + size > MAX_WAITING_BYTES:
            raise BusyError("the collector is catching up; try again later")
        future: asyncio.Future[Taken] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, future))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        self.waiting_bytes += size
        try:
            return await future
        finally:
            self.waiting_bytes -= size

    def close(self) -> None:
        self._thread.shutdown()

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
