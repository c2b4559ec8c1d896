"""Sum the GPU-hours that jobs spent across sockets, or ask on which nodes a group of GPUs would cross them."""

import argparse
import sys

import msgspec
from msgspec import structs

from topowatch.audit import MAX_RANKED, Audit, AuditQuery, GroupQuery, Groups, JobRow, Jobs, JobsQuery, worst_first
from topowatch.errors import InputError
from topowatch.placement.owners import NOT_LISTED, SACCT, Owners, owner_of_job, read_owners
from topowatch.text import counted, read_text
from topowatch_cli import audit_view, output, times
from topowatch_cli.progress import progress_bar
from topowatch_cli.remote import COHORT_HELP, NODE_HELP, Remote, add_remote_flags

EXAMPLE = """\
topowatch audit --since 30d
sacct -a -X -P -S now-7days -o JobIDRaw,User,Account | topowatch audit --since 7d --join - --by user --csv
topowatch audit --fail-over 10 --by verdict
topowatch audit --group 0,1,2,3"""
TABLE_ROWS, JSON_ROWS, MAX_NODES = 10, 1000, 1_000_000
_HISTORY_FLAGS = ("since", "until", "now", "by", "limit", "join", "fail_over")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", type=times.past, metavar="TIME", help=f"{times.TIME_HELP}; default: a day before --until"
    )
    parser.add_argument("--until", type=times.past, metavar="TIME", help="default: now")
    parser.add_argument("--now", action="store_true", default=None, help="count the GPUs held now, instead of hours")
    parser.add_argument("--cohort", help=f"only this cohort: {COHORT_HELP}")
    parser.add_argument("--node", help=f"only this node: {NODE_HELP}")
    parser.add_argument("--by", choices=audit_view.GROUPINGS, help="show only this table")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"rows in a list (default: {TABLE_ROWS}; JSON {JSON_ROWS}; CSV all)"
    )
    parser.add_argument("--join", metavar="FILE", help=f"add users and accounts from a CSV, or from: {SACCT}")
    parser.add_argument(
        "--fail-over",
        type=percent,
        metavar="PERCENT",
        help="exit 1 if more than this is remote or split-group, or if no job was observed",
    )
    ahead = parser.add_argument_group("before anything runs").add_mutually_exclusive_group()
    ahead.add_argument("--group", metavar="GPUS", help="where would these GPUs cross sockets? Numbers or PCI addresses")
    ahead.add_argument("--size", type=int, metavar="N", help="where would even the best N GPUs cross sockets?")
    formats = parser.add_mutually_exclusive_group()
    output.add_json_flag(formats)
    formats.add_argument("--csv", action="store_true", help="print one table as CSV (default: by job, or by owner)")
    add_remote_flags(parser)


def percent(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value <= 100:
        raise argparse.ArgumentTypeError("a percentage is from 0 to 100")
    return value


def run(args: argparse.Namespace) -> int:
    if args.group is not None or args.size is not None:
        return _look_ahead(args)
    owners = read_owners(read_text(args.join), args.join) if args.join else Owners({}, False)
    groupings, limit = _groupings(args, owners), _limit(args)
    remote = Remote(args)
    cohort, node = _members(args, remote)
    every_job = bool(args.join) or ("job" in groupings and limit > MAX_RANKED)
    query = AuditQuery(
        since=args.since,
        until=args.until,
        now=bool(args.now),
        limit=min(limit, MAX_NODES),
        jobs="job" in groupings and not every_job,
        cohort=cohort,
        node=node,
    )
    audit = remote.call("audit", Audit, query=query)
    if every_job:
        audit = structs.replace(audit, jobs=_every_job(remote, query, audit))
    view = audit_view.AuditView(audit, owners, remote.names, limit)
    if args.json:
        remote.print_json(view.as_json())
    elif args.csv:
        view.print_csv(groupings[0])
    else:
        view.print_tables(groupings)
    _note_unlisted(audit, owners, args.join)
    return 0 if args.fail_over is None else _gate(audit, args.fail_over)


def _groupings(args: argparse.Namespace, owners: Owners) -> list[str]:
    if args.by in ("user", "account") and args.by not in owners.by_job:
        raise InputError(f"--by {args.by} needs --join with a file that has that column, such as from: {SACCT}")
    if args.by:
        return [args.by]
    return [*owners.by_job, "job"] if args.csv else ["verdict", "cohort", "node", *owners.by_job, "job"]


def _limit(args: argparse.Namespace) -> int:
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit is from 1 up")
    return args.limit or (sys.maxsize if args.csv else JSON_ROWS if args.json else TABLE_ROWS)


def _members(args: argparse.Namespace, remote: Remote) -> tuple[str | None, str | None]:
    return remote.cohort(args.cohort), None if args.node is None else remote.node(args.node)


def _every_job(remote: Remote, query: AuditQuery, audit: Audit) -> list[JobRow]:
    since, until = (None, None) if query.now else (audit.since, audit.until)
    scope = JobsQuery(since=since, until=until, now=query.now, cohort=query.cohort, node=query.node)
    page, jobs = Jobs([], ""), []
    with progress_bar("Fetching jobs") as progress:
        while page.next is not None:
            page = remote.call("audit/jobs", Jobs, query=structs.replace(scope, after=page.next))
            jobs += page.jobs
            progress(len(jobs), None)
    return worst_first(jobs)


def _note_unlisted(audit: Audit, owners: Owners, source: str) -> None:
    listed = next(iter(owners.by_job.values()), None)
    if listed is not None and (count := sum(owner_of_job(job, listed) == NOT_LISTED for job in audit.jobs)):
        hint = "; array tasks need sacct's JobIDRaw column" if owners.lacks_raw_ids else ""
        print(f"topowatch: {source} does not list {counted(count, 'job')} of the range{hint}", file=sys.stderr)


def _gate(audit: Audit, allowed: float) -> int:
    share = audit.crossing_percent
    # Sums of floats must not tip a share that is just at the limit.
    if share is not None and round(share, 9) <= allowed:
        return 0
    cause = "no job was observed" if share is None else f"{share:.4g}% crossed sockets, which is over {allowed:g}%"
    print(f"topowatch: --fail-over: {cause}", file=sys.stderr)
    return 1


def _look_ahead(args: argparse.Namespace) -> int:
    if flag := next((name for name in _HISTORY_FLAGS if getattr(args, name) is not None), None):
        raise InputError(f"--{flag.replace('_', '-')} is about jobs that ran, so it does not go with --group or --size")
    remote = Remote(args)
    cohort, node = _members(args, remote)
    query = GroupQuery(group=args.group, size=args.size, cohort=cohort, node=node)
    answer = remote.call("audit/groups", Groups, query=query)
    if args.json:
        rows = [msgspec.to_builtins(row) | {"nodes": [{"node": node} for node in row.nodes]} for row in answer.groups]
        remote.print_json({"groups": rows})
    else:
        audit_view.print_groups(answer, remote, as_csv=args.csv)
    return 0
