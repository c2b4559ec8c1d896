"""Gathers a round's results. A low or failed run is made once more before it is believed."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from topowatch.files import write_atomically
from topowatch.wire import Failure, ProbeRound, Sample, SkipReason
from topowatch_agent.probes.bench import Run
from topowatch_agent.runner import ToolError

log = logging.getLogger(__name__)

LOW_OF_NOMINAL = 0.9
LOW_OF_LAST = 0.98
MAX_SAMPLES = 4096
"""What a report holds."""


class Results:
    def __init__(self, memory: Path | None = None) -> None:
        """`memory` is the file that keeps each series' value from one round to the next."""
        self.samples: list[Sample] = []
        self.failures: list[Failure] = []
        self._memory = memory
        self._last: dict[str, float] = {}
        with suppress(OSError, msgspec.DecodeError):
            self._last = msgspec.json.decode(memory.read_bytes(), type=dict[str, float]) if memory else {}

    def take(self, run: Run, attempt: Callable[[], list[Sample]]) -> None:
        """A low result whose repetition fails or is interrupted is dropped: nothing has borne it out."""
        try:
            samples = _unless_it_fails_twice(attempt)
            if any(map(self._is_low, samples)):
                samples = _best([*samples, *_unless_it_fails_twice(attempt)])
        except ToolError as error:
            self.fail(run, error)
        else:
            self.samples += samples

    def fail(self, run: Run, error: ToolError) -> None:
        log.warning("probe %s failed: %s", " ".join(filter(None, (run.probe, run.label))), error)
        self.failures.append(Failure(run.probe, error.cause, error.exit_status, run.label))

    def finish(self, skipped: SkipReason | None, *, complete: bool) -> ProbeRound:
        if self._memory and self.samples:
            latest = {_series(sample): sample.value for sample in self.samples}
            with suppress(OSError):
                write_atomically(self._memory, msgspec.json.encode(latest if complete else self._last | latest))
        return ProbeRound(tuple(self.samples[:MAX_SAMPLES]), tuple(dict.fromkeys(self.failures)), skipped, complete)

    def _is_low(self, sample: Sample) -> bool:
        last = self._last.get(_series(sample))
        if sample.unit == "usec":
            return last is not None and last < LOW_OF_LAST * sample.value
        return sample.value < max(LOW_OF_LAST * (last or 0), LOW_OF_NOMINAL * (sample.nominal or 0))


def _unless_it_fails_twice(attempt: Callable[[], list[Sample]]) -> list[Sample]:
    """perftest measures zero when its clock's calibration is disturbed, and another program may take its port."""
    try:
        return attempt()
    except ToolError as error:
        if error.cause in ("timeout", "stuck"):
            raise
    return attempt()


def _series(sample: Sample) -> str:
    return f"{sample.probe} {sample.device} {sample.port} {sample.gpu} {sample.parameters}"


def _best(samples: Iterable[Sample]) -> list[Sample]:
    best: dict[str, Sample] = {}
    for sample in samples:
        choose = min if sample.unit == "usec" else max
        best[_series(sample)] = choose(best.get(_series(sample), sample), sample, key=lambda one: one.value)
    return list(best.values())
