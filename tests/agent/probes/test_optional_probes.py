import pytest

from support import machine_tree
from topowatch.configfile import load_config
from topowatch.errors import ConfigError
from topowatch.wire import Failure
from topowatch_agent.probes.config import CustomProbe, ProbeConfig

TWO_GPUS = {"switch1", "switch2", "switch3"}
NVBANDWIDTH = """Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
      0      1
0  50.0   51.0

Running device_to_host_memcpy_ce.
memcpy CE CPU(row) <- GPU(column) bandwidth (GB/s)
      0      1
0  52.0   53.0

Running device_to_device_memcpy_write_ce.
memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)
      0      1
0   N/A  300.0
1 310.0    N/A
"""
ROCM = """RocmBandwidthTest Version: 2.6.0
Device: 0,  Simulated CPU
Device: 1,  Simulated CPU
Device: 2,  Simulated GPU,  GPU-00000000000000aa,  28:0.0
Device: 3,  Simulated GPU,  GPU-00000000000000bb,  25:0.0
Unidirectional copy peak bandwidth GB/s
D/D  0     1     2      3
0    N/A   N/A   50.0   51.0
1    N/A   N/A   20.0   21.0
2    52.0  22.0  900.0  40.0
3    53.0  23.0  41.0   900.0
"""
NCCL = """#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
   1048576  262144  float  sum  -1  50.0  20.00  35.00  0  50.0  20.00  36.00  0
   8388608  2097152  float  sum  -1  90.0  90.00  150.00  0  90.0  90.00  160.00  0
"""


def copies(found):
    return {(sample.parameters, sample.device, sample.gpu): sample.value / 8 for sample in found.samples}


def test_read_send_and_latency_are_series_of_their_own(node):
    probed = node()
    probed.measures(mlx5_0=[360, 385, 1.25])
    found = probed.probe(run=("ib-read", "ib-send", "ib-latency"))
    assert [(s.probe, round(s.value, 2), s.unit, s.nominal) for s in found.samples] == [
        ("ib-read", 360, "gbps", 388),
        ("ib-send", 385, "gbps", 388),
        ("ib-latency", 1.25, "usec", None),
    ]
    assert [len(probed.commands(tool)) for tool in ("ib_read_bw", "ib_send_bw", "ib_write_lat")] == [2, 2, 2]


def test_no_probe_opens_a_gpu_by_default(node):
    probed = node()
    probed.measures(["--use_cuda_bus_id"])
    probed.tools.answer("nvbandwidth", "*", NVBANDWIDTH)
    probed.probe()
    assert not [call for call in probed.tools.calls() if "cuda" in call or "nvbandwidth" in call]


@pytest.mark.parametrize(
    ("knobs", "options"),
    [
        ({}, "--use_cuda_bus_id=0000:85:00.0 -p"),
        ({"peer_memory": "dma-buf"}, "--use_cuda_bus_id=0000:85:00.0 --use_cuda_dmabuf -p"),
        ({"vendor": "amd"}, "--use_rocm=4 -p"),
    ],
)
def test_gpudirect_uses_the_gpu_nearest_to_the_adapter(node, knobs, options):
    probed = node(rates={"nic0": 0, "nic1": 0, "nic3": 0}, **knobs)
    probed.put({"dev/dri/renderD0": ""})
    probed.measures(["--use_cuda_bus_id", "--use_cuda_dmabuf", "--use_rocm"])
    (sample,) = probed.probe(run=("gpudirect",)).samples
    assert (sample.device, sample.gpu, sample.nominal) == ("mlx5_2", probed.machine.address("gpu4"), 388)
    assert [options in command for command in probed.commands()] == [True, True]


def test_gpudirect_is_left_out_where_perftest_lacks_the_flags(node):
    assert node().probe(run=("gpudirect",)).skipped == "nothing-to-probe"


def test_nvbandwidth_gives_a_series_for_each_way_by_pci_address(node):
    probed = node(missing=TWO_GPUS)
    probed.tools.answer("nvbandwidth", "-t *", NVBANDWIDTH)
    a, b = map(probed.machine.address, ("gpu0", "gpu1"))
    assert copies(probed.probe(run=("nvbandwidth",))) == {
        ("host-to-gpu", a, None): 50,
        ("host-to-gpu", b, None): 51,
        ("gpu-to-host", a, None): 52,
        ("gpu-to-host", b, None): 53,
        ("gpu-to-gpu", a, b): 300,
        ("gpu-to-gpu", b, a): 310,
    }


