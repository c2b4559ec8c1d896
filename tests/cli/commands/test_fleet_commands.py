"""The commands that talk to a collector, against a real one."""

import json
import socket

import pytest

from support.collector_thread import CollectorThread
from support.reports import SITE_KEY, id_of, inventory
from topowatch.wire import Versions
from topowatch_agent.client import Client

DAY = 86400


def rolled():
    return inventory(numa_per_socket=1)


def populate(collector):
    """gpu1 and gpu2 took a new BIOS, gpu3 has lost a GPU, and gpu6 has other bus numbers."""
    collector.report("gpu[1-5]", inventory(), age=2 * DAY, cohort="train", versions=Versions(bios="1.0"))
    collector.report("gpu6", inventory(bus_shift=4), cohort="train")
    collector.report("gpu[1-2]", rolled(), cohort="train", versions=Versions(bios="2.0"))
    collector.report("gpu3", inventory(missing={"gpu2"}), cohort="train")


def use(collector, monkeypatch):
    for name, value in (collector.environment("gpu[1-7]") | {"SUDO_USER": "ann"}).items():
        monkeypatch.setenv(name, value)
    return collector


@pytest.fixture(scope="module")
def _unchanging(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("collector")) as collector:
        populate(collector)
        yield collector


@pytest.fixture
def fleet(_unchanging, monkeypatch):
    return use(_unchanging, monkeypatch)


@pytest.fixture
def own_fleet(tmp_path, monkeypatch):
    with CollectorThread(tmp_path) as collector:
        populate(collector)
        yield use(collector, monkeypatch)


