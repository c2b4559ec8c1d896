"""Two pinned processes that pass one cache line back and forth: `python pingpong.py SECONDS --cores A,B`.

It makes traffic between two ports. It is far too slow to time the way between them.
"""

import mmap
import os
import signal
import sys


def ping_pong(first: int, second: int, seconds: float) -> int:
    """The number of round trips."""
    line = mmap.mmap(-1, mmap.PAGESIZE)
    os.sched_setaffinity(0, {second})
    if (partner := os.fork()) == 0:
        # The alarm ends the partner even if the first process is killed.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds + 1)
        while True:
            if line[0]:
                line[0] = 0
    trips = 0
    try:
        os.sched_setaffinity(0, {first})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while True:
            if not line[0]:
                line[0] = 1
                trips += 1
    except KeyboardInterrupt:
        return trips
    finally:
        os.kill(partner, signal.SIGKILL)
        os.waitpid(partner, 0)


if __name__ == "__main__":
    duration, _, cores = sys.argv[1:]
    first_cpu, second_cpu = map(int, cores.split(","))
    try:
        print(ping_pong(first_cpu, second_cpu, float(duration)), "round trips")
    except OSError as error:
        sys.exit(f"cannot run on CPUs {cores} ({error.strerror}); run outside any cpuset or job")
