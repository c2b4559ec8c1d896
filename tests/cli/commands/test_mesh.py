"""`topowatch mesh` from end to end, against a stand-in `perf` over simulated meshes."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.mesh_machine import MeshMachine
from support.programs import default_sigint
from support.waiting import eventually

PAIRS = [[0, 1], [2, 3], [4, 5]]
SINGLES = [[0], [1], [2]]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda size=(3, 3), clusters=(PAIRS,), **options: MeshMachine(
        tmp_path / "host", monkeypatch, size, clusters, **options
    )


@pytest.fixture
def live(cli):
    """Runs `discover` or `record` on the simulated machine."""
    return lambda action, *args, output="out": cli("mesh", action, "--host-root", "host", "--output", output, *args)


def document(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return json.loads(outcome.out)


def refusal(outcome):
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    return outcome.err


@pytest.mark.parametrize(
    ("size", "ports", "bits", "clusters"),
    [
        ((3, 3), 2, 7, PAIRS),
        ((8, 6), 2, 9, [[0], [1, 2], [5], [8, 9]]),
        ((6, 5), 4, 9, [[0, 3], [1, 4], [2, 5]]),
        ((12, 12), 3, 11, SINGLES),
    ],
    ids=["pairs", "uneven-and-offline", "mates-far-apart", "largest"],
)
def test_discovery_places_every_cpu_and_fixed_node(machine, live, cli, size, ports, bits, clusters):
    host = machine(size, [clusters], ports=ports)
    found = document(live("discover", "--json"))
    assert (found["mesh"], found["node_id_bits"], found["ports"]) == (list(size), bits, ports)
    assert found["cpus"] == host.cpus_on(0)
    assert found["nodes"] == {kind: host.places(kind) for kind in ("hnf", "hni", "rnid")}
    assert document(cli("mesh", "infer", "--input", "out", "--json")) == found
    assert json.loads(Path("mesh.json").read_text()) == found


def test_each_socket_is_placed_on_its_own_mesh(machine, live, cli):
    host = machine(clusters=[[[3], [4], [5]], SINGLES])
    found = document(live("discover", "--json"))
    assert [found["cpus"], found["other_meshes"][0]["cpus"]] == [host.cpus_on(0), host.cpus_on(1)]
    assert document(cli("mesh", "hops", "--cpus", "0", "--to", "0,3", "--json")) == {
        "hops": [{"cpu": 0, "to": {"0": 0, "3": None}}]
    }


def test_cores_per_port_and_a_named_benchmark_give_the_published_tools_files(machine, live, cli):
    host = machine()
    found = document(live("discover", "--json", "--cores-per-port", "2", "--", "true", "--samples", "9"))
    assert found["cpus"] == host.cpus_on(0)
    assert host.ping_pongs() == ["true --samples 9 --cores 0,4", "true --samples 9 --cores 0,2"]
    assert sorted(os.listdir("out/cores")) == ["cores_0_2.csv", "cores_0_4.csv"]
    lines = Path("out/cores/cores_0_2.csv").read_text().splitlines()
    assert lines[0] == "cmn_idx;event_type;event_id;node_id;counts"
    assert re.fullmatch(r"0;0x6;0x71;0x0;\d+", lines[1])
    Path("out/given.json").unlink()
    assert document(cli("mesh", "infer", "--input", "out", "--json")) == found


def test_weak_contrast_is_retried_for_longer(machine, live):
    host = machine(clusters=[SINGLES], disturbed={"2": 2})
    assert document(live("discover", "--json"))["cpus"] == host.cpus_on(0)
    assert [call.split()[-3] for call in host.ping_pongs()[:3]] == ["2", "4", "6"]


def test_lasting_weak_contrast_is_refused_and_leaves_no_layout(machine, live, cli):
    machine(clusters=[[[0], [1], [2], [3]]], disturbed={"2": 9})
    assert "CPU 2 could not be placed in 3 tries (weak contrast" in refusal(live("discover"))
    assert not Path("mesh.json").exists()
    assert "no counts for CPU 2" in refusal(cli("mesh", "infer", "--input", "out"))


def test_an_ambiguous_size_is_settled_by_the_override_and_remembered(machine, live, cli):
    host = machine((4, 4), [SINGLES])
    assert "2x8 and 4x4 have the same node ids; choose one with --size" in refusal(live("discover"))
    assert document(live("discover", "--json", "--size", "4x4"))["cpus"] == host.cpus_on(0)
    assert document(cli("mesh", "infer", "--input", "out", "--json"))["mesh"] == [4, 4]
    assert "is not empty" in refusal(live("discover", "--size", "4x4"))


def test_a_failing_benchmark_is_named(machine, live):
    machine()
    assert "sh failed with status 3: no cpu" in refusal(live("discover", "--", "sh", "-c", "echo no cpu >&2; exit 3"))


@pytest.mark.parametrize("arguments", [["discover"], ["record", "--", "true"]])
def test_what_is_missing_is_named_with_its_mend(machine, live, monkeypatch, arguments):
    assert "modprobe arm-cmn" in refusal(live(*arguments))
    machine(refusal="Error:\nConsider adjusting /proc/sys/kernel/perf_event_paranoid setting")
    assert "run as root, or after `sysctl kernel.perf_event_paranoid=-1`" in refusal(live(*arguments))
    monkeypatch.setattr("shutil.which", lambda name, **_: name != "perf")
    assert "perf is not installed" in refusal(live(*arguments))


def test_a_file_that_is_no_layout_is_not_overwritten(machine, live):
    machine()
    Path("notes").write_text("mine")
    assert "notes: not a mesh layout" in refusal(live("discover", "--save", "notes"))
    assert Path("notes").read_text() == "mine"


def test_controllers_are_marked_drawn_measured_and_kept(machine, live, cli):
    host = machine((5, 3), [SINGLES])
    live("discover")
    for kind in ("memory", "storage", "network"):
        assert live("record", "--", *host.load(kind), output=kind).status == 0
        assert cli("mesh", "mark", kind, "--input", kind).status == 0
    marks = {"memory": host.places("memory")} | {kind: [host.facts[kind][1:]] for kind in ("storage", "network")}
    assert json.loads(Path("mesh.json").read_text())["controllers"] == marks
    assert "no port stands out as storage" in refusal(cli("mesh", "mark", "storage", "--input", "memory"))

    (x, y, _), (disk_x, disk_y, port) = host.cpus_on(0)["1"], marks["storage"][0]
    assert document(cli("mesh", "hops", "--cpus", "1", "--to", "storage", "--json"))["hops"] == [
        {"cpu": 1, "to": {f"({disk_x},{disk_y}) p{port}": abs(x - disk_x) + abs(y - disk_y)}}
    ]

    picture = cli("mesh", "show", "--input", "memory", "--svg", "mesh.svg").out
    assert len(re.findall(r"\|memory +40M\|", picture)) == 2
    assert re.search(r"\|0 +160M\|", picture)
    words = [text.text for text in ElementTree.parse("mesh.svg").iterfind(".//{*}text")]
    assert [words.count(word) for word in ("memory", "storage", "network")] == [2, 1, 1]

    renumbered = machine((5, 3), [SINGLES], seed=1)
    again = document(live("discover", "--json", output="again"))
    assert (again["cpus"], again["controllers"]) == (renumbered.cpus_on(0), marks)
    assert again["cpus"] != host.cpus_on(0)


@pytest.mark.parametrize(("prefix", "ports"), [("", {0, 1}), ("0:", {0}), ("1:", {1}), ("01:", {0, 1})])
def test_a_prefix_chooses_the_ports_of_a_devices_event(machine, live, prefix, ports):
    host = machine((8, 6))
    events = f"{prefix}rnid_txdat_flits,mxp_n_dat_txflit_valid"
    counts = document(live("record", "--json", "--events", events, "--", "true"))["counts"]
    bridges = [[row["x"], row["y"], row["port"]] for row in counts if row["event"] == "rnid_txdat_flits"]
    assert sorted(bridges) == [place for place in host.places("rnid") if place[2] in ports]
    assert len(counts) - len(bridges) == 8 * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--events", "rnid_txdat_flit", "--", "true"], "did you mean rnid_txdat_flits?"),
        (["--events", "2:rnid_txdat_flits", "--", "true"], "the ports are 0 to 1"),
        (["--events", "dtc_cycles", "--", "true"], "cannot be counted node by node"),
        (["--events", "hnf_qos_pocq_occupancy_all,hnf_qos_pocq_occupancy_read", "--", "true"], "share an event id"),
        (["--", "no-such-program"], "no-such-program: no such program"),
        (["--size", "13x2", "--", "true"], "not a size from 1x1 to 12x12"),
        ([], "either a command"),
    ],
)
def test_a_recording_that_cannot_work_is_refused(machine, live, arguments, message):
    machine()
    assert message in refusal(live("record", *arguments))


def test_programs_run_together_each_with_its_shell_environment_and_cpus(machine, live):
    machine()
    os.mkfifo("meeting")
    cpu = max(os.sched_getaffinity(0))
    programs = [
        {"binary": "echo", "args": "$WORD > meeting", "shell": "/bin/sh", "env": {"WORD": "hello"}},
        {"binary": "cat", "args": "meeting"},
        {"binary": "grep", "args": ["Cpus_allowed_list", "/proc/self/status"], "core_map": str(cpu)},
        {"binary": "echo", "args": "'a  b' $HOME; true"},
        {"binary": "false"},
    ]
    Path("programs.json").write_text(json.dumps({"executables": programs}))
    outcome = live("record", "--programs", "programs.json")
    assert outcome.status == 1
    assert "false ended with status 1" in outcome.out
    assert Path("out/1-cat.stdout").read_text() == "hello\n"
    assert Path("out/2-grep.stdout").read_text().split() == ["Cpus_allowed_list:", str(cpu)]
    assert Path("out/3-echo.stdout").read_text() == "a  b $HOME; true\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_recording_ends_its_programs_and_keeps_its_counts(machine, number):
    machine()
    workload = ["sh", "-c", "echo $$ > draft; mv draft pid; exec sleep 60"]
    command = [sys.executable, "-m", "topowatch_cli", "mesh", "record", "--host-root", "host", "--output", "out"]
    with subprocess.Popen([*command, "--", *workload], preexec_fn=default_sigint) as recorder:
        eventually(lambda: recorder.poll() is not None or Path("pid").exists())
        recorder.send_signal(number)
    assert recorder.returncode == 1
    assert not Path("/proc", Path("pid").read_text().strip()).exists()
    assert "0;0x6;0x71;0x0;1000\n" in Path("out/measurements.csv").read_text()
