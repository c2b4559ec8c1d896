import pytest

from topowatch.errors import InputError
from topowatch.hostlist import expand, fold, parse_hosts
from topowatch.identity import node_id
from topowatch.names import Names

KEY = b"k" * 32
HOSTS = ["gpu01", "gpu02", "gpu03"]
LISTS = {
    "a line each": "gpu01\ngpu02\n\ngpu03  # new\n",
    "ranges": "# rack 1\ngpu[01-02], gpu03",
    "an MPI host file": "gpu01 slots=8\ngpu02 slots=8\ngpu03\n",
    "pasted": "Our nodes:\n```\n[ann@login ~]$ sinfo -h -o %N\ngpu[01-03]\n[ann@login ~]$\n```\n",
    "sinfo": """PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
train*       up   infinite      2   idle gpu[01-02]
train*       up   infinite      1  down* gpu03
empty        up   infinite      0    n/a
""",
    "sinfo -h": "train* up infinite 2 idle gpu[01-02]\nempty up 1:00:00 0 n/a\ndebug down 30:00 3 mix gpu[01-03]\n",
    "sinfo -l": """Mon Jan 04 09:00:00 2027
PARTITION AVAIL  TIMELIMIT   JOB_SIZE ROOT OVERSUBS     GROUPS  NODES       STATE RESERVATION NODELIST
train*       up   infinite 1-infinite   no       NO        all      3        idle             gpu[01-03]
""",
    "sinfo -s -M": "CLUSTER: north\nPARTITION AVAIL TIMELIMIT NODES(A/I/O/T) NODELIST\na up 5:00 0/3/0/3 gpu[01-03]\n",
    "sinfo -N -l": "NODELIST NODES PARTITION STATE REASON\ngpu01 1 a* idle none\ngpu[02-03] 2 a* down Not responding\n",
    "sinfo -N -h": "gpu01 1 train* idle\ngpu02 1 train* mix\ngpu02 1 debug mix\ngpu03 1 debug drain\n",
    "sinfo -R": "REASON USER TIMESTAMP NODELIST\nbad riser #2 in slot 4 root 2027-01-04T09:00:00 gpu[01-03]\n",
    "sinfo -o %all": "AVAIL|RESERVATION|REASON |NODELIST |CPUS\nup||bad fan |gpu[01-03] |80\n",
    "sinfo -o": "PARTITION|HOSTNAMES|STATE\na|gpu01|idle\na|gpu02|idle\na|gpu03|idle\n",
}


@pytest.mark.parametrize("text", LISTS.values(), ids=LISTS)
def test_every_layout_gives_the_same_hosts(text):
    assert parse_hosts(text) == HOSTS


def test_ranges_keep_their_padding_and_may_have_several_dimensions():
    assert expand("r[1-2]n[08,10] login.example.org") == ["r1n08", "r1n10", "r2n08", "r2n10", "login.example.org"]
    assert fold(["gpu03", "gpu01", "gpu02", "gpu07"]) == "gpu[01-03,07]"
    assert fold(["r1n9", "r1n10", "r2n1", "login", "a1-ib", "a2-ib"]) == "r1n[9-10],r2n1,login,a[1-2]-ib"


@pytest.mark.parametrize("text", ["gpu[1-99999999999]", "r[1-999]n[1-999]", "a[1-300000],b[1-300000]"])
def test_a_slip_of_the_finger_does_not_fill_the_memory(text):
    with pytest.raises(InputError, match="over 500,000"):
        expand(text)


@pytest.mark.parametrize("word", ["gpu[1-", "gpu[9-1]", "gpu[1-4/0]", "@all", "gpu*", "gpu[1-4]!gpu2", 'a"b', "{{x}}"])
def test_what_is_no_host_is_refused(word):
    with pytest.raises(InputError, match="gpu\\[001-016\\]"):
        parse_hosts(f"gpu1\n{word}\n")


def test_names_are_short_and_sort_by_number():
    names = Names(KEY, ["gpu10.example.org", "gpu9", "10.0.0.7"])
    ordered = sorted([*names.hosts, "n-0123456789abcdef"], key=names.order)
    assert list(map(names.of, ordered)) == ["10.0.0.7", "gpu9", "gpu10", "n-0123456789abcdef"]


def test_host_names_in_a_reason_become_ids_and_come_back():
    names = Names(KEY, HOSTS)
    hidden = names.concealed("swap GPU01.example.org with gpu[02-03]; gpu01-ib0 is fine.", lambda node: False)
    assert hidden.startswith(f"swap {node_id(KEY, 'gpu01')} with n-")
    assert "gpu" not in hidden.lower()
    assert names.in_text(hidden) == "swap gpu01 with gpu02,gpu03; gpu01-ib0 is fine."