@pytest.fixture
def ask(cli):
    def run(*args):
        outcome = cli(*args, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


def statuses(ask):
    return {summary["host"]: summary["status"] for summary in ask("nodes")["nodes"]}


def test_nodes_come_by_name_and_urgency_with_the_hosts_that_never_reported(fleet, cli):
    lines = cli("nodes").out.splitlines()
    assert [line.split()[:2] for line in lines[1:5]] == [
        ["gpu3", "critical"],
        ["gpu1", "warning"],
        ["gpu2", "warning"],
        ["gpu4", "ok"],
    ]
    assert lines[-2:] == ["6 nodes: 1 critical, 2 warning, 3 ok", "In the host list, but not in the fleet: gpu7"]


def test_a_node_goes_by_its_name_its_id_or_the_start_of_that(fleet, ask, cli):
    for word in ("GPU3.example.org", id_of("gpu3"), id_of("gpu3")[:10]):
        summary = ask("nodes", word)["summary"]
        assert (summary["node"], summary["host"], summary["gpus"]) == (id_of("gpu3"), "gpu3", 7)
    assert "critical  topology-drift  gpu3\n" in cli("nodes", "gpu3").out


def test_without_a_host_list_nodes_go_by_id(fleet, ask, monkeypatch):
    monkeypatch.delenv("TOPOWATCH_HOSTS")
    assert [(n["node"], n["host"]) for n in ask("nodes", "--status", "critical")["nodes"]] == [(id_of("gpu3"), None)]


def test_a_long_list_of_hosts_is_cut_short_and_counted(fleet, cli):
    last = cli("nodes", "--hosts", "gpu[1-6],cpu[1-999/2]").out.splitlines()[-1]
    assert last.endswith(": cpu[1,3,5,7,9,11,13,15,17,19,21,23] and 488 more")


def test_a_wrong_site_key_is_pointed_out(fleet, cli, tmp_path):
    (tmp_path / "other.key").write_text("x" * 32)
    assert "Is the site key the one" in cli("nodes", "--site-key-file", tmp_path / "other.key").out


def test_one_change_on_two_nodes_is_one_block_and_the_status_is_0(fleet, cli):
    outcome = cli("findings", "--kind", "topology-drift")
    headlines = [line for line in outcome.out.splitlines() if line[:1].strip()]
    assert outcome.status == 0
    assert headlines == [
        "critical  topology-drift  gpu3",
        "warning  topology-drift  gpu[1-2] (2 nodes)",
        "3 findings on 3 nodes: 1 critical, 2 warning",
    ]
    assert "also changed  BIOS 1.0 to 2.0" in outcome.out


def test_findings_are_filtered_by_range_and_cohort(fleet, ask):
    assert {finding["host"] for finding in ask("findings", "gpu[2-5]", "--cohort", "TRA")["findings"]} == {
        "gpu2",
        "gpu3",
    }


def test_fleet_prints_like_nodes_once_and_the_others_by_their_difference(fleet, cli, ask):
    groups = cli("fleet").out.split("\n\n")
    assert [group.split(" [")[0] for group in groups[:3]] == ["#1  3 x", "#2  2 x", "#3  1 x"]
    assert "gpu[4-6]" in groups[0]
    assert "2  <- #1 has 4" in groups[1]
    assert groups[3].startswith("Total: 6 nodes in 3 configurations, 47 GPUs")
    listings = ask("fleet", "--all")["groups"][0]["listings"]
    addresses = {member["host"]: listing["gpus"][0]["pci"] for listing in listings for member in listing["nodes"]}
    assert addresses == {"gpu4": "0000:25:00.0", "gpu5": "0000:25:00.0", "gpu6": "0000:29:00.0"}
    assert sum(line.startswith("gpu3 ") for line in cli("fleet", "--all").out.splitlines()) == 7 + 4


def test_compare_takes_one_node_at_two_times_and_nodes_with_their_versions(fleet, ask):
    rows = {row["property"]: row["cells"] for row in ask("compare", "gpu3@1d", "gpu3", "gpu6")["rows"]}
    assert (rows["GPUs"], rows["GPU2"]) == (["8", "7", "same"], ["present", "absent", "same"])
    assert {row["property"]: row["cells"] for row in ask("compare", "gpu[1,4]")["rows"]}["BIOS"] == ["2.0", "1.0"]


def test_compare_shows_the_versions_that_a_node_had_at_a_time(fleet, ask):
    rows = ask("compare", "gpu1@1d", "gpu4@1d", "gpu1@now", "gpu1")["rows"]
    assert {row["property"]: row["values"] for row in rows}["BIOS"] == ["1.0", "1.0", "2.0", "2.0"]


def test_totals_leave_out_what_no_gpu_tells(fleet, cli):
    assert cli("fleet").out.endswith(" GiB of GPU memory\n")


@pytest.mark.parametrize(("flags", "variable"), [(["--site-provides-tls"], "0"), ([], "1")])
def test_plain_http_beyond_loopback_needs_the_site_s_word(cli, monkeypatch, respx_mock, flags, variable):
    respx_mock.get("http://collector.invalid/api/v1/nodes").respond(json={"nodes": []})
    monkeypatch.setenv("TOPOWATCH_COLLECTOR", "http://collector.invalid")
    monkeypatch.setenv("TOPOWATCH_SITE_PROVIDES_TLS", "0")
    assert "or give --site-provides-tls" in cli("nodes").err
    monkeypatch.setenv("TOPOWATCH_SITE_PROVIDES_TLS", variable)
    assert cli("nodes", *flags) == (0, "No node has reported yet.\n", "")


def test_compare_reads_files_with_no_collector(cli, samples):
    outcome = cli("compare", samples / "nvidia_topo_synthetic.txt", samples / "rocm_showtopo_synthetic.txt")
    assert ["GPUs", "4", "same"] in [line.split() for line in outcome.out.splitlines()]


def test_history_tells_a_node_s_story_in_order(fleet, ask, cli):
    assert [event["type"] for event in ask("history", "gpu3")["events"]] == ["joined", "inventory", "opened"]
    assert "joined" not in cli("history", "gpu3", "--since", "1d").out


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["findings", "gpu7"], "not in the fleet: gpu7"),
        (["history", "gpu7"], "no node gpu7 has reported"),
        (["retire", "gpu[6-7]"], "not in the fleet: gpu7"),
        (["pin", "gpu[1-2]"], "names 2 nodes"),
        (["nodes", "n-abcdef"], "0 nodes have an id that starts with"),
        (["compare", "gpu3@9d", "gpu3"], "gpu3 had not reported by that time"),
        (["compare", "gpu3"], "two or more"),
        (["compare", "gone.xml", "gpu3"], "gone.xml: No such file"),
        (["fleet", "--cohort", "test"], "there are: 'train'"),
        (["accept", "gpu1", "--until", "7d"], "go with --signature"),
        (["accept", "--signature", "gpu1"], "not a signature"),
        (["accept", "--signature", "0" * 16], "no finding has the signature"),
        (["accept", "f-" + "0" * 16], "no open finding"),
        (["silence", "gpu1", "--until", "7d"], "an end and a reason"),
        (["silence", "gpu1", "--lift"], "gpu1 has no such silence"),
        (["nodes", "--collector", "http://collector.invalid"], "in the clear; use https"),
    ],
)
def test_mistakes_name_their_cause_and_change_nothing(fleet, cli, ask, args, cause):
    outcome = cli(*args)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err
    assert not ask("history")["events"]


