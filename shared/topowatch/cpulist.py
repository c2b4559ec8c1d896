"""The kernel's list format for CPUs and NUMA nodes: `0-3,8,10-11`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from topowatch.errors import InputError

MAX_CPUS = 16384


def parse_cpulist(text: str) -> frozenset[int]:
    return cpus_of_mask(mask_of_cpulist(text))


@lru_cache(4096)
def mask_of_cpulist(text: str) -> int:
    mask = 0
    for part in filter(None, text.strip().split(",")):
        bounds = re.fullmatch(r"\s*([0-9]{1,5})(?:-([0-9]{1,5}))?\s*", part)
        first, last = (int(bounds[1]), int(bounds[2] or bounds[1])) if bounds else (0, -1)
        if not first <= last < MAX_CPUS:
            raise InputError(f"{part.strip()!r} is not a number or a range such as 0-15")
        mask |= (2 << last) - (1 << first)
    return mask


def format_cpulist(numbers: Iterable[int]) -> str:
    ordered = enumerate(sorted(set(numbers)))
    runs = ([number for _, number in run] for _, run in groupby(ordered, lambda item: item[1] - item[0]))
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def cpus_of_mask(mask: int) -> frozenset[int]:
    return frozenset(cpu for cpu, bit in enumerate(reversed(f"{mask:b}")) if bit == "1")
