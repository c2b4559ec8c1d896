"""Which model each simulated node is, and what happens to it. Hours count from the start, so the past is negative."""

import math
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from topowatch.inventory import Inventory
from topowatch.wire import Failure
from topowatch_cli.demo import machines
from topowatch_cli.demo.machines import A100_PCIE, H100, MI250, MI300X, NO_GPU, V100_16

ROW = (H100,) * 22 + (A100_PCIE,) * 9 + (MI300X,) * 9 + (MI250,) * 4 + (V100_16,) * 3 + (NO_GPU,) * 3
"""A fleet is this row over and over. All stories play in the first, so they keep their host names at any size."""
PAIRED = range(1, 17)
"""The nodes that probe each other once a day."""
FIRST_HOUR = -7 * 24
DRIVER_UPDATE_HOUR = -100


class Story(Struct, frozen=True):
    since: int
    until: float = math.inf
    damage: Callable[[Inventory], Inventory] | None = None
    reboot: bool = False
    bios: str | None = None
    slow_nic: dict[str, float] = {}
    """The share of its bandwidth that an adapter has left."""
    bad_cable: dict[str, float] = {}
    """The same, but only between nodes."""
    failures: tuple[Failure, ...] = ()
    falls_silent: bool = False


def _bios_roll_out(hour: int) -> Story:
    return Story(hour, damage=lambda _: machines.build(replace(MI300X, numa_per_socket=4)), reboot=True, bios="2.6.0")


STORIES = {
    3: Story(-9, damage=partial(machines.lose_nvlink, gpu="GPU5")),
    7: Story(-20, bad_cable={"mlx5_2": 0.68}),
    18: Story(-3, damage=partial(machines.lose_device, device="GPU6"), reboot=True),
    19: Story(-70, slow_nic={"mlx5_4": 0.95}),
    20: Story(-58, until=-41, damage=partial(machines.port_down, nic="mlx5_1")),
    21: Story(FIRST_HOUR, damage=partial(machines.lose_device, device="mlx5_7")),
    24: Story(-30, damage=partial(machines.narrow_link, device="GPU2"), reboot=True),
    27: Story(-5, damage=machines.lose_vendor_tool, failures=(Failure("nvidia-smi", "timeout"),)),
    32: _bios_roll_out(-27),
    33: _bios_roll_out(-26),
    34: _bios_roll_out(-4),
    35: _bios_roll_out(-2),
    39: Story(-18, slow_nic={"mlx5_3": 0.5}),
    43: Story(0, falls_silent=True),
}
"""By the number in the host name."""
