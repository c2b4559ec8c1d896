"""One cycle at a time in a state directory, whoever starts it."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from topowatch.errors import ConfigError

log = logging.getLogger(__name__)


def check_writable(directory: Path) -> None:
    """Whether this user may use or make the directory. A full or read-only disk is no fault of the configuration."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    if not nearest.is_dir():
        raise ConfigError(f"state_dir {directory}: {nearest} is not a directory")
    if not os.access(nearest, os.W_OK | os.X_OK) and not os.statvfs(nearest).f_flag & os.ST_RDONLY:
        raise ConfigError(f"state_dir {directory}: Permission denied; run as its owner or root, or name another")


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Waits for a cycle that is under way. The lock is on the directory itself, so it needs no room on the disk."""
    check_writable(directory)
    with ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            log.warning("state_dir %s: %s; going on without it", directory, error.strerror)
        else:
            stack.callback(os.close, descriptor)
            _acquire(descriptor, directory)
            stack.callback(_hand_back, descriptor)
        yield


def _acquire(descriptor: int, directory: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("waiting for another cycle in %s to end", directory)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _hand_back(descriptor: int) -> None:
    """What root wrote in a cycle run by hand must stay usable by the service's user."""
    owner = os.fstat(descriptor)
    if os.geteuid() != 0 or owner.st_uid == 0:
        return
    for _, folders, files, folder in os.fwalk(dir_fd=descriptor):
        for name in folders + files:
            with suppress(OSError):
                found = os.stat(name, dir_fd=folder, follow_symlinks=False)
                if found.st_uid == 0 and (name in folders or found.st_nlink == 1):
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
