import json
import math
import re
import subprocess
import sys

import pytest

from support.collector_thread import CollectorThread
from support.programs import CHECKOUT
from support.prometheus import prometheus, query
from support.waiting import eventually
from topowatch_cli.demo.fleet import MIN_NODES, Fleet

GRAFANA = CHECKOUT / "deploy/grafana"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (GRAFANA / "dashboards").iterdir()}
HOST = "gpu027"
"""Its vendor tool hangs, so it has a finding and something unobserved."""


def test_the_dashboards_are_what_the_generator_writes(tmp_path):
    pytest.importorskip("grafana_foundation_sdk", reason="the Grafana SDK needs Python 3.11")
    subprocess.run([sys.executable, GRAFANA / "generate.py", tmp_path], check=True)
    assert {path.stem: json.loads(path.read_text()) for path in tmp_path.iterdir()} == DASHBOARDS


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("demo"), per_device_series=True) as collector:
        fleet = Fleet(collector.url, collector.state_dir, MIN_NODES)
        fleet.fill()
        yield fleet, collector.url


@pytest.fixture(scope="module", params=["names, two collectors", "bare"])
def scraped(request, demo, tmp_path_factory):
    """Prometheus, and what the variables `host` and `collector_url` should come to."""
    (fleet, url), folder = demo, tmp_path_factory.mktemp("prometheus")
    address, bare = url.removeprefix("http://"), request.param == "bare"
    names = [
        {"record": "topowatch_node_name", "expr": "1", "labels": {"node": node.id, "host": host}}
        for host, node in fleet.nodes.items()
    ]
    (folder / "names.yml").write_text(json.dumps({"groups": [{"name": "names", "rules": names}]}))
    copies = [{}] if bare else [{"instance": name, "collector_url": "https://site"} for name in "ab"]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [] if bare else ["names.yml"],
        "scrape_configs": [
            {"job_name": "any", "static_configs": [{"targets": [address], "labels": c} for c in copies]}
        ],
    }
    with prometheus(folder, config) as client:
        eventually(lambda: len(query(client, "count_over_time(topowatch_build_info[1m]) > 2")) == len(copies))
        node = fleet.nodes[HOST].id
        yield client, {"node": node, "host": node if bare else HOST, "collector_url": url if bare else "https://site"}


def filled(expr, node):
    values = {"node": node, "cohort": ".*", "__rate_interval": "4m", "__range": "1h"}
    return re.sub(r"\$([a-z_]+)", lambda found: values[found[1]], expr)


def results(scraped, expr):
    client, variables = scraped
    # A subquery sees only whole minutes, and this Prometheus is seconds old.
    return query(client, filled(expr, variables["node"]).replace(":1m]", ":1s]"))


@pytest.mark.slow
@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_panel_has_data_for_the_demo_fleet(scraped, name):
    for panel in DASHBOARDS[name]["panels"]:
        for target in panel["targets"]:
            found = results(scraped, target["expr"])
            assert found, panel["title"]
            assert all(math.isfinite(float(series["value"][1])) for series in found), panel["title"]
            labels = {label for series in found for label in series["metric"]}
            assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= labels
            if panel["type"] == "table":
                columns = set(panel["transformations"][0]["options"]["indexByName"])
                assert labels | {"Value", "devices"} == columns | {"devices"}


@pytest.mark.slow
def test_each_node_is_counted_once(scraped, demo):
    exprs = {panel["title"]: panel["targets"][0]["expr"] for panel in DASHBOARDS["fleet"]["panels"]}
    counts = [int(results(scraped, exprs[title])[0]["value"][1]) for title in ("Nodes", "Stale nodes")]
    assert counts == [len(demo[0].nodes), 1]


@pytest.mark.slow
def test_the_node_dashboard_finds_its_node_by_name_and_links_to_its_page(scraped):
    matches = {}
    for variable in DASHBOARDS["node"]["templating"]["list"][1:]:
        found = results(scraped, variable["query"].removeprefix("query_result"))
        # As Grafana writes a result out before it applies the variable's pattern.
        texts = ("{" + ", ".join(f'{k}="{v}"' for k, v in series["metric"].items()) + "}" for series in found)
        pattern = variable["regex"].strip("/").replace("(?<", "(?P<")
        matches[variable["name"]] = {re.search(pattern, text).groups() for text in texts}
    expected = scraped[1]
    assert (expected["host"], expected["node"]) in matches["node"]
    assert (matches["host"], matches["collector_url"]) == ({(expected["host"],)}, {(expected["collector_url"],)})
