from dataclasses import replace

import pytest

from topowatch.classify import classify
from topowatch.compare.diff import changes_between
from topowatch.compare.extract import sheet_of
from topowatch.inventory import MeshLayout
from topowatch.mesh.layout import Mesh, Place, write_layout
from topowatch.wire import Failure
from topowatch_agent import sources
from topowatch_agent.host import Host
from topowatch_agent.runner import Runner


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SOURCES", {"mesh": sources.SOURCES["mesh"]})
    return Host(tmp_path, Runner(1), state_dir=tmp_path)


def mesh(cpus, **more):
    return Mesh(size=(3, 2), node_id_bits=7, cpus={cpu: Place(*place) for cpu, place in cpus.items()}, **more)


def test_a_node_without_a_layout_has_no_mesh_and_no_failure(host):
    assert sources.observe(host) == sources.Observation()


def test_only_the_size_and_the_cpus_places_are_reported_whatever_the_order(host):
    marked = mesh({1: (2, 1, 0), 0: (0, 0, 1)}, pmu=1, controllers={"memory": [Place(1, 1, 1)]})
    write_layout(host.state_dir / "mesh.json", [mesh({2: (1, 0, 0)}), marked])
    assert sources.observe(host).inventory.meshes == (
        MeshLayout((3, 2), ((0, 0, 0, 1), (1, 2, 1, 0))),
        MeshLayout((3, 2), ((2, 1, 0, 0),)),
    )


def test_a_named_file_is_read_instead_and_is_missed_when_it_is_gone(host):
    host = replace(host, mesh_layout_file=host.root / "named.json")
    write_layout(host.state_dir / "mesh.json", [mesh({0: (0, 0, 0)})])
    assert sources.observe(host) == sources.Observation(failures=(Failure("mesh", "unreadable"),))
    write_layout(host.mesh_layout_file, [mesh({0: (1, 1, 1)})])
    assert sources.observe(host).inventory.meshes == (MeshLayout((3, 2), ((0, 1, 1, 1),)),)


def test_a_broken_layout_is_a_failed_source(host):
    (host.state_dir / "mesh.json").write_text('{"mesh": [3')
    assert sources.observe(host) == sources.Observation(failures=(Failure("mesh", "unreadable"),))


def test_renumbered_cpus_differ_from_the_baseline_and_a_new_mark_does_not(host):
    def sheet(saved):
        write_layout(host.state_dir / "mesh.json", [saved])
        inventory = sources.observe(host).inventory
        return sheet_of(inventory, classify(inventory))

    cpus = {0: (0, 0, 0), 1: (1, 0, 0)}
    baseline = sheet(mesh(cpus))
    assert changes_between(baseline, sheet(mesh(cpus, controllers={"memory": [Place(2, 1, 1)]}))) == []
    assert [change.property for change in changes_between(baseline, sheet(mesh({0: cpus[1], 1: cpus[0]})))] == ["mesh"]
