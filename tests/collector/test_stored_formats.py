"""What 0.1.0 stored, for seven simulated nodes, still opens whole. The archive is never made anew."""

import tarfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from topowatch import api
from topowatch.audit import AuditQuery
from topowatch.identity import node_id, read_site_key
from topowatch.wire import Batch
from topowatch_agent.spool import Spool
from topowatch_collector import queries
from topowatch_collector.audit.usage import audit
from topowatch_collector.config import CollectorConfig
from topowatch_collector.fleetpass import FleetPass
from topowatch_collector.ingest import ingest
from topowatch_collector.site import Site

NOW = 1_800_000_020.0
HEALTHY, SLOW, LOST = "n-d03d2f0de58df1f3", "n-389f64758b23b38b", "n-f5a1a120deb29bc8"
SILENCED, FLAPPING = "n-ace6058125c0ef8d", "n-3fb23d6cce3514e5"


@pytest.fixture
def site(tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / "0.1.0.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    opened = Site(tmp_path, CollectorConfig(), lambda: NOW)
    with closing(opened.database):
        FleetPass(opened).run()
        yield opened


def test_judging_every_node_again_keeps_its_findings_acceptances_and_silences(site):
    before = queries.findings(site, api.FindingQuery()).findings
    site.review(list(site.view.nodes))
    after = queries.findings(site, api.FindingQuery()).findings
    assert [finding.id for finding in after] == [finding.id for finding in before]
    assert {(f.node, f.kind, f.devices, bool(f.silenced_until)) for f in after} == {
        (LOST, "topology-drift", ("0000:55:00.0",), False),
        (LOST, "source-failed", (), False),
        (SLOW, "bandwidth-drift", ("mlx5_0",), False),
        (FLAPPING, "topology-fault", ("mlx5_0",), False),
        (SILENCED, "topology-drift", (), True),
    }
    [cohort] = queries.cohorts(site).cohorts
    assert (cohort.nodes, cohort.pinned, len(cohort.acceptances)) == (7, HEALTHY, 1)


def test_history_samples_and_placements_are_there(site):
    assert {"meant", "repair"} <= {event.reason for event in queries.actions(site, api.HistoryQuery()).events}
    [series] = queries.measurements(site, SLOW, api.Period()).series
    assert [value for _, value in series.samples] == [390, 190, 190, 190]
    assert len(queries.topology(site, LOST, api.Moment(at=NOW - 12)).gpus) == 8
    assert ("4242", ("remote",)) in [(job.job, job.verdicts) for job in audit(site, AuditQuery()).jobs]


def test_a_spool_is_delivered(site, tmp_path):
    spool = Spool(tmp_path / "spool", 2**20)
    reports = tuple(waiting.report for waiting in spool.waiting())
    bodies = {report.inventory: msgspec.Raw(spool.inventory(report.inventory)) for report in reports}
    assert [taken.reports for taken in ingest(site, [Batch(NOW, reports, bodies)])] == [2]
    assert [f.kind for f in queries.findings(site, api.FindingQuery(node=reports[0].node)).findings] == [
        "topology-drift"
    ]


def test_a_site_key_gives_the_same_ids(tmp_path):
    (tmp_path / "site.key").write_text("0123456789abcdef" * 4 + "\n")
    assert node_id(read_site_key(tmp_path / "site.key"), "GPU001.example.org") == "n-9911cfca8317726e"
