import pytest

from support.placement import address, amd_driver, names, nvidia_driver, topology
from topowatch.errors import InputError
from topowatch.placement.groups import CUDA, HIP, ROCR, resolve_group, selecting_variables, visible_gpus

NODE, AMD_NODE = topology(), topology(vendor="amd")
JOB, STEP = "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [("3,1", (3, 1)), ("0-2, 7", (0, 1, 2, 7)), ("gpu4 GPU5", (4, 5)), (f"0000{address(6)},11:00.0", (6, 1))],
)
def test_a_group_is_given_by_number_name_or_address(spec, gpus):
    assert resolve_group(NODE, spec, {CUDA: "7"}) == names(*gpus)


@pytest.mark.parametrize(
    ("spec", "cause"), [("8", "has no GPU8"), ("1,GPU1", "GPU1 twice"), (" ", "no GPU"), (CUDA, "is not set")]
)
def test_a_wrong_group_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        resolve_group(NODE, spec, {})


@pytest.mark.parametrize(
    ("environ", "gpus"),
    [
        ({}, range(8)),
        ({CUDA: "5,2"}, (5, 2)),
        ({CUDA: "0,1", JOB: "4,6"}, (4, 6)),
        ({CUDA: "4,6", JOB: "4,6", ROCR: "4,6"}, (4, 6)),
        ({CUDA: "0", JOB: "2,3", STEP: "3"}, (3,)),
        ({JOB: "6,2"}, (2, 6)),
    ],
)
def test_with_no_driver_slurms_list_tells_whether_cuda_renumbers(environ, gpus):
    assert visible_gpus(NODE, environ) == names(*gpus)


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        ({CUDA: "1", JOB: "1,2"}, "do not tell whether"),
        ({CUDA: "5", JOB: "1,2"}, "contradict"),
        ({CUDA: ""}, "leaves no GPU"),
        ({CUDA: "0,9"}, "only 8 GPUs"),
        ({CUDA: "0,x"}, "not a GPU's number"),
        ({CUDA: "0,0"}, "twice"),
        ({CUDA: "GPU-0abc"}, "UUID of 0 GPUs"),
    ],
)
def test_what_is_ambiguous_is_never_guessed(environ, cause):
    with pytest.raises(InputError, match=cause):
        visible_gpus(NODE, environ)


def test_a_device_cgroup_renumbers_from_zero(tmp_path):
    root = nvidia_driver(tmp_path, usable={1, 2, 6})
    assert visible_gpus(NODE, {CUDA: "2,1", JOB: "1,2,6"}, root) == names(6, 2)
    assert visible_gpus(NODE, {}, root) == names(1, 2, 6)
    assert selecting_variables(NODE, names(2, 6), {}, root)[CUDA] == "1,2"
    with pytest.raises(InputError, match="may not use GPU0"):
        selecting_variables(NODE, names(0), {}, root)


def test_uuids_are_looked_up_in_the_driver(tmp_path):
    root = nvidia_driver(tmp_path, usable=range(8))
    assert visible_gpus(NODE, {CUDA: "GPU-5abc,MIG-GPU-2abc0000-1111-2222/1/0"}, root) == names(5, 2)
    with pytest.raises(InputError, match="MIG instance"):
        visible_gpus(NODE, {CUDA: "MIG-77aa"}, root)


def test_a_mig_instance_is_on_the_one_gpu_that_the_job_may_open(tmp_path):
    assert visible_gpus(NODE, {CUDA: "MIG-77aa"}, nvidia_driver(tmp_path, usable={3})) == names(3)


def test_slurms_numbers_yield_to_the_cgroup_where_device_files_are_out_of_order(tmp_path):
    root = nvidia_driver(tmp_path, usable={2, 3}, minors=[2, 3, 0, 1, 4, 5, 6, 7])
    assert resolve_group(NODE, JOB, {JOB: "0,1"}, root) == names(2, 3)
    with pytest.raises(InputError, match="not in PCI order"):
        resolve_group(NODE, JOB, {JOB: "0,1,2"}, root)


def test_unlike_gpus_need_the_device_order():
    mixed = topology(gpu3={"model": "faster"})
    assert visible_gpus(mixed, {CUDA: "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == names(0)
    with pytest.raises(InputError, match="fastest first"):
        visible_gpus(mixed, {CUDA: "0"})


def test_hip_counts_within_what_rocr_leaves():
    assert visible_gpus(AMD_NODE, {ROCR: "4,5,7", HIP: "2,0"}) == names(7, 4)
    assert resolve_group(AMD_NODE, ROCR, {ROCR: "4,5,7", HIP: "2"}) == names(4, 5, 7)
    with pytest.raises(InputError, match=f"{ROCR} leaves only 2"):
        visible_gpus(AMD_NODE, {ROCR: "2,3", CUDA: "2,3"})


def test_rocr_counts_kfd_nodes_and_partitions_not_addresses(tmp_path):
    root = amd_driver(tmp_path, order=[2, 2, 0, 1])
    assert visible_gpus(AMD_NODE, {ROCR: "1,2,GPU-00000000000000a1"}, root) == names(2, 0, 1)
    assert resolve_group(AMD_NODE, ROCR, {ROCR: "0,1"}, root) == names(2)
    assert selecting_variables(AMD_NODE, names(1, 2), {}, root) == {ROCR: "0,1,3", HIP: None, CUDA: None}
