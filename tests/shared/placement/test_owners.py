import pytest

from topowatch.errors import InputError
from topowatch.placement.owners import AMBIGUOUS, read_owners


def users(text):
    return read_owners(text, "jobs.txt").by_job["user"]


def test_sacct_steps_arrays_and_heterogeneous_jobs_go_by_their_raw_ids():
    owners = read_owners(
        "$ sacct -P -o JobID,JobIDRaw,JobName,User,Account\n"
        "JobID|JobIDRaw|JobName|User|Account\n"
        '40|40|"half quoted|ada|vision\n'
        "40.batch|40.batch|batch||vision\n"
        "40.0|40.0|python||vision\n"
        "50_1|51|sweep, big|bo|speech\n"
        "50_1.extern|51.extern|extern||speech\n"
        "50_[2-9%2]|50|sweep|bo|speech\n"
        "60+1|61|pair|cy|vision\n"
        "60+1.0|61.0|pair||vision\n",
        "jobs.txt",
    )
    assert owners.by_job == {
        "user": {"40": "ada", "51": "bo", "50": "bo", "61": "cy"},
        "account": {"40": "vision", "51": "speech", "50": "speech", "61": "vision"},
    }
    assert not owners.lacks_raw_ids


def test_without_raw_ids_only_array_tasks_stay_unknown():
    owners = read_owners("JobID|User|\n60+0|cy|\n60+1|cy|\n60+1.0+1||\n50_1|bo|\n", "jobs.txt")
    assert owners == ({"user": {"60": "cy", "61": "cy", "50": "bo"}}, True)


def test_sluids_and_pod_uids_are_spelt_as_the_agent_sends_them():
    assert users("JobIDRaw|SLUID|User\n7|s8FWZ3K1QAB200|ada\n")["s8FWZ3K1QAB200"] == "ada"
    pods = "pod,user\n0a1b2c3d-1111-2222-3333-444455556666,bo\n12345678-1111-2222-3333-444455556666,cy\n"
    assert users(pods) == {"0a1b2c3d": "bo", "12345678": "cy"}


def test_an_id_with_two_owners_is_charged_to_neither():
    assert users("job,user\n1,ada\n1,bo\n1,ada\n2,cy\n2,cy\n") == {"1": AMBIGUOUS, "2": "cy"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("JobID|JobName|State\n1|a|RUNNING\n", "no header line with the column user"),
        ("1|ada|vision\n", "no header line"),
        ("JobID|User\n", "lists no job"),
        ("job,user\n1,ada\ntrain,bo\n", "line 3: 'train' is not a Slurm job id"),
        ("job;user\n4.242;ada\n", "'4.242' is not a Slurm job id"),
        ("job,user\n1.23E+06,ada\n", "is not a Slurm job id"),
        ("JobID   User\n----- ------\n1   alexandr+\n", "line 3: the user 'alexandr\\+' is cut short"),
    ],
)
def test_a_file_that_cannot_be_joined_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_owners(text, "jobs.txt")
