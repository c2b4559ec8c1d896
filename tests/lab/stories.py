"""The product on a real kernel, with systemd, perftest and Slurm. `make lab` runs these in order, in one guest."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab.guest import booted, eventually

CHECKOUT = Path(__file__).parents[2]
LAB_SETTINGS = 'gpu_vendors = ["1234"]\ninterval_seconds = 30\n'
CURL = "curl -fsS --cacert site-ca.pem"
COLLECTOR = "https://collector.example.org:9473"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """A guest in which the deployment guide has been followed. It is the admin machine, the collector and the node."""
    build, *steps = re.findall(r"(?ms)^```sh\n(.*?)^```", (CHECKOUT / "docs/deployment.md").read_text())
    subprocess.run(["bash", "-ec", build], cwd=CHECKOUT, env=os.environ | {"PYTHON": "/usr/bin/python3"}, check=True)
    folder = tmp_path_factory.mktemp("lab")
    share = shutil.copytree(CHECKOUT / "tests/lab/share", folder / "share")
    for path in ("dist/topowatch.tar.gz", "deploy/slurm/prolog.sh", "deploy/slurm/epilog.sh"):
        shutil.copy(CHECKOUT / path, share)
    with booted(CHECKOUT / ".lab", folder) as guest:
        guest.run("systemctl is-system-running --wait; /lab/prepare.sh")
        for step in steps:
            guest.run(step)
            if "topowatch init" in step:
                guest.run(f"echo '{LAB_SETTINGS}' >> site/agent.toml")
        guest.run("cat > /etc/profile.d/topowatch.sh <<'END'\n" + "".join(re.findall("export .*\n", steps[-1])) + "END")
        yield guest
        (folder / "journal.log").write_text(guest.run("journalctl --no-pager"))


@pytest.fixture(scope="module")
def node(guest):
    return guest.run("topowatch agent id").strip()


@pytest.fixture(scope="module")
def slurm(guest):
    guest.run("/lab/slurm.sh")
    eventually(lambda: guest.run("sinfo --noheader --format=%T") == "idle\n")


@pytest.fixture
def no_probes(guest):
    guest.run("topowatch probe pause")
    yield
    guest.run("topowatch probe resume")


def api(guest, path):
    return json.loads(guest.run(f'{CURL} --oauth2-bearer "$(< read.token)" "{COLLECTOR}/api/v1/{path}"'))


def findings(guest, kind):
    return api(guest, f"findings?kind={kind}")["findings"]


def test_the_deployment_guide_ends_with_the_node_on_the_fleet_page(guest, node):
    [summary] = eventually(lambda: api(guest, "nodes")["nodes"])
    assert (summary["node"], summary["sockets"], summary["gpus"], summary["nics"]) == (node, 2, 4, 2)
    assert f"/nodes/{node}" in guest.run(f"{CURL} -L -c cookies --data-urlencode token@read.token {COLLECTOR}/sign-in")
    assert re.search(r"(?m)^gpu001 ", guest.run("topowatch nodes"))


def test_the_hardened_agent_probes_each_adapter(guest, node):
    def probed():
        series = api(guest, f"nodes/{node}")["series"]
        if len(series) == 2:
            return series
        # Under emulation, perftest often fails to calibrate its clock.
        guest.run("topowatch probe request; sleep 10")
        return None

    assert [(s["probe"], s["device"]) for s in eventually(probed, 600)] == [("ib-write", "rxe0"), ("ib-write", "rxe1")]


def test_a_slurm_prolog_stops_a_running_probe(guest, slurm):
    guest.run("printf '[probes]\\nduration_seconds = 60\\n' >> /etc/topowatch/agent.toml; topowatch probe request")
    eventually(lambda: guest.run("pgrep -cf '^[^ ]*ib_write_bw .* -D 60 ' || true") == "2\n")
    job, probes = guest.run("srun sh -c 'echo $SLURM_JOB_ID $(pgrep -c ib_write_bw)'").split()
    guest.run("cp site/agent.toml /etc/topowatch/")
    assert probes == "0"
    eventually(lambda: f"paused: by {job}" in guest.run("journalctl -u topowatch-agent -o cat"))
    eventually(lambda: f"pause-{job}" not in guest.run("ls /run/topowatch"))


@pytest.mark.parametrize(
    ("wrapper", "cpus", "verdicts"),
    [("", "0213", ["remote"]), ("topowatch exec --", "0123", [])],
    ids=["default", "exec"],
)
def test_slurms_binding_is_remote_until_exec_mends_it(guest, node, slurm, no_probes, wrapper, cpus, verdicts):
    submit = f"sbatch --parsable -n4 --gpus-per-task=1 -D /tmp --wrap 'srun {wrapper} hold-gpu'"
    job = guest.run(f"runuser -u marguerite -- {submit}").strip()

    def held():
        return [(p["job"], len(p["gpus"])) for p in api(guest, f"placements?node={node}")["placements"]]

    eventually(lambda: held() == [(job, 4)])
    [audited] = eventually(lambda: json.loads(guest.run("topowatch audit --now --json"))["jobs"])
    bound = guest.run("nvidia-smi | sort -k2 | cut -d, -f1 | xargs -n1 taskset -pc")
    guest.run(f"scancel {job}")
    assert re.findall(r"list: (.*)", bound) == list(cpus)
    assert (audited["job"], audited["host"], audited["verdicts"]) == (job, "gpu001", verdicts)


def test_acs_that_is_turned_on_is_seen_through_the_privileged_unit(guest, no_probes):
    guest.run("setpci -s 20:00.0 ECAP_ACS+6.w=001d; systemctl start topowatch-acs")
    [finding] = eventually(lambda: findings(guest, "topology-drift"))
    assert "ACS" in finding["summary"]
    guest.run("setpci -s 20:00.0 ECAP_ACS+6.w=0000; systemctl start topowatch-acs")
    eventually(lambda: not findings(guest, "topology-drift"))


def test_an_unplugged_device_is_topology_drift(guest, node, no_probes):
    guest.unplug("gpu3")
    [finding] = eventually(lambda: findings(guest, "topology-drift"))
    assert (finding["node"], finding["severity"], finding["devices"]) == (node, "critical", ["0000:64:00.0"])


def test_the_agent_fed_its_watchdog_and_stops_cleanly_leaving_the_pauses(guest, no_probes):
    guest.run("systemctl stop topowatch-agent")
    assert "Failed with result" not in guest.run("journalctl -u 'topowatch-*' -o cat")
    assert "pause-operator" in guest.run("runuser -u marguerite -- ls /run/topowatch")


def test_a_throttled_link_is_bandwidth_drift_between_nodes(guest, node):
    def after_a_run(rate):
        # Under emulation, perftest often fails to calibrate its clock, and then the run exits 1.
        guest.run(f"/lab/pair.sh {rate} || [[ $? == 1 ]]")
        return [summary for summary in api(guest, "nodes")["nodes"] if summary["last_pairs"]]

    def drifting():
        return [finding for finding in findings(guest, "bandwidth-drift") if finding["node"] != node]

    peers = eventually(lambda: after_a_run("1gbit"), 600)
    assert not drifting()
    # No slower: at 3mbit, perftest hangs on Soft-RoCE.
    finding, *_ = eventually(lambda: after_a_run("20mbit") and drifting(), 900)
    assert (finding["node"] in [peer["node"] for peer in peers], finding["severity"]) == (True, "critical")
    [series] = api(guest, f"nodes/{finding['node']}")["series"]
    assert (series["node_to_node"], series["alarm"], series["last"] < 0.025) == (True, "drop", True)


def test_no_identifier_of_the_guest_reaches_the_collector(guest):
    identifiers = guest.run("""
        echo gpu001 labpeer marguerite
        cat /etc/machine-id /proc/sys/kernel/random/boot_id /sys/class/dmi/id/product_{uuid,serial} site/site.key
        cat /sys/class/net/net?/address /sys/class/infiniband/*/{node_guid,ports/1/gids/[01]}
        ip -oneline address show dev net0 | grep -oP 'inet6? \\K[^/]+'
        ip -oneline address show dev net1 | grep -oP 'inet6? \\K[^/]+'
    """).split()
    kept = guest.run("cat /var/lib/topowatch/topowatch.db*; journalctl -u topowatch-collector -o cat")
    for text in (kept, guest.run("topowatch agent once --dry-run")):
        bare = re.sub("[:-]", "", text.lower())
        assert "rxe0" in bare
        assert [name for name in identifiers if re.sub("[:-]", "", name.lower()) in bare] == []


def test_the_collectors_unit_needs_no_configuration(guest):
    guest.run("rm /etc/topowatch/{collector.toml,tls.crt,tls.key}; systemctl restart topowatch-collector")
    assert guest.run("curl -fsS --retry 8 --retry-all-errors http://127.0.0.1:9473/-/ready").strip() == "ready"
