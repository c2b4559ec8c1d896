import re
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from support.programs import CHECKOUT
from support.prometheus import promtool
from support.reports import id_of, inventory, loopback
from support.stepped_site import SteppedSite
from topowatch.api import Accept, Action, Quiet
from topowatch.wire import Failure, ProbeRound, Sample
from topowatch_collector import actions
from topowatch_collector.metrics.families import NODE_FAMILIES, SERIES_FAMILIES
from topowatch_collector.service import Service

ODD_TEXT = ['say "hi"', "back\\slash\\n", "two\nlines\r", "größe ✓ \u2028", "{a=b}, # c", "%s {0}"]


class Scraped(SteppedSite):
    def __init__(self, folder, **settings):
        super().__init__(folder, **settings)
        self.service = Service(self.site)

    def text(self):
        self.site.view.refresh()
        return b"".join(self.service.metrics()).decode()

    def families(self):
        return [family for family in text_string_to_metric_families(self.text()) if "topowatch" in family.name]

    def series(self, name, host=None):
        """Each one's labels, but for the node, and value."""
        samples = (s for family in self.families() for s in family.samples if s.name == f"topowatch_{name}")
        return [(s.labels, s.value) for s in samples if s.labels.pop("node", None) == (host and id_of(host))]

    def value(self, name, host):
        return next((value for _, value in self.series(name, host)), None)


@pytest.fixture
def fleet(tmp_path):
    scraped = Scraped(tmp_path)
    yield scraped
    scraped.close()


@pytest.fixture
def busy(tmp_path):
    """With per-device series, odd cohort names, and nodes that changed, moved and left between scrapes."""
    fleet = Scraped(tmp_path, per_device_series=True)
    latency = Sample("ib-latency", 2.5, "usec", "mlx5_1", parameters='size="2"\n')
    for number, text in enumerate(ODD_TEXT):
        fleet.report(f"h{number}", cohort=text, probes=ProbeRound((*loopback(mlx5_0=380 - number).samples, latency)))
    fleet.text()
    fleet.report("h0 h1", inventory(widths={"gpu6": 8}), cohort=ODD_TEXT[0], probes=loopback(mlx5_0=370))
    fleet.text()
    fleet.report("h1", cohort=ODD_TEXT[1])
    fleet.report("gone")
    actions.retire(fleet.site, id_of("gone"), Action())
    yield fleet
    fleet.close()


def test_a_healthy_node_has_ten_series(fleet):
    fleet.report("a", inventory(acs=set()), cohort="h100", probes=loopback(mlx5_0=380, mlx5_1=381))
    samples = [s for family in fleet.families() for s in family.samples if "node" in s.labels]
    assert sorted((s.name.removeprefix("topowatch_node_"), s.value) for s in samples) == [
        ("bandwidth_baseline_ratio", 1),
        ("bandwidth_drift", 0),
        ("gpus", 8),
        ("info", 1),
        ("last_probe_timestamp_seconds", pytest.approx(fleet.now, abs=1)),
        ("last_report_timestamp_seconds", fleet.now),
        ("source_failed", 0),
        ("stale", 0),
        ("topology_drift", 0),
        ("topology_fault", 0),
    ]


def test_a_finding_names_its_devices_and_goes_with_the_repair(fleet):
    fleet.report("a", cohort="h100")
    fleet.report("a", inventory(widths={"gpu6": 8}), cohort="h100")
    common = {"cohort": "h100", "severity": "critical", "devices": "GPU6"}
    assert fleet.series("node_findings", "a") == [
        (common | {"kind": kind, "signature": fleet.findings(kind=kind)[0].signature}, 1)
        for kind in ("topology-drift", "topology-fault")
    ]
    assert (fleet.value("node_topology_drift", "a"), fleet.value("node_topology_fault", "a")) == (1, 1)
    fleet.report("a", cohort="h100")
    assert (fleet.series("node_findings", "a"), fleet.value("node_topology_drift", "a")) == ([], 0)


