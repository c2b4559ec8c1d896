"""What must hold after any run of faults, repairs, harmless changes, failed tools and accepts on a simulated node."""

import random

import pytest

from support.machine import GPUS
from support.reports import id_of, inventory
from topowatch.api import Accept
from topowatch_collector import actions

pytestmark = pytest.mark.slow

FAULTS = [
    ("links", {"gpu3": 5}),
    ("links", {"gpu5": 3}),
    ("links", {"gpu6": 0}),
    ("missing", {"gpu2"}),
    ("missing", {"switch0"}),
    ("widths", {"gpu3": 8}),
    ("rates", {"nic2": 0}),
    ("numa_per_socket", 1),
]
RELABELLED = {"bus_shift": 4, "nic_names": ("ib3", "ib2", "ib1", "ib0"), "gpu_order": GPUS[::-1], "load": "idle"}
MACHINES = [{}, {"fabric": "bridges"}, {"virtual": True}, {"vendor": "amd"}]


def seen(machine, faults, **more):
    knobs = {}
    for name, value in (FAULTS[index] for index in sorted(faults)):
        knobs[name] = knobs[name] | value if name in knobs else value
    return inventory(**machine, **knobs, **more)


def walk(rng, steps=8):
    faults = frozenset()
    for _ in range(steps):
        faults ^= {rng.choice(sorted(faults) if len(faults) > 2 else range(len(FAULTS)))}
        yield faults


def causes(fleet):
    return sorted((finding.kind, finding.cause, finding.severity) for finding in fleet.findings("a"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("machine", MACHINES, ids=repr)
def test_findings_follow_from_the_node_as_it_is_and_not_from_its_past(fleet, machine, seed):
    fleet.report("a b c", inventory(**machine))
    for step, faults in enumerate(walk(random.Random(seed))):
        fleet.report("a", seen(machine, faults, tool="fails"))
        fleet.report("a", seen(machine, faults))
        found = causes(fleet)
        assert bool(found) == bool(faults)
        for now in ((), faults):
            fleet.report(f"fresh{step}", seen(machine, now))
        assert {f.signature for f in fleet.findings("a")} == {f.signature for f in fleet.findings(f"fresh{step}")}
        fleet.report("a", seen(machine, faults, **RELABELLED))
        assert causes(fleet) == found
    fleet.report("a", inventory(**machine))
    assert causes(fleet) == []


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("machine", MACHINES, ids=repr)
def test_what_is_accepted_stays_quiet_and_a_repair_is_the_baseline_again(fleet, machine, seed):
    rng = random.Random(seed)
    fleet.report("a b c", inventory(**machine))
    for faults in walk(random.Random(seed)):
        fleet.report("a", seen(machine, faults))
        if rng.random() < 0.7:
            actions.accept(fleet.site, id_of("a"), Accept())
            assert causes(fleet) == []
            for more in ({}, RELABELLED, {"tool": "fails"}, {}):
                fleet.report("a", seen(machine, faults, **more))
                assert causes(fleet) == []
        elif found := fleet.findings("a"):
            actions.accept(fleet.site, id_of("a"), Accept(finding=rng.choice(found).id))
    fleet.report("a", inventory(**machine))
    assert causes(fleet) == []
    fleet.report("a", seen(machine, {0, 3}))
    assert {finding.kind for finding in fleet.findings("a")} >= {"topology-drift"}
