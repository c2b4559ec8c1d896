"""Writes the dashboards: `python deploy/grafana/generate.py [FOLDER]`.

Every query takes `max` over the collectors, which all say the same, and needs neither the alert rules nor the names.
"""

import sys
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef("prometheus", "${datasource}")
COHORT, NODE = 'cohort=~"$cohort"', 'node="$node"'
NODE_LINK = {
    "title": "Node dashboard",
    "url": "/d/topowatch-node?var-node=${__data.fields.node}&${datasource:queryparam}",
}
FLAGS = ("topology_drift", "topology_fault", "bandwidth_drift", "source_failed", "stale")


def named(nodes: str) -> str:
    """Adds the label `host`, which is the id where there is no name."""
    return (
        f"({nodes}) * on (node) group_left (host) topk by (node) (1, topowatch_node_name)"
        f' or on (node) label_replace({nodes}, "host", "$1", "node", "(.*)")'
    )


def in_cohort(gauge: str, labels: str = "node") -> str:
    return f"max by ({labels}) ({gauge}) and on (node) topowatch_node_info{{{COHORT}}}"


def count(nodes: str) -> str:
    """Zero only while a collector answers, so that an outage does not look healthy."""
    return f"count({nodes}) or 0 * max(topowatch_build_info)"


def placed(by: str = "", verdicts: str = ".+") -> str:
    gauge = f'topowatch_cohort_placed_gpus{{{COHORT}, verdict=~"{verdicts}"}}'
    return f"sum by ({by}) (max by (collector_url, cohort, verdict) ({gauge}))"


def query(expr: str, legend: str = "") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id("A").expr(expr).legend_format(legend or "__auto")


def number(title: str, expr: str, unit: str = "none", colour_from_one: str = "text") -> stat.Panel:
    steps = [model.Threshold(None, "text"), model.Threshold(1, colour_from_one)]
    return (
        stat.Panel()
        .title(title)
        .with_target(query(expr).instant())
        .unit(unit)
        .color_mode(BigValueColorMode.VALUE)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .span(4)
        .height(4)
    )


def chart(title: str, expr: str, legend: str, unit: str = "none", description: str = "") -> timeseries.Panel:
    return timeseries.Panel().title(title).description(description).with_target(query(expr, legend)).unit(unit)


def listing(title: str, expr: str, columns: str, value: str, unit: str = "none", falling: bool = True) -> table.Panel:
    order = {name: place for place, name in enumerate([*columns.split(), "Value"])}
    organize = {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": {"Value": value}}
    panel = (
        table.Panel()
        .title(title)
        .with_target(query(expr).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=organize))
        .with_transformation(
            model.DataTransformerConfig("sortBy", options={"sort": [{"field": value, "desc": falling}]})
        )
        .override_by_name(value, [model.DynamicConfigValue("unit", unit)])
        .no_value("-")
    )
    if "host" in order:
        panel.override_by_name("host", [model.DynamicConfigValue("links", [NODE_LINK])])
    return panel