def test_a_collector_that_is_not_there_gets_a_hint(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "is it running?" in cli("nodes", "--collector", f"http://127.0.0.1:{unused.getsockname()[1]}").err


def test_on_loopback_reading_needs_no_token_and_the_admin_s_is_found(own_fleet, cli, monkeypatch, tmp_path):
    monkeypatch.delenv("TOPOWATCH_TOKEN_FILE")
    assert cli("nodes").status == 0
    assert "give --token-file with admin.token" in cli("retire", "gpu6").err
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert "refuses" in cli("retire", "gpu6", "--token-file", own_fleet.token_file("read")).err
    assert cli("retire", "gpu6").out == "retired gpu6\n"
    assert cli("fleet").out.splitlines()[-1].startswith("Total: 5 nodes")
    assert "taken out of the fleet (by ann)" in cli("history", "gpu6").out


def test_accepting_one_finding_or_one_node_leaves_the_others(own_fleet, ask):
    [finding] = ask("findings", "gpu1")["findings"]
    ask("accept", finding["id"])
    assert ask("accept", "gpu3", "--reason", "rebuilt")["results"][0]["host"] == "gpu3"
    assert [(f["host"], f["ending"]) for f in ask("findings", "gpu[1-2]", "--all")["findings"]] == [
        ("gpu2", None),
        ("gpu1", "accepted"),
    ]
    ask("accept", "gpu[2-3]", "--signature", finding["signature"])
    record = [(event["host"], event["by"], event["reason"]) for event in ask("history")["events"]]
    assert record == [("gpu1", "ann", ""), ("gpu3", "ann", "rebuilt"), ("gpu2", "ann", "")]


def test_a_roll_out_is_accepted_once_until_it_is_lifted(own_fleet, ask, cli):
    signature = ask("findings", "gpu1")["findings"][0]["signature"]
    assert "accepted 2 findings" in cli("accept", "--signature", signature, "--until", "7d", "--reason", "BIOS").out
    own_fleet.report("gpu4", rolled(), cohort="train")
    assert signature in cli("accept").out
    assert [host for host, status in statuses(ask).items() if status != "ok"] == ["gpu3"]
    ask("accept", "--signature", signature, "--lift")
    own_fleet.report("gpu5", rolled(), cohort="train")
    assert ask("accept") == {"acceptances": []}
    assert statuses(ask)["gpu5"] == "warning"


def test_silences_are_set_listed_and_lifted(own_fleet, ask, cli):
    ask("silence", "gpu[2-3]", "--until", "2099-01-01", "--reason", "ticket 7")
    assert [statuses(ask)[host] for host in ("gpu1", "gpu2", "gpu3")] == ["warning", "silenced", "silenced"]
    assert " ".join(cli("silence").out.split()[5:]) == "gpu[2-3] all 2099-01-01 00:00 UTC ann ticket 7"
    ask("silence", "gpu[1-3]", "--lift")
    ask("silence", "--cohort", "gpu1", "--kind", "stale", "--until", "1h", "--reason", "power")
    assert [(s["host"], s["cohort"], s["kind"]) for s in ask("silence")["silences"]] == [(None, "train", "stale")]
    assert statuses(ask)["gpu3"] == "critical"
    assert [event["type"] for event in ask("history")["events"]] == ["silenced"] * 2 + ["lifted"] * 2 + ["silenced"]


def test_a_reference_is_pinned_and_unpinned(own_fleet, cli, ask):
    assert cli("pin", "gpu4").out == "gpu4 is the reference for cohort train\n"
    assert "gpu4, as it was when pinned" in cli("pin").out
    ask("pin", "--unpin", "train")
    assert ask("pin")["cohorts"][0]["pinned"] is None
    assert [event["type"] for event in ask("history")["events"]] == ["pinned", "unpinned"]


def test_no_host_name_or_key_reaches_the_collector(own_fleet, cli, monkeypatch):
    sent, call = [], Client.call

    def recording(client, path, answer, **request):
        sent.append(f"{path} {request}")
        return call(client, path, answer, **request)

    monkeypatch.setattr(Client, "call", recording)
    monkeypatch.delenv("TOPOWATCH_HOSTS")
    cli("silence", "gpu3", "--until", "1d", "--reason", "swap with gpu4.example.org")
    for args in (["findings", "--cohort", "gpu1"], ["compare", "gpu1@1d", "gpu2"], ["history", "gpu9"]):
        cli(*args)
    assert id_of("gpu4") in str(sent)
    assert not any(secret in str(sent) for secret in ("gpu", "example", SITE_KEY.decode()))
    assert "swap with gpu4" in cli("history", "--hosts", "gpu[1-6]").out
