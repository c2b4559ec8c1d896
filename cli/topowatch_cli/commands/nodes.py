"""List the nodes, the most urgent first, or show one in detail."""

import argparse
from collections import Counter
from typing import get_args

from topowatch import api
from topowatch.drift.watch import SeriesView
from topowatch.hostlist import expand
from topowatch.records import NodeSummary, Status
from topowatch.text import counted
from topowatch.traits import version_traits
from topowatch_cli import times
from topowatch_cli.finding_view import print_findings
from topowatch_cli.output import STYLES, Styled, add_json_flag, print_fields, print_line, print_table, styled
from topowatch_cli.remote import COHORT_HELP, NODES_HELP, Remote, add_remote_flags

EXAMPLE = "topowatch nodes --site-key-file site.key --hosts 'gpu[001-512]'\ntopowatch nodes gpu017"
STATUSES: tuple[Status, ...] = get_args(Status)
UNITS = {"gbps": "Gb/s", "usec": "us"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help=f"{NODES_HELP}; one alone is shown in detail")
    parser.add_argument("--cohort", help=f"only this cohort: {COHORT_HELP}")
    parser.add_argument("--status", choices=STATUSES, help="only this status")
    add_json_flag(parser)
    add_remote_flags(parser)


def run(args: argparse.Namespace) -> int:
    remote = Remote(args)
    filtered = args.cohort or args.status
    if len(args.nodes) == 1 and expand(args.nodes[0]) == args.nodes and not filtered:
        detail = remote.call(f"nodes/{remote.nodes(args.nodes)[0]}", api.NodeDetail)
        if args.json:
            remote.print_json(detail)
        else:
            _print_detail(remote, detail)
        return 0
    cohort = remote.cohort(args.cohort)
    named = remote.nodes(args.nodes, lenient=True) if args.nodes else remote.fleet
    summaries = (remote.fleet[node] for node in named)
    chosen = [
        summary for summary in summaries if cohort in (None, summary.cohort) and args.status in (None, summary.status)
    ]
    chosen.sort(key=lambda summary: (STATUSES.index(summary.status), remote.names.order(summary.node)))
    if args.json:
        remote.print_json(api.Nodes(chosen))
        return 0
    _print_list(remote, chosen)
    if args.hosts and not (filtered or args.nodes):
        _print_strays(remote)
    return 0


def _print_list(remote: Remote, summaries: list[NodeSummary]) -> None:
    if not summaries:
        print_line("No node matches." if remote.fleet else "No node has reported yet.")
        return
    rows = [_cells(remote, summary) for summary in summaries]
    columns = [title for title in rows[0] if any(row[title] for row in rows)]
    print_table(columns, ([row[title] or "-" for title in columns] for row in rows))
    counts = Counter(summary.status for summary in summaries)
    print(f"\n{counted(len(summaries), 'node')}: {', '.join(f'{n:,} {status}' for status, n in counts.items())}")


def _cells(remote: Remote, summary: NodeSummary) -> dict[str, str | Styled]:
    return {
        "NODE": remote.names.of(summary.node),
        "STATUS": styled(summary.status),
        "GPUS": _gpus(summary),
        "NICS": str(summary.nics),
        "REPORTED": times.ago(summary.last_report),
        "PROBED": times.ago(summary.last_probe) if summary.last_probe else "never",
        "FINDINGS": ",".join(dict.fromkeys(flag.kind for flag in summary.flags)),
        "UNOBSERVED": ",".join(summary.unobserved),
        "COHORT": summary.cohort,
    }


def _gpus(summary: NodeSummary) -> str:
    return f"{summary.gpus} x {summary.gpu_model}" if summary.gpu_model else str(summary.gpus)


def _print_strays(remote: Remote) -> None:
    absent, nameless = remote.names.hosts.keys() - remote.fleet.keys(), remote.fleet.keys() - remote.names.hosts.keys()
    if remote.fleet and len(nameless) == len(remote.fleet):
        print_line("No node is in the host list. Is the site key the one that the nodes have?")
        return
    if absent:
        print_line(f"In the host list, but not in the fleet: {remote.folded(absent)}")
    if nameless:
        print_line(f"In the fleet, but not in the host list: {remote.folded(nameless)}")


def _print_detail(remote: Remote, detail: api.NodeDetail) -> None:
    summary = detail.summary
    print_line((remote.names.of(summary.node), "bold"), "  ", styled(summary.status))
    sockets = counted(summary.sockets, "socket") if summary.sockets else "sockets unknown"
    skipped = f"; the latest was skipped: {summary.probe_skipped}" if summary.probe_skipped else ""
    silences = (f"{s.kind or 'all'} until {times.date(s.until)} by {s.by}: {s.reason}" for s in detail.silences)
    fields = {
        "id": summary.node,
        "cohort": summary.cohort,
        "GPUs": _gpus(summary),
        "NICs": str(summary.nics),
        "CPUs": sockets,
        "not observed": ", ".join(summary.unobserved),
        "last report": f"{times.ago(summary.last_report)}, and due every {summary.interval:g} s",
        "first report": times.date(summary.first_report),
        "last probe": (times.ago(summary.last_probe) if summary.last_probe else "never") + skipped,
        **{name: version or "" for name, version in version_traits(detail.versions).items()},
        "silenced": remote.names.in_text("; ".join(silences)),
    }
    print_fields(fields)
    print()
    print_findings(remote, detail.findings)
    if not detail.findings:
        print_line("No open findings.")
        print()
    if detail.series:
        header = ["PROBE", "DEVICE", "LAST", "BASELINE", "COHORT", "UNIT", "OF-EXPECTED", "MEASURED", "STATE"]
        print_table(header, map(_series_cells, detail.series), right=(2, 3, 4, 6))


def _series_cells(series: SeriesView) -> list[str | Styled]:
    figures = (
        "-" if value is None else f"{value:,.1f}" for value in (series.last, series.baseline, series.cohort_median)
    )
    state = (
        (f"alarm: {series.alarm}", STYLES["warning"]) if series.alarm else "learning" if series.learning else "no alarm"
    )
    probe, share = series.probe + " to other nodes" * series.node_to_node, f"{series.ratio:.0%}"
    return [probe, series.device or "-", *figures, UNITS[series.unit], share, times.ago(series.time), state]