def variable(name: str, source: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(source)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def hidden(name: str, expr: str) -> dashboard.QueryVariable:
    chosen = variable(name, f"query_result({expr})").regex(f'/[{{ ,]{name}="([^"]+)"/')
    return chosen.hide(model.VariableHide.HIDE_VARIABLE)


def cohorts() -> dashboard.QueryVariable:
    every = variable("cohort", "label_values(topowatch_cohort_nodes, cohort)").multi(True).include_all(True)
    return every.all_value(".*").current(model.VariableOption(True, "All", "$__all"))


def board(name: str, variables: list[dashboard.QueryVariable], *panels: Any) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("topowatch").type(model.DashboardLinkType.DASHBOARDS).tags(["topowatch"])
    built = (
        dashboard.Dashboard(f"topowatch / {name}")
        .uid(f"topowatch-{name}")
        .tags(["topowatch"])
        .time("now-24h", "now")
        .refresh("1m")
        .link(others.keep_time(True))
        .variables([dashboard.DatasourceVariable("datasource").type("prometheus"), *variables])
    )
    for panel_id, panel in enumerate(panels, 1):
        built.with_panel(panel.id(panel_id).datasource(SOURCE))
    return built


def fleet() -> dashboard.Dashboard:
    def having(label: str) -> str:
        return f"group by (node) (topowatch_node_findings{{{COHORT}, {label}}})"

    findings = f"max by (node, cohort, kind, severity, signature, devices) (topowatch_node_findings{{{COHORT}}})"
    unprobed = f"time() - ({in_cohort('topowatch_node_last_probe_timestamp_seconds')})"
    return board(
        "fleet",
        [cohorts()],
        number("Nodes", f"sum(max by (collector_url, cohort) (topowatch_cohort_nodes{{{COHORT}}}))"),
        number("GPUs", f"sum({in_cohort('topowatch_node_gpus')})"),
        number("Nodes with a critical finding", count(having('severity="critical"')), colour_from_one="red"),
        number("Nodes with a warning", count(having('severity="warning"')), colour_from_one="orange"),
        number("Stale nodes", count(in_cohort("topowatch_node_stale == 1")), colour_from_one="orange"),
        number("Collectors that answer", "count(topowatch_build_info) or vector(0)"),
        listing(
            "Open findings that are not silenced",
            named(findings),
            "host severity kind devices cohort signature node",
            "findings",
        ).span(24),
        chart("Nodes by kind of finding", f"count by (kind) (group by (node, kind) ({findings}))", "{{kind}}"),
        listing(
            "Findings by signature",
            f"count without (node) (group without (devices) ({findings}))",
            "cohort severity kind signature",
            "nodes",
        ),
        listing(
            "Slowest against their own baseline",
            named(f"bottomk(20, {in_cohort('topowatch_node_bandwidth_baseline_ratio')})"),
            "host node",
            "worst probe",
            "percentunit",
            falling=False,
        ).span(8),
        listing("Longest without a probe", named(f"topk(20, {unprobed})"), "host node", "for", "s").span(8),
        listing(
            "What is not observed",
            f"count by (aspect) ({in_cohort('topowatch_node_unobserved', 'node, aspect')})",
            "aspect",
            "nodes",
        ).span(8),
        chart(
            "Reports taken",
            "sum by (instance) (rate(topowatch_reports_total[$__rate_interval]))",
            "{{instance}}",
            "ops",
        ),
        chart(
            "Batches refused",
            "sum by (reason) (rate(topowatch_refused_batches_total[$__rate_interval]))",
            "{{reason}}",
            "ops",
        ),
    )


def node() -> dashboard.Dashboard:
    def own(gauge: str, labels: str = "") -> str:
        return f"max by ({labels}) (topowatch_{gauge}{{{NODE}}})"

    words = {"0": model.ValueMappingResult("clear", "green"), "1": model.ValueMappingResult("open", "red")}
    flags = statetimeline.Panel().title("Findings over time, silenced ones too").mappings([model.ValueMap(words)])
    flags.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED))
    for flag in FLAGS:
        flags.with_target(query(own(f"node_{flag}"), flag.replace("_", " ")).ref_id(flag))
    info = f"topowatch_node_info{{{NODE}}}"
    scraped = f'label_replace({info}, "collector_url", "http://$1", "instance", "(.*)")'
    every_node = variable("node", f"query_result({named('group by (node) (topowatch_node_info)')})")
    opt_in = "Needs `per_device_series = true` in the collector's configuration."
    page = dashboard.DashboardLink("This node's page").type(model.DashboardLinkType.LINK).target_blank(True)
    return board(
        "node",
        [
            every_node.regex('/host="(?<text>[^"]+)",\\s*node="(?<value>[^"]+)"/'),
            hidden("host", named(own("node_info", "node"))),
            hidden("collector_url", f'topowatch_node_info{{{NODE}, collector_url!=""}} or on () {scraped}'),
        ],
        number("GPUs", own("node_gpus")).span(6),
        number("Since the last report", f"time() - {own('node_last_report_timestamp_seconds')}", "s").span(6),
        number("Since the last probe", f"time() - {own('node_last_probe_timestamp_seconds')}", "s").span(6),
        number("Worst probe against its baseline", own("node_bandwidth_baseline_ratio"), "percentunit").span(6),
        listing(
            "Open findings that are not silenced",
            own("node_findings", "kind, severity, devices, signature"),
            "severity kind devices signature",
            "findings",
        ).span(18),
        listing("Not observed", own("node_unobserved", "aspect"), "aspect", "unobserved", "bool").span(6),
        flags,
        chart("Worst probe against its baseline", own("node_bandwidth_baseline_ratio"), "worst", "percentunit"),
        chart(
            "Bandwidth by device",
            f"8 * {own('probe_bytes_per_second', 'probe, device, series')}",
            "{{device}} {{probe}}",
            "bps",
            opt_in,
        ),
        chart(
            "Each probe against its baseline",
            own("probe_baseline_ratio", "probe, device, series"),
            "{{device}} {{probe}}",
            "percentunit",
            opt_in,
        ),
    ).link(page.url("${collector_url:raw}/nodes/${node}#host=${host}"))


def placement() -> dashboard.Dashboard:
    def crossing(by: str = "") -> str:
        return f"{placed(by, 'remote|split-group')} / ({placed(by, 'remote|split-group|unbound|clean')} > 0)"

    return board(
        "placement",
        [cohorts()],
        number("Observed GPUs that cross sockets", crossing(), "percentunit"),
        number("Remote GPUs", placed(verdicts="remote"), colour_from_one="red"),
        number("GPUs in split groups", placed(verdicts="split-group"), colour_from_one="red"),
        number("Unbound GPUs", placed(verdicts="unbound"), colour_from_one="orange"),
        number("Unobserved GPUs", placed(verdicts="unobserved"), colour_from_one="orange"),
        number("Well placed GPUs", placed(verdicts="clean")),
        chart("Held GPUs by verdict", placed("verdict"), "{{verdict}}"),
        chart("Observed GPUs that cross sockets, by cohort", crossing("cohort"), "{{cohort}}", "percentunit"),
        listing(
            "GPU-hours in this time range (`topowatch audit` has the exact figures and the jobs)",
            f"sum_over_time(({placed('cohort, verdict')})[$__range:1m]) / 60 > 0",
            "cohort verdict",
            "GPU-hours",
        ).span(24),
    )


def main(folder: Path) -> None:
    for make in fleet, node, placement:
        text = JSONEncoder(sort_keys=True, indent=1).encode(make().build())
        (folder / f"{make.__name__}.json").write_text(f"{text}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards"))
