"""The real ansible-playbook, with each "host" a temporary directory of this machine and no service touched."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.certificates import certificate
from support.machine import Machine
from support.programs import CHECKOUT

ANSIBLE = CHECKOUT / "deploy/ansible"
PLAYBOOK = shutil.which("ansible-playbook", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
SITE_KEY = "a-site-key-that-must-not-be-logged-anywhere"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PLAYBOOK, reason="ansible-core is not installed")]


def run(*command, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
    return subprocess.run(command, text=True, timeout=900, **options)


def playbook(folder, *args):
    (folder / "ansible.cfg").write_text(f"[defaults]\nremote_tmp = {folder}/tmp\npipelining = true\n")
    own = {"ANSIBLE_CONFIG": str(folder / "ansible.cfg"), "ANSIBLE_HOME": str(folder / "home"), "LC_ALL": "C.UTF-8"}
    own["PIP_CONFIG_FILE"] = os.devnull
    return run(PLAYBOOK, ANSIBLE / "site.yml", *args, env=os.environ | own, umask=0o077)


class Site:
    def __init__(self, folder, wheels):
        self.folder, self.collector, self.node = folder, folder / "collector", folder / "node"
        (folder / "site.key").write_text(SITE_KEY)
        self.variables = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "topowatch_manage_services": False,
            "topowatch_python": sys.executable,
            "topowatch_wheels": str(wheels),
            "topowatch_listen": "127.0.0.1:0",
            "topowatch_collector_url": "https://127.0.0.1:1",
            "topowatch_site_key_file": str(folder / "site.key"),
        }

    def play(self, limit, *args, **variables):
        groups = {
            "topowatch_collector": {"hosts": {"collector": {"topowatch_root": str(self.collector)}}},
            "topowatch_agents": {"hosts": {"node": {"topowatch_root": str(self.node)}}},
        }
        inventory = self.folder / "inventory.json"
        inventory.write_text(json.dumps({"all": {"vars": self.variables | variables, "children": groups}}))
        return playbook(self.folder, "-i", inventory, "--limit", limit, "--diff", "-vvv", *args)

    def use_tls(self):
        certificate(self.folder, "tls")
        for variable, name in (("tls_cert", "tls.crt"), ("tls_key", "tls.key"), ("ca", "tls.crt")):
            self.variables[f"topowatch_{variable}_file"] = str(self.folder / name)

    @contextmanager
    def serving(self):
        root = self.collector
        command = [root / "usr/local/bin/topowatch", "collector", "serve", "--state-dir", root / "var/lib/topowatch"]
        command += ["--config", root / "etc/topowatch/collector.toml"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield next(url[0] for line in server.stderr if (url := re.search(r"https://\S+", line)))
            finally:
                server.terminate()


def changes(done):
    assert done.returncode == 0, done.stdout[-5000:]
    return sum(map(int, re.findall(r"ok=\d+ +changed=(\d+)", done.stdout)))


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    done = run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", folder, f"{CHECKOUT}[collector,postgres]")
    assert done.returncode == 0, done.stdout
    return folder


def test_the_example_inventory_and_the_playbook_fit_together(tmp_path):
    done = playbook(tmp_path, "-i", ANSIBLE / "inventory.example.yml", "--syntax-check")
    assert (done.returncode, "Could not match" in done.stdout) == (0, False), done.stdout


def test_an_installed_agent_reports_to_an_installed_collector_and_a_second_run_changes_nothing(tmp_path, wheels):
    site = Site(tmp_path, wheels)
    site.use_tls()
    Machine().write(tmp_path / "machine")
    site.variables |= {
        "topowatch_slurm_max_drained": 2,
        "topowatch_collector_settings": "# database-password\nsample_days = 7",
        "topowatch_agent_settings": "\n".join(
            f'{key} = "{tmp_path}/machine/{name}"'
            for key, name in (("host_root", "root"), ("state_dir", "state"), ("runtime_dir", "run"))
        ),
    }
    collector = site.play("collector")
    assert changes(collector) > 0
    with site.serving() as url:
        site.variables["topowatch_collector_url"] = url
        node = site.play("node")
        assert changes(node) > 0
        etc = site.node / "etc/topowatch"
        command = (site.node / "usr/local/bin/topowatch", "agent", "once", "--config", etc / "agent.toml")
        reported = run(*command, env={"PATH": str(tmp_path / "machine/bin")})
        assert reported.returncode == 0, reported.stdout
    assert changes(site.play("all")) == 0

    token = (site.collector / "var/lib/topowatch/agent.token").read_text().strip()
    for secret in (token, SITE_KEY, "database-password", (tmp_path / "tls.key").read_text().splitlines()[1]):
        assert secret not in collector.stdout + node.stdout
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("*/etc/topowatch/*")}
    assert modes == {
        **dict.fromkeys(("agent.token", "site.key", "collector.toml", "tls.crt", "tls.key"), 0o600),
        **dict.fromkeys(("agent.toml", "ca.pem", "slurm.env"), 0o644),
    }
    assert not (site.collector / "etc/topowatch/site.key").exists()
    assert (etc / "slurm.env").read_text() == "MAX_DRAINED=2\n"
    for name in ("bin", "bin/topowatch", "slurm", "slurm/prolog.sh"):
        assert (site.node / "opt/topowatch" / name).stat().st_mode & 0o777 == 0o755
    units = {path.name: path.read_text() for path in tmp_path.glob("*/etc/systemd/system/*")}
    assert units == {path.name: path.read_text() for path in CHECKOUT.glob("deploy/systemd/topowatch-*")}

    refused = site.play("collector", topowatch_collector_settings="sample_day = 7")
    assert "did you mean sample_days?" in refused.stdout
    assert "sample_days = 7" in (site.collector / "etc/topowatch/collector.toml").read_text()


def test_dependencies_come_from_an_index_and_bad_settings_are_not_installed(tmp_path, wheels):
    for wheel in wheels.iterdir():
        project = tmp_path / "index" / wheel.name.partition("-")[0].lower().replace("_", "-")
        project.mkdir(parents=True)
        (project / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel.as_uri()}">{wheel.name}</a>')
    site = Site(tmp_path, wheels)
    site.variables |= {"topowatch_index_url": (tmp_path / "index").as_uri(), "topowatch_agent_token": "a-given-token"}
    site.variables["topowatch_agent_settings"] = 'hostname = "gpu001"'
    assert changes(site.play("node", "--check")) > 0
    assert not site.node.exists()
    done = site.play("node")
    assert (changes(done) > 0, "a-given-token" in done.stdout) == (True, False)

    refused = site.play("node", topowatch_agent_settings='cohrt = "a"')
    assert (refused.returncode, "did you mean cohort?" in refused.stdout) == (2, True)
    assert "gpu001" in (site.node / "etc/topowatch/agent.toml").read_text()


def test_a_missing_site_key_stops_the_play_before_it_changes_anything(tmp_path):
    site = Site(tmp_path, tmp_path)
    done = site.play("node", topowatch_site_key_file=str(tmp_path / "lost.key"))
    assert (done.returncode, "topowatch_site_key_file" in done.stdout, site.node.exists()) == (2, True, False)
