import string

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from topowatch.sanitize import Identifiers, scrub
from topowatch.sanitize.words import is_tool_word


def on_host(text, *hosts):
    return scrub(text, Identifiers(hosts=hosts))


REPLACED = {
    "inet 203.0.113.9/24 mask 255.255.255.0": "inet IP_1/24 mask 255.255.255.0",
    "peer is 10.4.5.6.": "peer is IP_1.",
    "IP 10.4.5.6.18515 > 172.20.1.1.44012": "IP IP_1.18515 > IP_2.44012",
    "Using ib0:fe80::a288:c203:11:22%ib0<0>": "Using ib0:IP_1%ib0<0>",
    "http://[2001:db8::7]:9100/metrics": "http://[IP_1]:9100/metrics",
    "GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:04:05:06": "GID: ID_1",
    "HWaddr 0C-42-A1-00-11-2B is 0c42.a100.112b is enx0c42a100112b": "HWaddr ID_1 is ID_1 is enxID_1",
    "guid 0x946dae0300a1b2c4 and 946d:ae03:00a1:b2c4": "guid ID_1 and ID_1",
    "local address: LID 0x1b QPN 0x0093, dlid=77, valid 3": "local address: LID LID_1 QPN 0x0093, dlid=LID_2, valid 3",
    "<serial>1650000012345</serial> card 1650000012345": "<serial>ID_1</serial> card ID_1",
    '{"card0": {"Serial Number": "PCB0123-77", "Unique ID": "0x5d"}}': (
        '{"card0": {"Serial Number": "ID_1", "Unique ID": "ID_2"}}'
    ),
    "unique_id 10167391238123456789\nhive_id 7715559123412345678": "unique_id ID_1\nhive_id ID_2",
    "\tSerial Number: VMware-42 1a 7c 90\n\tAsset Tag: R12U4": "\tSerial Number: ID_1\n\tAsset Tag: ID_2",
    "Chassis Serial Number ........... 77AB123": "Chassis Serial Number ........... ID_1",
    "serial=AB12345 speed=400": "serial=ID_1 speed=400",
    "on i-0a1b2c3d4e5f60718, ip-172-31-7-9": "on ID_1, HOST_1",
    "index, serial, name\n0, 1650000012345, H100\n1, [N/A], H100": "index, serial, name\n0, ID_1, H100\n1, [N/A], H100",
    "JOBID USER ST NODELIST(REASON)\n77 ines R lark[01-04]\n78 omar PD (Priority)": (
        "JOBID USER ST NODELIST(REASON)\n77 USER_1 R HOST_1\n78 USER_2 PD (Priority)"
    ),
    "NodeList=lark[01-04],rook7 BatchHost=lark01": "NodeList=HOST_1,HOST_2 BatchHost=HOST_3",
    "UserId=ines(1001) WorkDir=/lustre/x/ines/run": "UserId=USER_1(1001) WorkDir=/lustre/x/USER_1/run",
    '"nodes": ["lark01",\n "rook"]': '"nodes": ["HOST_1",\n "HOST_2"]',
    '"cwd": "\\/home\\/ines\\/run"': '"cwd": "\\/home\\/USER_1\\/run"',
    "/global/homes/i/ines/a /home1/04321/omar/b": "/global/homes/i/USER_1/a /home1/04321/USER_2/b",
    "/home/josé": "/home/USER_1",
    "(base) ines@lark:~$ ssh rook-2": "(base) USER_1@HOST_1:~$ ssh HOST_2",
    "root@lark01:/# mpirun -H rook1:8,crow1:8 -np 16": "root@HOST_1:/# mpirun -H HOST_2:8,HOST_3:8 -np 16",
    "$ ib_write_bw -d mlx5_0 -F rook-ib": "$ ib_write_bw -d mlx5_0 -F HOST_1",
    "Mar  3 10:21:33 lark kernel: NVRM: Xid 79": "Mar  3 10:21:33 HOST_1 kernel: NVRM: Xid 79",
    "2026-03-03T10:21:33.5+00:00 lark slurmd[7]: up": "2026-03-03T10:21:33.5+00:00 HOST_1 slurmd[7]: up",
    "Linux lark 6.8.0-51-generic #52 SMP": "Linux HOST_1 6.8.0-51-generic #52 SMP",
    "lark:812:907 [3] NCCL INFO done": "HOST_1:812:907 [3] NCCL INFO done",
    "[lark:04412] MCW rank 0 bound to socket 0[core 1]": "[HOST_1:04412] MCW rank 0 bound to socket 0[core 1]",
    "[1712.5] [lark:4412 :0] ib_md.c:309 UCX ERROR": "[1712.5] [HOST_1:4412 :0] ib_md.c:309 UCX ERROR",
    "cpu-bind=MASK - lark, task 0 0 [7]: mask 0x3f set": "cpu-bind=MASK - HOST_1, task 0 0 [7]: mask 0x3f set",
    "lark017: Rate: 400\nrook-a-09: Rate: 200": "HOST_1: Rate: 400\nHOST_2: Rate: 200",
    "0::/system.slice/lark_slurmstepd.scope/job_3": "0::/system.slice/HOST_1_slurmstepd.scope/job_3",
    '==>  12  1[  ] "lark mlx5_2" ( )': '==>  LID_1  1[  ] "HOST_1 mlx5_2" ( )',
    "10.4.5.6 lark lark-ib\n": "IP_1 HOST_1 HOST_2\n",
    "Connecting to host lark, port 5201": "Connecting to host HOST_1, port 5201",
    "see lark-3.hpc.example.edu, or lark-4": "see HOST_1, or HOST_2",
    "Connection closed by remote peer rook<58372>": "Connection closed by remote peer HOST_1<58372>",
    "*** JOB 12 ON lark12 CANCELLED; rook[01-04] ready": "*** JOB 12 ON HOST_1 CANCELLED; HOST_2 ready",
    "SLURM_SUBMIT_HOST=lark MASTER_ADDR=rook": "SLURM_SUBMIT_HOST=HOST_1 MASTER_ADDR=HOST_2",
    "Reason=fan [ines@2026-01-01T10:00:00] uid=7(omar)": "Reason=fan [USER_1@2026-01-01T10:00:00] uid=7(USER_2)",
    "-rw-r--r-- 1 ines 100 C:\\Users\\omar\\a ~kai/b": "-rw-r--r-- 1 USER_1 100 C:\\Users\\USER_2\\a ~USER_3/b",
    "Node Description:....lark mlx5_0\nSMLid:....17": "Node Description:....HOST_1 mlx5_0\nSMLid:....LID_1",
    'Switch : ports 41 "spine-east" port 0': 'Switch : ports 41 "HOST_1" port 0',
    "Base MAC: 001122334455": "Base MAC: ID_1",
    "Local (client)  : NIC 0x2b PID 0": "Local (client)  : NIC LID_1 PID 0",
    'lark12:~ # curl up{instance="rook3:9100"}': 'HOST_1:~ # curl up{instance="HOST_2:9100"}',
    "lark-12   Ready   v1.29.1": "HOST_1   Ready   v1.29.1",
    "PING lark (10.4.5.6)\n--- lark ping": "PING HOST_1 (IP_1)\n--- HOST_1 ping",
    "10.4.5.6@o2ib:/fs": "IP_1@o2ib:/fs",
    "dgx07.nvidia.com": "HOST_1",
    "203-0-113-7:41:41 [0] NCCL INFO ok": "HOST_1:41:41 [0] NCCL INFO ok",
    "ines@4u-lark:~$ ls": "USER_1@HOST_1:~$ ls",
    "   8  float  sum  -1lark:77:77 [0] NCCL INFO": "   8  float  sum  -1HOST_1:77:77 [0] NCCL INFO",
    "lark:7:7 [0] a.cc:4 NCCL WARN Connect to rook<47>": "HOST_1:7:7 [0] a.cc:4 NCCL WARN Connect to HOST_2<47>",
    "failed to connect to [lark]:29500": "failed to connect to [HOST_1]:29500",
    "The node 'lark_12_0' left; Data for node: rook": "The node 'HOST_1_12_0' left; Data for node: HOST_2",
    "[prterun-lark-123@1,0]\nrook slots=8": "[prterun-HOST_1-123@1,0]\nHOST_2 slots=8",
    "STEP 1.0 ON lark CANCELLED AT 10:00": "STEP 1.0 ON HOST_1 CANCELLED AT 10:00",
    "salloc: Nodes lark,rook are ready for job": "salloc: Nodes HOST_1,HOST_2 are ready for job",
    "SlurmctldHost[0] = lark\nmem=node077 rook[1-4]": "SlurmctldHost[0] = HOST_1\nmem=HOST_2 HOST_3",
    "Name:  pool-xk\nRoles:  <none>": "Name:  HOST_1\nRoles:  <none>",
    "pool-xk  Ready,SchedulingDisabled  3d  v1.29.1": "HOST_1  Ready,SchedulingDisabled  3d  v1.29.1",
    "Successfully assigned ml/train to pool-xk": "Successfully assigned ml/train to HOST_1",
    '{"accountId": "210987654321", "computerName": "lark", "adminUsername": "ines"}': (
        '{"accountId": "ID_1", "computerName": "HOST_1", "adminUsername": "USER_1"}'
    ),
    '{"id":4400112233445566778,"zone":"projects/210987654321/a"}': '{"id":ID_1,"zone":"projects/ID_2/a"}',
    "[ 3.1] lark kernel: up\nHostname set to <rook>.": "[ 3.1] HOST_1 kernel: up\nHostname set to <HOST_2>.",
    "Mon 2026-03-03 10:21:33 UTC lark (udev)[7]: up": "Mon 2026-03-03 10:21:33 UTC HOST_1 (udev)[7]: up",
    "nfs: server lark OK\nrook:/a on /a type nfs4": "nfs: server HOST_1 OK\nHOST_2:/a on /a type nfs4",
    "Invalid user omar\nsudo: ines : TTY=pts/0": "Invalid user USER_1\nsudo: USER_2 : TTY=pts/0",
    "ines  pts/0  10:00\nLast login: Mon from lark": "USER_1  pts/0  10:00\nLast login: Mon from HOST_1",
    "$ hostname\nlark\n$ whoami\nines\n": "$ hostname\nHOST_1\n$ whoami\nUSER_1\n",
    "10.4.5.6 lark # rack 3": "IP_1 HOST_1 # rack 3",
    "Driver Version: 550.54\n\nlark\nDevice 0: H100": "Driver Version: 550.54\n\nHOST_1\nDevice 0: H100",
    "serial number  | MT0000X00001": "serial number  | ID_1",
    '[1](2c90300a1b2c4)  # lid 5-6 lmc 1 "leaf"': '[1](ID_1)  # lid LID_1 lmc 1 "HOST_1"',
    "CA 13 1 0x946dae0300a1b2c4 ( 'lark HCA-1' - 'leaf' )": "CA LID_1 1 ID_1 ( 'HOST_1 HCA-1' - 'HOST_2' )",
    "Switch: 0x946dae0300a1b2c4 leaf:": "Switch: ID_1 HOST_1:",
    "Tres|NodeList|User\ncpu=1,mem=2|lark|ines": "Tres|NodeList|User\ncpu=1,mem=2|HOST_1|USER_1",
    "JobID  Partition  User  State  Exit\n1.0               ines  DONE   0\n2      a          omar  DONE   0": (
        "JobID  Partition  User  State  Exit\n1.0               USER_1  DONE   0\n2      a          USER_2  DONE   0"
    ),
    "NID: 145 (0x00091)": "NID: LID_1",
    "Nodes=lark CPU_IDs=0-7 NCCL_COMM_ID=rook:1234": "Nodes=HOST_1 CPU_IDs=0-7 NCCL_COMM_ID=HOST_2:1234",
    "$ scontrol show node lark\nok: [rook]": "$ scontrol show node HOST_1\nok: [HOST_2]",
    "lark-12   NotReady": "HOST_1   NotReady",
    "\x1b[32mines\x1b[0m@lark:~$": "USER_1@HOST_1:~$",
}


