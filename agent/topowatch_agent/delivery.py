"""Draining the spool, oldest first, to the first collector URL that takes it."""

import logging
from collections.abc import Iterable, Iterator

from topowatch.text import counted
from topowatch_agent.client import Client, RefusedError, UnavailableError
from topowatch_agent.config import AgentConfig
from topowatch_agent.spool import Spool, Waiting

BATCH_REPORTS = 200
BATCH_BYTES = 2**20

log = logging.getLogger(__name__)


class Delivery:
    """One try. A report leaves the spool only when it is committed, or when it never can be."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.committed: set[str] = set()
        self.drained = False
        self.suspect = False
        self.retry_after = 0.0

    def attempt(self, config: AgentConfig) -> None:
        failures = []
        for url in config.urls:
            try:
                with Client(url, config.token(), config.ca_file) as client:
                    self._drain(client)
            except UnavailableError as error:
                log.warning("%s. %s", error, error.remedy)
                failures.append(error)
            else:
                self.drained = True
                return
        self.retry_after = max(failure.retry_after for failure in failures)
        log.warning("not delivered: %s kept for the next try", counted(len(self._spool.names()), "report"))

    def _drain(self, client: Client) -> None:
        torn: list[tuple[str, str]] = []
        for batch in _batches(self._spool.waiting(torn)):
            self._send(client, batch)
        for name, cause in torn:
            self._spool.set_aside(name, cause)

    def _send(self, client: Client, batch: list[Waiting]) -> None:
        """A refused batch is halved until the report at fault stands alone."""
        try:
            receipt = client.send([waiting.report for waiting in batch], self._spool.inventory)
        except RefusedError as refusal:
            # A proxy or another service may answer 400 to everything, and must not cost the whole spool.
            client.role()
            if len(batch) == 1:
                self._spool.set_aside(batch[0].name, str(refusal))
            else:
                self._send(client, batch[: len(batch) // 2])
                self._send(client, batch[len(batch) // 2 :])
            return
        self.suspect = receipt.suspect
        for waiting in batch:
            self._spool.remove(waiting.name)
            self.committed.add(waiting.name)


def _batches(queue: Iterable[Waiting]) -> Iterator[list[Waiting]]:
    batch: list[Waiting] = []
    size = 0
    for waiting in queue:
        full = len(batch) == BATCH_REPORTS or size + waiting.size > BATCH_BYTES
        if batch and (full or waiting.report.node != batch[0].report.node):
            yield batch
            batch, size = [], 0
        batch.append(waiting)
        size += waiting.size
    if batch:
        yield batch
