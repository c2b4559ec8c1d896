"""The Slurm scripts, against a simulated controller that keeps one file of `state|reason` for each node.

As in Slurm: `sinfo --Node` gives a line for each node and partition, and `none` for no reason; DRAIN replaces the
reason; UNDRAIN clears it. slurmd gives a health check SLURMD_NODENAME and no PATH.
"""

import shutil
import subprocess

import pytest

from support.configs import agent_config
from support.machine import Machine
from support.programs import CHECKOUT, PROGRAM
from topowatch_agent.probes import control

SCRIPTS = CHECKOUT / "deploy/slurm"

SINFO = """[ "$*" = "--noheader --all --Node --format=%N|%T|%E" ] || exit 1
for file in nodes/*; do
    read -r line <"$file"
    printf '%s|%s\\n' "${file#*/}" "$line" "${file#*/}" "$line"
done"""
SCONTROL = """node=${2#NodeName=}
case "$1 $3 $4" in
    "update State=DRAIN Reason="?*) printf 'drained|%s\\n' "${4#Reason=}" ;;
    "update State=UNDRAIN ") echo 'idle|none' ;;
    *) exit 1 ;;
esac >"new-$node"
mv "new-$node" "nodes/$node"
"""
IDLE, OURS = "idle|none", "drained|topowatch: GPU3: 17 links"
CRITICAL, OK = "echo 'CRITICAL: GPU3: 17 links'; exit 1", "echo 'OK: no fault'"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        for name in ("nodes", "tools"):
            (folder / name).mkdir()
        for name, body in {"sinfo": SINFO, "scontrol": SCONTROL, "sleep": "", "logger": 'echo "$*" >>log'}.items():
            self.tool(name, body)
        self.settings("MAX_DRAINED=2")

    def tool(self, name, body):
        path = self.folder / "tools" / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def settings(self, text):
        (self.folder / "slurm.env").write_text(f"PATH={self.folder}/tools:/usr/bin:/bin\n{text}\n")

    def put(self, **nodes):
        for name, line in nodes.items():
            (self.folder / "nodes" / name).write_text(f"{line}\n")

    def nodes(self):
        return {path.name: path.read_text().strip() for path in (self.folder / "nodes").iterdir()}

    def log(self):
        return (self.folder / "log").read_text()

    def check(self, verdict, *nodes):
        self.tool("topowatch", verdict)
        settings = {"TOPOWATCH_SLURM_SETTINGS": "slurm.env"}
        checks = [
            subprocess.Popen(SCRIPTS / "healthcheck.sh", cwd=self.folder, env=settings | {"SLURMD_NODENAME": node})
            for node in nodes
        ]
        assert [check.wait(120) for check in checks] == [0] * len(nodes)
        return self.nodes()

    def hook(self, script, job):
        tools = self.folder / "tools"
        env = {"PATH": f"{tools}:/usr/bin:/bin", "TOPOWATCH": str(tools / "topowatch"), "SLURM_JOB_ID": job}
        return subprocess.run(SCRIPTS / script, cwd=self.folder, env=env, capture_output=True, timeout=120).returncode


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


@pytest.mark.parametrize(
    ("before", "verdict", "after"),
    [
        (IDLE, CRITICAL, OURS),
        ("allocated|none", CRITICAL, OURS),
        (OURS, CRITICAL, OURS),
        (OURS, OK, IDLE),
        ("draining*|topowatch: a|b", OK, IDLE),
        (OURS, "echo 'WARNING: ACS'", IDLE),
        (IDLE, "echo 'WARNING: ACS'", IDLE),
    ],
)
def test_a_critical_fault_drains_and_its_repair_releases(cluster, before, verdict, after):
    cluster.put(gpu1=before, gpu10=IDLE)
    assert cluster.check(verdict, "gpu1") == {"gpu1": after, "gpu10": IDLE}


@pytest.mark.parametrize(
    "verdict", ["echo 'UNKNOWN: nvidia-smi failed'; exit 3", "echo Traceback >&2; exit 1", "exit 124", "exit 0"]
)
def test_an_unknown_result_neither_drains_nor_releases(cluster, verdict):
    cluster.put(a=IDLE, b=OURS)
    assert cluster.check(verdict, "a", "b") == {"a": IDLE, "b": OURS}
    assert "UNKNOWN" in cluster.log()


@pytest.mark.parametrize("verdict", [CRITICAL, OK])
def test_what_someone_else_took_out_of_service_is_left_alone(cluster, verdict):
    nodes = {"a": "drained|see topowatch: fan", "b": "down*|Not responding", "c": "drained@|topowatch: GPU3"}
    cluster.put(**nodes)
    assert cluster.check(verdict, *nodes) == nodes