@pytest.mark.parametrize("text", REPLACED)
def test_identifiers_go_with_no_name_given(text):
    assert scrub(text) == REPLACED[text]


@pytest.mark.parametrize(
    "text",
    [
        "VBIOS 96.00.74.00.01, firmware 28.39.1002, driver 550.54.15, 022.040.003.043.000001",
        "fw_ver: 229.1.123.0/pkg 229.1.124.0, CUDA 12.4.1.3, libcudnn8  8.9.7.29-1",
        "fp16: 12.5 on A100, on RTX4090, on ubuntu22.04, from mlx5_10\nuser nice\ncpu0 12",
        "OFED-internal-24.10-1.1.4.0 libcublas.so.12.4.5.8 nvidia-curand-cu12==10.3.5.147 cuDNN version 9.1.0.70",
        "0000:3b:00.0 00000000:C1:00.0 10000:01:00.0 [15b3:1021] [a088:1021] at 12:34:56",
        "mask 0x5555aaaa5555aaaa, 0x00ff00ff00ff00ff, Cpus_allowed: 2468ace013579bdf, ffffffff,00000000",
        "Memory at 21fa7c9b4000, VAddr 0x007f9fc479c000, 134734184448 bytes, 12.396361291250001",
        "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0 std::bad_alloc",
        "<serial>N/A</serial> <gpu_instance_id>3</gpu_instance_id> Asset Tag: Not Specified",
        "<clusterUuid>00000000-0000-0000-0000-000000000000</clusterUuid>",
        "NODE = Connection traversing PCIe\nPHB = Connection traversing PCIe",
        "NumNodes=2 TresPerNode=gres/gpu:8 ReqNodeList=(null) NUMA node: 1",
        "mlx5_10: link up\nenp134s0f10: flags=4163\n7: eth0@if12: <UP>",
        "Xeon(R) CPU @ 2.00GHz, Amazon.com, nvidia.com/gpu: 8, run.sh, libnccl.so, common.cu:1005",
        "Serial Number: System Serial Number\nAsset Tag: Chassis Asset Tag",
        "Serial Number: None\nThermal State: Safe",
        "MLX:MN=MLNX:CSKU=V2:UUID=V3:PCI=V0:MODL=CX7 [1af4:1000] on usb-0000:cd:00.4",
        "memcpy@plt modprobe@drm.service node.kubernetes.io/instance-type nvcr.io/nvidia",
        "RSP: 0018:ffffa1b2c4d59e28",
        "bash: hostname: command not found",
        "GPU[1-7] cpus[0-3] /sys/devices/system/node/node128",
        "6.8.0-g1a2b3c4d5e6f 5.14.0-427.13.1.el9_4.x86_64",
    ],
)
def test_facts_stay(text):
    assert scrub(text) == text


