import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.placement import inventory
from topowatch.classify import classify
from topowatch.cpulist import format_cpulist, parse_cpulist
from topowatch.errors import InputError
from topowatch.placement.groups import visible_gpus
from topowatch.placement.launch import allocation_of, launch_of
from topowatch.placement.rank import cpus_for, seats_of

NODE = inventory()


def bound(environ, own, parents="0-15", node=NODE, wanted=1, core_of=lambda cpu: cpu):
    topology, launch = classify(node, judge=False), launch_of(environ)
    seats = seats_of(topology, visible_gpus(topology, environ), launch, environ)
    allocation = allocation_of(launch, environ, parse_cpulist(own), parse_cpulist(parents))
    return format_cpulist(cpus_for(seats, node.processors, allocation, wanted, core_of))


def srun(rank, gpu, cpus):
    """One of `srun --gpus-per-task=1`, where task/affinity gave each task one of `cpus`."""
    return {
        "SLURM_LOCALID": str(rank),
        "SLURM_NODEID": "2",
        "SLURM_STEP_TASKS_PER_NODE": f"9(x2),{len(cpus)}",
        "SLURM_GPUS_PER_TASK": "1",
        "SLURM_STEP_GPUS": str(gpu),
        "CUDA_VISIBLE_DEVICES": str(gpu),
        "SLURM_CPUS_ON_NODE": str(len(cpus)),
        "SLURM_CPU_BIND_TYPE": "mask_cpu:",
        "SLURM_CPU_BIND_LIST": ",".join(hex(1 << cpu) for cpu in cpus),
    }


def torchrun(rank, ranks=8):
    return {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(ranks)}


def test_ranks_that_slurm_dealt_to_the_wrong_socket_trade_places():
    node, dealt = inventory(4, numa_cpus=[[0], [1], [2], [3]]), [0, 2, 1, 3]
    assert [bound(srun(r, r, dealt), str(dealt[r]), "0-3", node) for r in range(4)] == ["0", "1", "2", "3"]


def test_on_a_shared_node_only_the_steps_own_cpus_are_traded():
    assert [bound(srun(rank, gpu, [9, 5]), own) for rank, gpu, own in ((0, 0, "9"), (1, 4, "5"))] == ["5", "9"]


@given(st.lists(st.integers(0, 15), min_size=1, max_size=8, unique=True), st.integers(0, 7), st.data())
def test_a_rank_never_leaves_the_allocation_nor_lands_across_sockets(cpus, gpu, data):
    rank = data.draw(st.integers(0, len(cpus) - 1))
    try:
        chosen = parse_cpulist(bound(srun(rank, gpu, cpus), str(cpus[rank])))
    except InputError as error:
        assert "enforce-binding" in str(error)
    else:
        assert chosen and chosen <= {cpu for cpu in cpus if cpu // 8 == gpu // 4}


def test_a_bind_list_inherited_from_another_step_is_not_believed():
    with pytest.raises(InputError, match="0 CPUs on the socket of GPU0"):
        bound(srun(0, 0, [1, 2]), own="12")


def test_ranks_are_not_crowded_onto_a_few_near_cpus():
    with pytest.raises(InputError, match="1 CPU on the socket of GPU0"):
        bound(torchrun(0, 4), "7-15")


def test_ranks_of_one_numa_node_get_whole_cores_of_their_own():
    shares = [bound(torchrun(rank), "0-15", core_of=lambda cpu: cpu & ~2) for rank in (0, 1, 7)]
    assert shares == ["0,2", "1,3", "13,15"]


def test_the_socket_is_divided_where_the_numa_node_is_too_small():
    assert [bound(torchrun(rank, 2), "0-15", wanted=4) for rank in (0, 1)] == ["0-3", "4-7"]


def test_torchrun_stays_inside_the_affinity_that_it_was_given():
    assert bound(torchrun(0, 1) | srun(0, 0, [0, 1, 2]), own="2-3") == "2-3"


def test_mpirun_widens_to_its_own_cpus_unless_they_exceed_the_slurm_job():
    mpirun = {"OMPI_COMM_WORLD_LOCAL_RANK": "4", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}
    assert bound(mpirun, own="4") == "8-9"
    with pytest.raises(InputError, match="0 CPUs"):
        bound(mpirun | {"SLURM_JOB_ID": "1", "SLURM_CPUS_ON_NODE": "8"}, own="4")


def test_a_lone_program_gets_the_cpus_of_all_its_gpus():
    assert bound({"CUDA_VISIBLE_DEVICES": "1,6"}, "0-15") == "0-3,12-15"
