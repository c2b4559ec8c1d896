import pytest
from msgspec.structs import replace

from support.placement import address, inventory, names
from topowatch.classify import classify
from topowatch.placement.verdict import judge_jobs
from topowatch.wire import GpuUser, Job

BRIDGED = inventory()


def job(*users, scheduler="slurm"):
    return Job("7", scheduler, tuple(GpuUser(tuple(map(address, gpus)), cpus) for gpus, cpus in users))


def judged(*jobs, node=BRIDGED):
    return judge_jobs(classify(node, judge=False), node.processors, jobs)[0]


@pytest.mark.parametrize(
    ("users", "verdicts"),
    [
        ([([0], "0-3")], ()),
        ([([0], "4-7")], ()),
        ([([0], "8")], ("remote",)),
        ([([0], "7-8")], ("unbound",)),
        ([([0], "0"), ([1], "12")], ("remote",)),
        ([([3], "4"), ([4], "8")], ("split-group",)),
        ([([3, 4], "4")], ("remote", "split-group")),
        ([([3, 4], "0-15")], ("unbound", "split-group")),
    ],
)
def test_verdicts_go_by_socket(users, verdicts):
    placement = judged(job(*users))
    assert (placement.verdicts, placement.observable, bool(placement.fix)) == (verdicts, True, bool(verdicts))


def test_sockets_whose_cpus_alternate_are_not_taken_for_halves():
    node = inventory(numa_cpus=[range(0, 16, 2), range(1, 16, 2)])
    assert [judged(job(([0], cpus)), node=node).verdicts for cpus in ("14", "1")] == [(), ("remote",)]


def test_a_stray_context_on_another_ranks_gpu_is_not_remote():
    assert judged(job(([0], "0"), ([0, 7], "12")), node=inventory(links=lambda a, b: 18)).verdicts == ()


def test_gpus_that_a_chain_of_direct_links_joins_are_not_split():
    placement = judged(job(([0], "0"), ([4], "8"), ([5], "8")), node=inventory(links=lambda a, b: int(b - a in (1, 4))))
    assert (placement.verdicts, placement.group_class, placement.observable) == ((), "cross-socket", True)


def test_a_better_group_counts_only_while_it_is_free():
    split = job(([3], "4"), ([4], "8"))
    assert judged(split, job(([0, 1, 2, 6, 7], "0"))).better_free
    assert not judged(split, job(([0, 1, 2, 5, 6, 7], "0"))).better_free
    assert not judged(job(([0, 1, 2, 3], "0"))).better_free


def test_what_was_not_seen_is_not_clean():
    blind = replace(BRIDGED, listings=(replace(BRIDGED.listings[0], sees_direct_links=False),))
    unseen = [
        judged(job(([0], None))),
        judged(job(([0], "9-1"))),
        judged(job(([40], "0"))),
        judged(job(([0], "8")), node=replace(BRIDGED, processors=None)),
        judged(job(([3], "4"), ([4], "8")), node=blind),
    ]
    assert {(placement.verdicts, placement.observable) for placement in unseen} == {((), False)}


def test_a_hidden_process_does_not_hide_anothers_verdict():
    placement = judged(job(([0], None), ([1], "8")))
    assert (placement.gpus, placement.verdicts, placement.observable) == (names(0, 1), ("remote",), False)


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        (job(([0], "8")), "srun --gres-flags=enforce-binding topowatch exec"),
        (job(([0], "0"), ([1], "8")), "srun topowatch exec"),
        (job(([3], "4"), ([4], "8")), "--gpus-per-socket=2"),
        (job(([3], "4"), ([4], "8"), scheduler=None), "topowatch place 2"),
        (job(([0], "8"), scheduler="kubernetes"), "--topology-manager-policy"),
        (job(([0, 1, 2, 3], "0"), ([4], "8")), "no socket has 5 GPUs"),
    ],
)
def test_the_fix_suits_the_scheduler_and_the_cause(wrong, fix):
    assert fix in judged(wrong).fix