@pytest.mark.parametrize("settings", ["", "MAX_DRAINED=yes", "MAX_DRAINED=-1", "MAX_DRAINED=", "MAX_DRAINED=0"])
def test_without_a_cap_a_fault_is_only_logged(cluster, settings):
    cluster.settings(settings)
    cluster.put(a=IDLE)
    assert cluster.check(CRITICAL, "a") == {"a": IDLE}
    assert "CRITICAL: GPU3: 17 links" in cluster.log()


def test_settings_may_be_saved_with_a_byte_order_mark_and_crlf(cluster):
    text = f"\ufeffMAX_DRAINED=1\r\nPATH={cluster.folder}/tools:/usr/bin:/bin\r\n"
    (cluster.folder / "slurm.env").write_bytes(text.encode())
    cluster.put(a=IDLE)
    assert cluster.check(CRITICAL, "a") == {"a": OURS}


def test_the_cap_counts_each_of_our_drains_once_and_no_others(cluster):
    cluster.put(a=OURS, b="drained|fan", c=IDLE, d=IDLE)
    cluster.check(CRITICAL, "c")
    assert cluster.check(CRITICAL, "d") == {"a": OURS, "b": "drained|fan", "c": OURS, "d": IDLE}


def test_the_cap_holds_when_all_nodes_count_before_any_drains(cluster):
    names = [f"gpu{number}" for number in range(8)]
    cluster.put(**dict.fromkeys(names, IDLE))
    meet = f'touch "at-$2"; until [ "$(ls at-* | wc -l)" = {len(names)} ]; do /bin/sleep 0.02; done'
    cluster.tool("scontrol", f"{meet}\n{SCONTROL}")
    assert list(cluster.check(CRITICAL, *names).values()).count(OURS) <= 2
    cluster.tool("scontrol", SCONTROL)
    for name in names[:3]:
        cluster.check(CRITICAL, name)
    assert list(cluster.nodes().values()).count(OURS) == 2


def test_an_excess_over_the_cap_is_released(cluster):
    cluster.put(a=OURS, b=OURS, c=OURS)
    assert cluster.check(CRITICAL, "a", "b", "c") == {"a": OURS, "b": OURS, "c": IDLE}


@pytest.mark.parametrize("sinfo", ["exit 1", "exit 0", f"[ -e asked ] && exit 1; touch asked\n{SINFO}"])
def test_no_drain_stands_that_could_not_be_counted(cluster, sinfo):
    cluster.put(a=IDLE)
    cluster.tool("sinfo", sinfo)
    assert cluster.check(CRITICAL, "a") == {"a": IDLE}


def test_the_reason_stays_text(cluster):
    cluster.put(a=IDLE)
    nodes = cluster.check("""echo 'CRITICAL: "$(touch x)" * %s'; echo more; exit 1""", "a")
    assert nodes == {"a": "drained|topowatch: $(touch x) * %s more"}


@pytest.mark.parametrize("script", ["prolog.sh", "epilog.sh"])
def test_a_missing_topowatch_fails_no_job(cluster, script):
    assert cluster.hook(script, "7") == 0
    assert "failed with status 127" in cluster.log()


@pytest.mark.slow
def test_a_hung_topowatch_holds_no_job(cluster):
    cluster.tool("topowatch", "trap '' TERM; /bin/sleep 300")
    assert cluster.hook("prolog.sh", "7") == 0
    assert "failed with status 137" in cluster.log()


@pytest.mark.slow
def test_the_scripts_drive_the_real_command(cluster, tmp_path):
    agent_config(tmp_path, Machine().write(tmp_path))
    real = f'PATH={tmp_path}/bin exec {PROGRAM} "$@" --config agent.toml'
    cluster.put(a=IDLE)
    for knobs, start in (
        ({"links": {"gpu3": 17}}, "drained|topowatch: GPU3: "),
        ({"tool": "fails", "acs": {"switch0"}}, "drained|topowatch: GPU3: "),
        ({"acs": {"switch0"}}, IDLE),
    ):
        Machine(**knobs).write(tmp_path)
        assert cluster.check(real, "a")["a"].startswith(start)

    run = str(tmp_path / "run")
    for script, job in (("prolog.sh", "7"), ("prolog.sh", "8"), ("epilog.sh", "7")):
        cluster.hook(script, job)
    assert (control.paused_by(run), control.take_request(run)) == ({"8"}, False)
    cluster.hook("epilog.sh", "8")
    assert control.take_request(run)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck_finds_nothing():
    done = subprocess.run(["shellcheck", *SCRIPTS.iterdir(), CHECKOUT / ".ci/run"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