def test_a_known_host_goes_in_every_form_and_so_do_its_peers():
    text = "LARK-017 lark-017.hpc.site out_lark-018.log lark-[001-512] hpc.site xlark-017y skylark-1 lark"
    assert on_host(text, "lark-017.hpc.site") == "HOST_1 HOST_1 out_HOST_2.log HOST_3 HOST_4 xHOST_1y skylark-1 lark"


@pytest.mark.parametrize(
    "host", ["gpu", "gpu1", "gpu01", "node", "node01", "mlx5", "h100", "h101", "nv1", "mt01", "c1", "f001", "400"]
)
def test_a_host_named_like_a_tools_word_costs_no_fact(host):
    text = (
        "GPU1\t X \tNV18\tNODE\tmlx5_0\nGPU[0] NVIDIA H100 MT4129 0000:c1:00.0 Rate: 400\n"
        "memory on node 0: /sys/devices/system/node/node1 gres=gpu:h100:8 f0000000,00000000\ndriver: mlx5"
    )
    assert on_host(text, host) == text


@pytest.mark.parametrize(
    "line", ["{}", "ssh {}", "{}: link is down", "running on {}.", "u$ iperf3 -c {}", "copy to {}:/tmp", "{}:12:12 up"]
)
@pytest.mark.parametrize("host", ["gpu", "gpu1", "node"])
def test_such_a_host_goes_where_it_stands_as_one(host, line):
    assert on_host(line.format(host), host) == line.format("HOST_1")


