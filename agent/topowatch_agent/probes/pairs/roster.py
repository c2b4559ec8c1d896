"""Who meets whom. Every node works it out alike from the host list alone."""

from dataclasses import dataclass

from topowatch.errors import InputError
from topowatch.hostlist import expand
from topowatch.identity import keyed_hash, short_name


@dataclass(frozen=True)
class Roster:
    hosts: tuple[str, ...]
    me: str
    rounds: int
    site_key: bytes

    def partners(self) -> list[str]:
        """In the order of the rounds."""
        seat, count = self.hosts.index(self.me), len(self.hosts)
        seats = (partner_seat(seat, count, number) for number in range(min(self.rounds, count - 1 + count % 2)))
        return [self.hosts[other] for other in seats if other < count]

    def token(self, sender: str, receiver: str) -> str:
        """Shows that the sender has the site key, and the same schedule."""
        return keyed_hash(self.site_key, "pairs", f"{sender} {receiver} {self.rounds} {','.join(self.hosts)}")


def partner_seat(seat: int, count: int, round_number: int) -> int:
    """The circle method: the last seat stays and the others turn. Among an odd count, seat `count` is the bye."""
    last = count - 1 + count % 2
    if seat == last:
        return round_number
    other = (2 * round_number - seat) % last
    return last if other == seat else other


def read_roster(host_list: str, name: str, rounds: int, site_key: bytes) -> Roster:
    """`name` is this node's, as the list has it or with another domain."""
    hosts = tuple(sorted(expand(host_list)))
    if len(hosts) < 2:
        raise InputError(f"the host list must name 2 or more nodes, and names {len(hosts)}")
    own = [name] if name in hosts else [host for host in hosts if short_name(host) == short_name(name)]
    if len(own) != 1:
        raise InputError(f"this node, {name}, is not in the host list exactly once; say which entry it is with --me")
    return Roster(hosts, own[0], rounds, site_key)
