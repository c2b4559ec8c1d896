from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from topowatch.classify import classify
from topowatch.inventory import Inventory
from topowatch.wire import encode_inventory
from topowatch_cli.demo import machines
from topowatch_cli.demo.machines import A100_PCIE, H100, MI250, MI300X, NO_GPU, V100_16, build


@pytest.mark.parametrize(
    ("model", "between_gpus"),
    [
        (H100, {"direct-link": 28}),
        (A100_PCIE, {"direct-link": 4, "pcie-host": 8, "cross-socket": 16}),
        (V100_16, {"direct-link": 120}),
        (MI300X, {"direct-link": 28}),
        (MI250, {"direct-link": 12, "link-hop": 16}),
        (NO_GPU, {}),
    ],
)
def test_each_model_is_healthy_and_wired_as_its_kind(model, between_gpus):
    topology = classify(build(model))
    assert Counter(path.path_class for path in topology.paths if path.b.startswith("GPU")) == between_gpus
    assert (topology.findings, topology.unobserved) == ((), ())


@pytest.mark.parametrize("model", [H100, A100_PCIE, MI300X, MI250])
@pytest.mark.parametrize(("gpus", "nics", "switches"), [(1, 0, 1), (2, 1, 8), (16, 3, 4), (64, 128, 16)])
def test_any_size_is_a_valid_and_healthy_inventory(model, gpus, nics, switches):
    body = encode_inventory(build(replace(model, gpus=gpus, nics=nics, switches=switches)))
    topology = classify(msgspec.json.decode(body, type=Inventory))
    assert (len(topology.gpus), len(topology.nics), topology.findings) == (gpus, nics, ())
    assert len({device.slot for device in topology.gpus + topology.nics}) == gpus + nics


def test_more_devices_than_a_switch_has_buses_are_refused():
    with pytest.raises(ValueError, match="more switches"):
        build(replace(H100, nics=128, switches=2))


def test_the_gpus_after_a_lost_one_move_up_a_number():
    whole, damaged = classify(build(H100)), classify(machines.lose_device(build(H100), "GPU2"))
    assert damaged.device("GPU2").pci == whole.device("GPU3").pci
    assert damaged.islands == (tuple(f"GPU{index}" for index in range(7)),)
