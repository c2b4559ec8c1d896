import pytest

from topowatch.placement.cgroup import owner_of

UID, CONTAINER = "5f0c1d2e-aaaa-4bbb-8ccc-0123456789ab", "c" * 64
SYSTEMD_UID = UID.replace("-", "_")


@pytest.mark.parametrize(
    ("cgroup", "owner"),
    [
        ("0::/system.slice/slurmstepd.scope/job_77/step_batch/user/task_0", ("slurm", "77")),
        ("0::/system.slice/job_9_slurmstepd.scope/job_77/step_0", ("slurm", "77")),
        ("0::/system.slice/slurmstepd.scope/s8FZ0K3M1QRT00/step_0/user/task_0", ("slurm", "s8FZ0K3M1QRT00")),
        ("5:memory:/system.slice/slurmd.service\n4:freezer:/slurm_gpu7/uid_500/job_12\n0::/", ("slurm", "12")),
        (f"3:cpuset:/kubepods/burstable/pod{UID}/{CONTAINER}", ("kubernetes", "5f0c1d2e")),
        (f"0::/../../kubepods-pod{SYSTEMD_UID}.slice/crio-{CONTAINER}.scope", ("kubernetes", "5f0c1d2e")),
        (f"1:cpu:/x/kubepods-pod{SYSTEMD_UID}.slice:cri-containerd:{CONTAINER}", ("kubernetes", "5f0c1d2e")),
        (f"0::/kubepods/pod{UID.replace('-', '')}/{CONTAINER}", ("kubernetes", "5f0c1d2e")),
        (f"0::/kubepods/pod{UID}/{CONTAINER}/system.slice/slurmstepd.scope/job_5/step_0", ("slurm", "5")),
        ("0::/system.slice/slurmstepd.scope/system", None),
        ("0::/user.slice/user-1000.slice/job_12", None),
        (f"0::/machine.slice/libpod-{CONTAINER}.scope/container", None),
        ("", None),
    ],
)
def test_only_the_jobs_id_is_taken_from_a_cgroup(cgroup, owner):
    assert owner_of(cgroup) == owner
