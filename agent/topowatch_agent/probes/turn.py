"""One prober at a time on a node: two would each measure half."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def probing_turn(root: Path, patience: float) -> Iterator[bool]:
    """Whether the turn came within `patience` seconds.

    The lock is on `sys/` itself, which the service, a job and a container all see and none needs to write to.
    """
    descriptor = os.open(root / "sys", os.O_RDONLY)
    try:
        deadline = time.monotonic() + patience
        while not (locked := _lock(descriptor)) and time.monotonic() < deadline:
            time.sleep(0.02)
        yield locked
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
