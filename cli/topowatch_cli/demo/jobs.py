"""A simulated Slurm queue: most jobs are well placed, and some are remote, unbound or split."""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from topowatch.topology import Gpu
from topowatch.wire import GpuUser, Job

FREE_HOUR = 12
"""At this hour of each day, no node has a job."""
_HABITS = {"bound": 78, "unbound": 10, "remote": 6, "scattered": 6}


class Booking(NamedTuple):
    id: str
    gpus: int
    habit: str
    start: int


def jobs_at(number: int, hour: int, gpus: Sequence[Gpu], sockets: Sequence[str]) -> tuple[Job, ...]:
    """The jobs on the node with this number."""
    booking = _bookings(number, (hour - FREE_HOUR) // 24).get(hour)
    if not booking or not gpus:
        return ()
    step = max(len(gpus) // booking.gpus, 1) if booking.habit == "scattered" else 1
    chosen = (gpus if booking.start % 2 else gpus[::-1])[::step][: booking.gpus]

    def cpus(gpu: Gpu) -> str:
        if booking.habit == "unbound":
            return ",".join(sockets)
        return sockets[(gpu.socket or 0) - (booking.habit == "remote")]

    return (Job(booking.id, "slurm", tuple(GpuUser((gpu.pci,), cpus(gpu)) for gpu in chosen if gpu.pci)),)


@lru_cache(64)
def _bookings(number: int, day: int) -> dict[int, Booking]:
    chance = random.Random(f"jobs {number} {day}")
    bookings: dict[int, Booking] = {}
    hour = day * 24 + FREE_HOUR
    day_ends = hour + 24
    while (hour := hour + chance.randint(1, 4)) < day_ends:
        (habit,) = chance.choices(list(_HABITS), list(_HABITS.values()))
        booking = Booking(f"{number + 400}{hour % 10_000:04}", chance.choice((1, 2, 4, 4, 8, 8)), habit, hour)
        start, hour = hour, min(hour + chance.randint(1, 4), day_ends)
        bookings |= dict.fromkeys(range(start, hour), booking)
    return bookings
