"""Pausing probes from a prolog and asking for a round from an epilog, by empty files in the runtime directory.

Each job has a pause of its own, so jobs may overlap. The file's modification time is when the pause lapses, so a lost
epilog does not stop probes for ever. The supervisor polls this module, which therefore imports next to nothing.
"""

import os
import time

_PAUSE = "pause-"
_REQUEST = "probe-request"


def pause(directory: str, job: str, seconds: float) -> None:
    end = time.time() + seconds
    os.utime(_touch(directory, _PAUSE + job), (end, end), follow_symlinks=False)


def resume(directory: str, job: str) -> None:
    """End this job's pause, and clear away those that have lapsed."""
    for name, end in _pauses(directory).items():
        if name == job or end <= time.time():
            _remove(directory, _PAUSE + name)


def paused_by(directory: str) -> set[str]:
    """The jobs whose pauses hold now. Raises `OSError` where that cannot be read."""
    return {job for job, end in _pauses(directory).items() if end > time.time()}


def request_round(directory: str) -> None:
    _touch(directory, _REQUEST)


def take_request(directory: str) -> bool:
    """True once for any number of requests, and not before every pause has ended."""
    try:
        waiting = os.path.exists(os.path.join(directory, _REQUEST))
        return waiting and not paused_by(directory) and _remove(directory, _REQUEST)
    except OSError:
        return False


def _pauses(directory: str) -> dict[str, float]:
    ends = {}
    for name in os.listdir(directory) if os.path.lexists(directory) else ():
        try:
            if name.startswith(_PAUSE):
                ends[name.removeprefix(_PAUSE)] = os.stat(os.path.join(directory, name)).st_mtime
        except FileNotFoundError:
            continue
    return ends


def _touch(directory: str, name: str) -> str:
    os.makedirs(directory, exist_ok=True)
    path = os.path.join(directory, name)
    # A prolog runs as root in a directory that the service's user owns: follow no link, and wait on no pipe.
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644))
    return path


def _remove(directory: str, name: str) -> bool:
    try:
        os.unlink(os.path.join(directory, name))
    except FileNotFoundError:
        return False
    return True