def test_a_silenced_finding_cannot_alert_until_the_silence_ends_but_does_not_look_healthy(fleet):
    fleet.report("a", failures=(Failure("nvidia-smi", "timeout"),))
    actions.silence(fleet.site, id_of("a"), Quiet(until=fleet.now + 100, reason="a ticket is open"))
    assert (fleet.series("node_findings", "a"), fleet.value("node_source_failed", "a")) == ([], 1)
    fleet.wait(150)
    assert [labels["kind"] for labels, _ in fleet.series("node_findings", "a")] == ["source-failed"]


def test_what_is_not_known_shows(fleet):
    fleet.report("a", inventory(tool="absent", acs=set()))
    fleet.wait(1000)
    assert fleet.series("node_unobserved", "a") == [({"aspect": "direct-links"}, 1)]
    assert (fleet.value("node_stale", "a"), fleet.value("node_bandwidth_baseline_ratio", "a")) == (1, None)


def test_a_node_that_is_always_busy_counts_as_unprobed_since_it_joined(fleet):
    fleet.report("busy", probes=ProbeRound(skipped="gpu-process"))
    joined = fleet.now
    fleet.report("busy", probes=ProbeRound(skipped="scheduler-job"))
    fleet.report("bare", probes=ProbeRound(skipped="nothing-to-probe"))
    assert fleet.value("node_last_probe_timestamp_seconds", "busy") == joined
    assert fleet.value("node_last_probe_timestamp_seconds", "bare") is None


def test_a_retired_node_and_its_emptied_cohort_leave_no_series(fleet):
    fleet.report("a", inventory(widths={"gpu6": 8}), cohort="old")
    fleet.report("b", cohort="new")
    assert id_of("a") in fleet.text()
    actions.retire(fleet.site, id_of("a"), Action())
    assert id_of("a") not in fleet.text()
    assert '"old"' not in fleet.text()
    assert fleet.series("cohort_nodes") == [({"cohort": "new"}, 1)]


def test_odd_label_text_comes_back_as_it_was(busy):
    assert [busy.series("node_info", f"h{n}") for n in range(len(ODD_TEXT))] == [[({"cohort": t}, 1)] for t in ODD_TEXT]


def test_per_device_series_are_in_base_units(busy):
    [(labels, bandwidth)] = busy.series("probe_bytes_per_second", "h4")
    [(_, latency)] = busy.series("probe_latency_seconds", "h4")
    assert (labels["probe"], labels["device"], bandwidth, latency) == ("ib-write", "mlx5_0", 376e9 / 8, 2.5e-6)


def test_the_kept_lines_equal_a_plain_rendering(busy):
    text, plain = busy.text(), []
    for family in NODE_FAMILIES + SERIES_FAMILIES:
        plain.append(GaugeMetricFamily(f"topowatch_{family.name}", family.help, labels=("node", *family.labels)))
        for summary in busy.site.view.summaries():
            for labels, value in family.readings(family.source(summary)):
                plain[-1].add_metric((summary.node, *labels), value)
    expected = generate_latest(SimpleNamespace(collect=lambda: plain)).decode()
    assert all(metric.samples for metric in plain)
    assert sorted(text[text.index("# HELP topowatch_node_info") :].split("\n")) == sorted(expected.split("\n"))


def test_promtool_finds_nothing_to_say(busy):
    assert promtool("check", "metrics", input=busy.text().encode()) == (0, "")


def test_the_manual_lists_every_metric_with_its_labels(busy):
    rows = re.findall(r"(?m)^\| `(topowatch_\w+)` \|([^|]*)\|", (CHECKOUT / "docs/metrics.md").read_text())
    served = {s.name: set(s.labels) - {"node"} for family in busy.families() for s in family.samples}
    assert {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows} == served


def test_a_silent_node_does_not_look_healthy_once_its_findings_are_accepted(fleet):
    fleet.report("a")
    fleet.wait(1000)
    actions.accept(fleet.site, id_of("a"), Accept())
    assert (fleet.series("node_findings", "a"), fleet.value("node_stale", "a")) == ([], 1)
    assert fleet.summary("a").status == "stale"