def test_a_number_in_brackets_beside_a_name_does_not_hide_it():
    assert on_host("[3]lark01 lark02[31337] rook[7]", "lark09", "rook") == "[3]HOST_1 HOST_2[31337] HOST_3[7]"


def test_a_peer_goes_with_the_suffix_of_its_interface():
    assert on_host("lark08ib lark09ib0 skylark08ib", "lark07") == "HOST_1 HOST_2 skylark08ib"


def test_a_known_address_goes_even_where_it_looks_like_a_version():
    own = Identifiers(addresses=("9.1.0.70",))
    assert scrub("version 9.1.0.70, pod-9-1-0-70, 19.1.0.700", own) == "version IP_1, pod-IP_2, 19.1.0.700"


def test_text_whose_case_changes_its_length_is_cut_in_the_right_place():
    assert scrub("İİİ 10.4.5.6 end") == "İİİ IP_1 end"


def grouped(digits, size, separator):
    return separator.join(digits[start : start + size] for start in range(0, len(digits), size))


def hex_digits(count):
    return st.binary(min_size=count // 2, max_size=count // 2).map(bytes.hex).filter(lambda digits: digits.strip("0"))


# No word of these lines starts with a q, so that a generated name is never in one by chance.
names = st.from_regex(r"q[a-z]{2,8}(-[a-z]{1,4})?-?[0-9]{0,4}[a-z0-9]", fullmatch=True)
lines = st.sampled_from(["{}", "got {} back", "to={},", '"{}"', "<v>{}</v>", "({})", "a\t{}\nb", "/run/{}/x", "at {}."])
shaped = st.one_of(
    st.ip_addresses(v=4).filter(lambda address: address.packed[0] not in (0, 255)).map(str),
    st.ip_addresses(network="2001:db8::/32").flatmap(lambda address: st.sampled_from([str(address), address.exploded])),
    st.ip_addresses(v=4).map(lambda address: "00:" * 10 + "255:255:" + ":".join(f"{n:02}" for n in address.packed)),
    st.builds(grouped, hex_digits(12), st.just(2), st.sampled_from(":-")),
    st.builds(grouped, hex_digits(16), st.sampled_from([2, 4]), st.just(":")),
    hex_digits(12).map("enx{}".format),
    st.uuids().filter(lambda uuid: uuid.int).map(str),
)


@given(shaped, lines, st.booleans())
def test_no_generated_address_survives(identifier, line, upper):
    scrubbed = scrub(line.format(identifier.upper() if upper else identifier))
    assert scrubbed.upper().replace("ENX", "") in (line.format("IP_1").upper(), line.format("ID_1").upper())


@given(names, st.integers(0, 99), lines)
def test_no_generated_host_or_peer_survives(stem, peer, line):
    assume(not is_tool_word(stem))
    assert on_host(line.format(f"{stem}-{peer}"), f"{stem}-7") == line.format("HOST_1")


@given(names, lines)
def test_no_generated_user_survives(user, line):
    assert scrub(line.format(user), Identifiers(users=(user,))) == line.format("USER_1")


@given(
    st.text(string.ascii_uppercase + string.digits, min_size=5, max_size=20).map("Q{}".format),
    st.sampled_from(["Serial Number : {}", "<serial>{}</serial>", 'name="DMIBoardAssetTag" value="{}"', "guid={}"]),
)
def test_no_generated_serial_survives(serial, line):
    assert scrub(f"{line.format(serial)}\nagain {serial}") == f"{line.format('ID_1')}\nagain ID_1"


@given(st.lists(st.sampled_from([*"[]@:./-_,\"'|=# \n\tİ٣a1", "host", "node", "serial", "lid", "gpu", "/home/"])))
def test_odd_text_keeps_its_lines_and_loses_its_address(pieces):
    text = "".join(pieces) + "\n(192.168.7.9)"
    scrubbed = on_host(text, "gpu", "a1", "", ".")
    assert scrubbed.count("\n") == text.count("\n")
    assert "192.168" not in scrubbed
