import re

from msgspec.structs import replace

from support.pages import form_of, text_of
from support.reports import id_of
from topowatch.api import SeriesHistory
from topowatch.classify import classify
from topowatch.drift.watch import SeriesView
from topowatch.wire import GpuUser, Job, ProbeRound, Sample
from topowatch_cli.demo.machines import H100, build, lose_device, lose_nvlink, lose_vendor_tool, narrow_link, port_down
from topowatch_collector.pages import charts, fleet
from topowatch_collector.pages.matrix import matrices

NODE_PAGE = f"/nodes/{id_of('gpu001')}"
FAULTY = lose_nvlink(build(H100), "GPU5")


def open_findings(collector, host="gpu001"):
    return list(collector.site.store.state(id_of(host)).findings.values())


def changed(matrix):
    return [(name, cell.text) for name, cells in matrix.rows for cell in cells if cell.changed]


def test_the_node_page_tells_one_cause_once_with_its_next_step_and_the_changed_cells(admin):
    page = admin.get(NODE_PAGE)
    assert text_of(page).count("What to do") == 1
    assert "GPU5: 17 direct links, was 18 Expected 18 direct links Observed 17 direct links" in text_of(page)
    assert re.findall(r"<mark>(\d+)</mark>", page.text) == ["17"] * 14 + ["18"] * 14
    assert "bandwidth is not known" in text_of(page)
    assert f"/compare?node={id_of('gpu002')}&amp;node={id_of('gpu001')}" in page.text


def test_an_accepted_change_is_in_the_baselines_matrix(collector, admin):
    accepted = admin.post(
        "/act/node", data=form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "accept", "by": "kim"}
    )
    assert open_findings(collector) == []
    assert "accepted GPU5: 17 direct links, was 18 (kim)" in text_of(admin.get(accepted.headers["location"]))
    collector.report("gpu001", lose_nvlink(FAULTY, "GPU5"))
    assert re.findall(r"<mark>(\d+)</mark>", admin.get(NODE_PAGE).text) == ["16"] * 14 + ["17"] * 14


def test_only_what_was_seen_and_ticked_is_accepted(collector, admin):
    form = form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "accept"}
    assert "no finding was chosen" in text_of(admin.post("/act/node", data=form | {"finding": []}))
    collector.report("gpu001", lose_nvlink(FAULTY, "GPU5"))
    assert "have changed since" in text_of(admin.post("/act/node", data=form))
    form = form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "accept"}
    collector.report("gpu001", port_down(lose_nvlink(FAULTY, "GPU5"), "mlx5_1"))
    admin.post("/act/node", data=form)
    assert [finding.devices for finding in open_findings(collector)] == [("mlx5_1",)]


def test_a_silence_needs_a_reason_and_can_be_lifted(collector, admin):
    form = form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "silence-all", "hours": "12"}
    assert "a silence needs a reason" in text_of(admin.post("/act/node", data=form))
    admin.post("/act/node", data=form | {"reason": "board on order"})
    hours = [round((f.silenced_until - collector.site.clock()) / 3600) for f in open_findings(collector)]
    assert hours == [12, 12]
    admin.post("/act/node", data=form_of(admin.get(NODE_PAGE), "/act/node") | {"verb": "lift"})
    assert [finding.silenced_until for finding in open_findings(collector)] == [None, None]


def test_the_same_change_is_one_cause_and_is_accepted_across_the_cohort(collector, admin):
    collector.report("gpu002", narrow_link(FAULTY, "GPU0"))
    page = admin.get("/")
    assert text_of(page).count("GPU5: 17 direct links, was 18 2 nodes") == text_of(page).count("GPU5: 17") == 1
    admin.post("/act/cohort", data=form_of(page, "/act/cohort") | {"verb": "accept"})
    assert open_findings(collector) == []
    assert {finding.devices for finding in open_findings(collector, "gpu002")} == {("GPU0",)}


def test_filters_choose_nodes(admin):
    def listed(**filters):
        return re.findall(r'<td><a class="node" href="/nodes/([^"]+)', admin.get("/", params=filters).text)

    assert listed(status="ok", cohort="") == listed(id=id_of("gpu002")[:8]) == [id_of("gpu002")]
    assert listed(kind="topology-fault") == [id_of("gpu001")]
    assert listed(id="n-") == [id_of("gpu001"), id_of("gpu002")]
    assert listed(kind="stale") == listed(cohort="another") == []


