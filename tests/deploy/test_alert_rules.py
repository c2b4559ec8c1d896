import re
import shutil
import subprocess

import pytest

from support.programs import CHECKOUT, installed
from support.prometheus import EXAMPLES, example, promtool
from topowatch.problem import KINDS

RULES = example("topowatch.rules.yml")["groups"][0]["rules"]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
RUNBOOKS = sorted((CHECKOUT / "docs/runbooks").glob("*.md"))


def test_the_rules_pass_their_own_tests():
    status, printed = promtool("test", "rules", EXAMPLES / "topowatch.rules.test.yml")
    assert status == 0, printed


def test_every_alert_is_tested_and_in_the_manual():
    cases = example("topowatch.rules.test.yml")["tests"]
    tested = {check["alertname"] for case in cases for check in case.get("alert_rule_test", ())}
    listed = re.findall(
        r"(?m)^\| \[(\w+)\]\(runbooks/\1\.md\) .*\| (\w+) \|$", (CHECKOUT / "docs/alerts.md").read_text()
    )
    assert tested == set(ALERTS)
    assert dict(listed) == {name: rule["for"] for name, rule in ALERTS.items()}


def test_every_kind_of_finding_has_an_alert():
    assert set(re.findall(r'named\{kind="([\w-]+)"', "".join(rule["expr"] for rule in ALERTS.values()))) == set(KINDS)


def test_the_rules_use_only_metrics_that_are_served():
    used = set(re.findall(r"(?<!:)\btopowatch_\w+", (EXAMPLES / "topowatch.rules.yml").read_text()))
    served = set(re.findall(r"(?m)^\| `(\w+)`", (CHECKOUT / "docs/metrics.md").read_text()))
    assert used - served == {"topowatch_node_name"}


def test_every_alert_has_its_own_runbook_in_four_parts():
    links = {name: CHECKOUT / rule["annotations"]["runbook_url"] for name, rule in ALERTS.items()}
    assert links == {path.stem: path for path in RUNBOOKS}
    for path in RUNBOOKS:
        headings = re.findall(r"(?m)^#+ (\w+)$", path.read_text())
        assert headings == [path.stem, "Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_the_scrape_example_is_valid_without_the_names(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "topowatch-read.token").touch()
    status, printed = promtool("check", "config", tmp_path / "prometheus.yml")
    assert status == 0, printed


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "pager"), ("warning", "tickets")])
def test_only_critical_alerts_page(severity, receiver):
    command = [installed("amtool"), "config", "routes", "test", f"--config.file={EXAMPLES / 'alertmanager.yml'}"]
    labels = ["alertname=TopowatchTopologyDrift", f"severity={severity}"]
    assert subprocess.check_output([*command, *labels], text=True).split() == [receiver]
