import json
import shutil
import subprocess
import sys

import pytest

from support.programs import CHECKOUT

UNITS = CHECKOUT / "deploy/systemd"
pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def protections(service):
    rows = json.loads(analyze("security", "--offline=true", "--json=short", UNITS / service).stdout)
    return {row["name"].rstrip("=") for row in rows if row["set"]}


def test_systemd_has_no_complaint_about_the_units(tmp_path):
    for unit in UNITS.glob("topowatch-*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/topowatch", sys.prefix))
    done = analyze("verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(("service", "tenths"), [("agent", 25), ("collector", 15), ("acs", 10)])
def test_each_service_is_little_exposed(service, tenths):
    done = analyze("security", "--offline=true", f"--threshold={tenths}", UNITS / f"topowatch-{service}.service")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_agent_has_no_privilege_yet_sees_devices_and_jobs():
    held = protections("topowatch-agent.service")
    assert {"User=/DynamicUser", "NoNewPrivileges", "AmbientCapabilities", "ProtectSystem"} <= held
    assert not held & {"PrivateDevices", "DeviceAllow", "ProtectClock", "ProtectProc", "ProcSubset", "PrivateUsers"}


def test_the_acs_reader_has_its_capability_and_no_network():
    held = protections("topowatch-acs.service")
    assert {"PrivateNetwork", "IPAddressDeny", "User=/DynamicUser"} <= held
    assert not held & {"AmbientCapabilities", "CapabilityBoundingSet=~CAP_SYS_ADMIN", "PrivateUsers"}