def test_a_full_grid_keeps_the_most_urgent_and_the_list_pages_through_the_rest(collector, admin, monkeypatch):
    monkeypatch.setattr(fleet, "MAX_CELLS", 2)
    monkeypatch.setattr(fleet, "ROWS", 2)
    collector.report("gpu[003-005]", build(H100))
    page = admin.get("/")
    assert re.findall(r'title="n-\w+: (\w+)"', page.text) == ["critical", "ok"]
    assert "and 3 more" in page.text and "4 × 8 GPUs" in text_of(page)  # noqa: RUF001
    pages = "".join(admin.get("/", params={"status": "ok", "page": number}).text for number in (1, 2, 3))
    assert re.findall(r'<td><a class="node" href="/nodes/([^"]+)', pages) == sorted(id_of(f"gpu00{n}") for n in "2345")


def test_compare_puts_what_differs_first(admin):
    page = admin.get("/compare", params={"node": [id_of("gpu002"), id_of("gpu001")]})
    assert re.findall(r'<th scope="row">([^<]*)', page.text)[0] == "GPU direct links"
    assert "sockets 2 same" in text_of(page)


def test_the_audit_names_a_job_on_the_wrong_socket_with_its_fix(collector, admin):
    collector.report("gpu002", build(H100), jobs=(Job("4242", "slurm", (GpuUser(("0000:03:00.0",), "56-60"),)),))
    said = text_of(admin.get("/audit", params={"now": "true", "node": id_of("gpu002")}))
    assert "100.0% crossed sockets: 1.0 of 1.0 observed GPUs" in said
    assert re.search(rf"4242 {id_of('gpu002')} 1.0 .* topowatch exec", said)


def test_bad_requests_get_a_page_that_names_the_cause(admin):
    for path, status, cause in [
        ("/nodes/n-0000000000000000", 404, "n-0000000000000000"),
        ("/nodes/%00", 400, "Expected"),
        ("/?status=fine", 400, "status"),
        (f"{NODE_PAGE}?days=0", 400, "days"),
        ("/compare?node=nowhere", 404, "nowhere"),
        ("/audit?cohort=nowhere", 404, "nowhere"),
    ]:
        answer = admin.get(path)
        assert (answer.status_code, cause in text_of(answer)) == (status, True), path


def test_the_node_page_charts_each_probe(collector, admin):
    collector.report("gpu001", FAULTY, probes=ProbeRound((Sample("ib-write", 371.0, device="mlx5_3", port=1),)))
    assert "mlx5_3 ib-write 371 Gb/s 100% of expected, still learning" in text_of(admin.get(NODE_PAGE))


def test_a_chart_of_many_results_is_small_and_keeps_a_single_dip():
    figures = {"baseline": 100.0, "last": 100.0, "ratio": 1.0, "margin": 0.02, "cohort_median": 101, "cohort_limit": 95}
    labels = {"key": "k", "probe": "p", "device": None, "unit": "gbps", "alarm": None}
    series = SeriesView(node_to_node=False, learning=False, time=0, **figures, **labels)
    samples = [(float(time), 50.0 if time == 7777 else 100.0) for time in range(10_000)]
    picture = charts.chart(SeriesHistory(series, [], samples), 0, 10_000).picture
    heights = [float(point.split(",")[1]) for point in re.search(r'points="([^"]+)', picture)[1].split()]
    assert len(heights) < 300
    assert sum(height > min(heights) for height in heights) == 1
    assert f'd="M{charts.LEFT} {min(heights)}H' in picture and 'class="band"' in picture


def test_a_lost_gpu_changes_only_its_own_cells_though_the_others_are_renumbered():
    now, baseline = matrices(classify(lose_device(build(H100), "GPU0")), classify(build(H100)))
    assert now.columns[:3] == ["absent", "0", "1"]
    assert {text for _, text in changed(now)} == {"\N{EN DASH}"}
    assert len(changed(now)) == len(changed(baseline)) == 7 + 7 + 8


def test_a_change_of_numa_mode_shows_in_the_nics_cells():
    now, baseline = matrices(classify(build(replace(H100, numa_per_socket=2))), classify(build(H100)))
    assert (changed(now)[0], changed(baseline)[0]) == (("mlx5_0", "numa"), ("mlx5_0", "host"))


def test_links_that_were_not_observed_are_in_doubt_and_not_changed():
    (only,) = matrices(classify(lose_vendor_tool(build(H100))), classify(build(H100)))
    assert only.rows[0][1][1].text == "host~"


def test_a_query_field_that_no_page_knows_is_ignored(admin):
    assert admin.get("/?path=x").status_code == 200


def test_one_change_is_one_cause_whatever_each_node_calls_the_device(collector, admin):
    healthy = build(H100)
    renamed = replace(healthy, adapters=tuple(replace(nic, name=f"ib{n}") for n, nic in enumerate(healthy.adapters)))
    for host, seen in ("gpu003", healthy), ("gpu004", renamed):
        collector.report(host, seen)
        collector.report(host, port_down(seen, seen.adapters[0].name))
    causes = fleet.context(collector.site, fleet.Filter())["causes"]
    assert [len(cause.nodes) for cause in causes] == [2, 1]
