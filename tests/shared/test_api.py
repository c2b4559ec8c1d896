import subprocess
import sys

import pytest

import topowatch


def test_the_public_names_are_these():
    names = "CLASSES Gpu InputError Nic Path PathClass Problem Topology TopowatchError __version__"
    assert topowatch.__all__ == [*names.split(), "parse_topology", "read_topology"]
    assert all(getattr(topowatch, name) for name in topowatch.__all__)
    assert not hasattr(topowatch, "Struct")


def test_importing_the_package_loads_nothing_else():
    script = "import sys, topowatch; print(*(m for m in sys.modules if m.startswith(('topowatch', 'msgspec'))))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["topowatch"]


def test_a_topology_classifies_groups(samples):
    node = topowatch.read_topology(samples / "nvidia_topo_synthetic.txt")
    assert node.group_class(["GPU0", "GPU1"]) == "direct-link"
    assert node.group_class(gpu.name for gpu in node.gpus) == "cross-socket"
    with pytest.raises(topowatch.InputError, match="GPU9"):
        node.group_class(["GPU0", "GPU9"])
