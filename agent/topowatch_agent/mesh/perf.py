"""System-wide `perf stat`, around one command or around a block of code."""

import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from topowatch.errors import TopowatchError
from topowatch.mesh.counts import parse_perf_stat
from topowatch.text import read_text
from topowatch_agent.runner import Runner

TIMEOUT_SECONDS = 600


class PerfError(TopowatchError):
    """perf is missing, may not count, or counted nothing."""


def count_command(
    events: Sequence[str], command: Sequence[str], cpus: Collection[int] | None = None
) -> dict[str, int | None]:
    with _perf_stat(events) as (argv, report):
        output = Runner(TIMEOUT_SECONDS).run([*argv, *command], cpus=cpus, accept=None)
        counts = _read_report(report, events, output.stderr)
    if output.status:
        raise PerfError(f"{command[0]} failed with status {output.status}: {_brief(output.stderr[-200:])}")
    return counts


@contextmanager
def counting(events: Sequence[str]) -> Iterator[dict[str, int | None]]:
    """Counts while the block runs. The dictionary is filled when it ends.

    perf's workload is `cat`: its echo shows that counting has begun, and the end of its input stops perf, even if this
    process is killed. A session of its own keeps Ctrl-C from perf, so that an interrupted run still has counts.
    """
    counts: dict[str, int | None] = {}
    with _perf_stat(events) as (argv, report):
        reader, writer = os.pipe()
        os.write(writer, b"\n")
        with open(reader, "rb") as gate:
            perf = subprocess.Popen(
                [*argv, "cat"],
                stdin=gate,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "LC_ALL": "C"},
                start_new_session=True,
            )
        try:
            started = perf.stdout is not None and perf.stdout.read(1)
            if started:
                yield counts
        finally:
            os.close(writer)
            errors = perf.communicate()[1].decode(errors="replace")
        if not started:
            raise _failure(errors)
        counts.update(_read_report(report, events, errors))


@contextmanager
def _perf_stat(events: Sequence[str]) -> Iterator[tuple[list[str], Path]]:
    """The command line up to the workload, and the file that the counts go to."""
    if not shutil.which("perf"):
        raise PerfError("perf is not installed; install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf")
    # Each event takes a file descriptor, and a large mesh needs more than the usual 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(prefix="topowatch-perf-") as folder:
        report = Path(folder, "counts")
        report.touch()
        selection = (word for event in events for word in ("-e", event))
        yield ["perf", "stat", "-a", "-x", ";", "-o", str(report), *selection, "--"], report


def _read_report(report: Path, events: Sequence[str], errors: str) -> dict[str, int | None]:
    counts = parse_perf_stat(read_text(report))
    if not counts:
        raise _failure(errors)
    if missing := [event for event in events if event not in counts]:
        raise PerfError(f"perf reported no count for {missing[0]}")
    return counts


def _failure(errors: str) -> PerfError:
    if "perf_event_paranoid" in errors:
        return PerfError("perf may not count system-wide; run as root, or after `sysctl kernel.perf_event_paranoid=-1`")
    return PerfError(f"perf counted nothing: {_brief(errors[:400])}")


def _brief(errors: str) -> str:
    return " ".join(errors.split()) or "it gave no reason"
