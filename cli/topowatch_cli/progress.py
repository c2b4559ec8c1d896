"""Progress of long work, on standard error and only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(task: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function to call with how much is done, and the total where that is known."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    terminal = Console(stderr=True)
    columns = task, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    # A rare refresh, since some of the work is a measurement.
    with Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal, refresh_per_second=1
    ) as progress:
        bar = progress.add_task(task, total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)