def test_a_gpu_that_measures_nothing_beside_good_ones_is_a_failure(node):
    probed = node(missing=TWO_GPUS)
    probed.tools.answer("nvbandwidth", "-t *", NVBANDWIDTH.replace("50.0", " 0.0").replace("52.0", " 0.0"))
    found = probed.probe(run=("nvbandwidth",))
    assert (found.samples, found.failures) == ((), (Failure("nvbandwidth", "zero"),))


def test_gpus_that_cannot_be_told_apart_give_no_samples(node):
    probed = node()
    probed.tools.answer("nvbandwidth", "-t *", NVBANDWIDTH)
    found = probed.probe(run=("nvbandwidth",))
    assert (found.samples, found.failures) == ((), (Failure("nvbandwidth", "unreadable"),))


def test_rocm_bandwidth_test_goes_by_printed_addresses_and_the_nearest_memory(node):
    probed = node(vendor="amd", missing=TWO_GPUS)
    probed.tools.answer("rocm-bandwidth-test", "-a", ROCM)
    a, b = map(probed.machine.address, ("gpu1", "gpu0"))
    assert copies(probed.probe(run=("rocm-bandwidth",))) == {
        ("host-to-gpu", a, None): 50,
        ("host-to-gpu", b, None): 51,
        ("gpu-to-host", a, None): 52,
        ("gpu-to-host", b, None): 53,
        ("gpu-to-gpu", a, b): 40,
        ("gpu-to-gpu", b, a): 41,
    }


def test_the_rocm_bandwidth_test_that_is_made_of_plugins_is_left_out(node):
    probed = node(vendor="amd")
    probed.tools.answer("rocm-bandwidth-test", "*", "The following argument was not expected: -a\n", 109)
    probed.tools.answer("rocm-bandwidth-test", "--help", "Subcommands:\n  plugin  Plugin subcommand\n  run\n")
    assert probed.probe(run=("rocm-bandwidth",)).skipped == "nothing-to-probe"


def test_a_device_that_only_manages_the_subnet_is_neither_probed_nor_watched(node):
    probed = node(rates={"nic2": 0, "nic3": 0})
    probed.put({"sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0"})
    probed.count("mlx5_1", "N/A (no PMA)")
    found = probed.probe()
    assert ([sample.device for sample in found.samples], found.failures, found.skipped) == (["mlx5_0"], (), None)


def test_slingshot_adapters_are_probed_with_their_own_tools(node):
    probed = node(driverless={"nic0"})
    function = probed.node.function("nic0").resolve()
    counters = {f"telemetry/hni_sts_{way}_ok_octets": "0@1.0" for way in ("tx", "rx")}
    machine_tree.put(function, {"port/link": "up", "port/speed": "BS200G", **counters})
    machine_tree.link(function / "cxi/cxi0/device", function)
    machine_tree.link(probed.node.root / "sys/class/cxi/cxi0", function / "cxi/cxi0")
    probed.measures(cxi0=[190])
    found = probed.probe(run=("ib-write", "cxi-write", "cxi-read"))
    assert [(s.probe, s.device, s.value) for s in found.samples] == [
        ("cxi-write", "cxi0", 190),
        ("cxi-read", "cxi0", 190),
    ]


def test_a_custom_probe_takes_a_sweeps_largest_size_and_keeps_its_command_to_itself(node):
    probed = node()
    probed.tools.answer("all_reduce_perf", "-H 192.0.2.7", NCCL)
    custom = CustomProbe("all-reduce", ("all_reduce_perf", "-H", "192.0.2.7"), "nccl-tests")
    assert [(s.probe, s.parameters, s.value) for s in probed.probe(run=(), custom=(custom,)).samples] == [
        ("custom", "all-reduce collective out-of-place size=8388608", 1200),
        ("custom", "all-reduce collective in-place size=8388608", 1280),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('run = ["ib_write"]', "no probe 'ib_write'; there are ib-write"),
        ('[[custom]]\nname = "a"\ncommand = ["x"]\nformat = "iperf"', "no format 'iperf'"),
        ('[[custom]]\nname = "a"\ncommand = ["x"]\nformat = "stream"\n' * 2, "same name"),
        ("timeout_seconds = 2", "more than duration_seconds"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "probes.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "probes.toml", ProbeConfig)
