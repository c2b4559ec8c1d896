"""The best N GPUs: by their worst pair's class, then by link counts, then by nearness, then by what they leave."""

from collections.abc import Collection
from itertools import combinations

from topowatch.errors import InputError
from topowatch.text import counted
from topowatch.topology import RANK, Gpu, Path, Topology

_DIGIT = 20
"""Bits for one criterion, enough for its sum over all pairs of the largest node."""
_FIELD = 4 * _DIGIT
_MAX_STATES = 100_000


def best_group(topology: Topology, size: int, among: Collection[str]) -> tuple[str, ...]:
    """Exact. Of equally good groups, the one with the lowest-numbered GPUs."""
    gpus = [gpu for gpu in topology.gpus if gpu.name in among]
    if not 1 <= size <= len(gpus):
        raise InputError(f"cannot choose {size} of {counted(len(gpus), 'GPU')}")
    paths = {(a, b): topology.path(gpus[a].name, gpus[b].name) for a, b in combinations(range(len(gpus)), 2)}
    weakness = {pair: (RANK[path.path_class], -link_count(path)) for pair, path in paths.items()}
    most_links = max(map(link_count, paths.values()), default=0)
    distances = [[0] * len(gpus) for _ in gpus]
    for (a, b), path in paths.items():
        links_short, rank = most_links - link_count(path), RANK[path.path_class]
        distances[a][b] = distances[b][a] = (links_short << 2 * _DIGIT) + (rank << _DIGIT) + _apart(gpus[a], gpus[b])

    def best_within(limit: tuple[int, int]) -> list[int] | None:
        barred = [0] * len(gpus)
        for (a, b), weak in weakness.items():
            barred[a] |= (weak > limit) << (b - a - 1)
        return _closest(distances, barred, size)

    chosen = next(filter(None, map(best_within, sorted(set(weakness.values())) or [(0, 0)])))
    return tuple(gpus[index].name for index in chosen)


def link_count(path: Path) -> int:
    return (path.links or 1) if path.path_class == "direct-link" else 0


def _apart(a: Gpu, b: Gpu) -> int:
    """Tells apart groups that direct links make alike, since their CPUs and memory still differ."""
    return (a.socket != b.socket) + (a.numa != b.numa)


def _closest(distances: list[list[int]], barred: list[int], size: int) -> list[int] | None:
    """The `size` GPUs with the least sum of distances and no barred pair; `barred[a]` is a bit for each later GPU.

    GPUs are taken or left in order. Two partial choices that look the same from every later GPU have the same future,
    so only the cheaper is kept, and a regular node has few that differ. A state is: how many are still needed, which
    later GPUs are barred, and each later GPU's distance to the choice, packed into one integer.
    """
    count, mask = len(distances), (1 << _FIELD) - 1
    # Among equally close groups, the one farthest from all others leaves the closest rest.
    farthest = max(map(sum, distances))
    states = {(size, 0, 0): 0}
    for gpu, row in enumerate(distances):
        later = count - gpu - 1
        packed = sum(distance << _FIELD * offset for offset, distance in enumerate(row[gpu + 1 :]))
        # A cost holds, from its highest bits: the sum of distances, the harm to the rest, a bit for each GPU left out.
        harm = farthest - sum(row) << count
        following: dict[tuple[int, int, int], int] = {}
        for (needed, bars, reach), cost in states.items():
            moves = [(needed, bars >> 1, reach >> _FIELD, cost + (1 << later))]
            if needed and not bars & 1:
                price = ((reach & mask) << _FIELD + count) + harm
                moves.append((needed - 1, bars >> 1 | barred[gpu], (reach >> _FIELD) + packed, cost + price))
            for still, bars_after, reach_after, total in moves:
                state = (still, bars_after, reach_after) if still else (0, 0, 0)
                if still <= later - bars_after.bit_count() and total <= following.get(state, total):
                    following[state] = total
        if len(following) > _MAX_STATES:
            raise InputError(f"these {count} GPUs are joined too irregularly to search; choose among fewer")
        states = following
    if not states:
        return None
    return [gpu for gpu in range(count) if not states[0, 0, 0] >> (count - gpu - 1) & 1]
