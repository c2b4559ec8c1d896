import json

import pytest
from pytest import approx

from topowatch.benchmarks import FORMATS, ZeroResultError, parse_results
from topowatch.errors import InputError


def perftest(rows, title="RDMA_Write BW Test", columns=None, unit="Gb/sec"):
    columns = columns or f"BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]"
    return f"""                    {title}
 Dual-port       : OFF\t\tDevice         : mlx5_3
 Number of qps   : 2\t\tTransport type : IB
 Mtu             : 4096[B]
 #bytes     #iterations    {columns}
{rows}
"""


def perftest_json(average, rate):
    return f"""{{
test_info: {{\ntest: RDMA_Read_BW_Test,\nDevice: "rxe0",\nNumber_of_qps: 4,\nMtu: 1024,\n}},
results: {{\nMsgSize: 1000000,\nBW_peak: 0.00,\nBW_average: {average},\nMsgRate: {rate},\n}},\n}}"""


CXI = """    CXI RDMA Read Bandwidth Test
Device           : cxi2
Bidirectional    : Enabled
RDMA Size[B]       Reads  BW[MB/s]  PktRate[Mpkt/s]
        4096           -  20000.00         9.765625
"""
NVBANDWIDTH = """Device 0: NVIDIA H100 (00000000:1B:00)
Running device_to_device_memcpy_write_ce.
memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s)
           0         1
 0       N/A    300.00
 1    150.00      0.00

SUM device_to_device_memcpy_write_ce 450.00
"""
ROCM = """          RocmBandwidthTest Version: 2.6.0
          Device: 0,  AMD EPYC 9654 96-Core Processor
          Device: 1,  AMD Instinct MI210,  GPU-XX,  c3:0.0
          Inter-Device Numa Distance

          D/D       0         1
          0         0         20
          1         20        0

          Unidirectional copy peak bandwidth GB/s

          D/D       0           1

          0         N/A         25.000

          1         26.000      900.000
"""
ROCM_SWEEP = """=====    Bidirectional Benchmark Result    =====
===== Src Device Id: 0 Src Device Type: Cpu =====
===== Dst Device Id: 4 Dst Device Type: Gpu =====
Data Size      Avg Time(us)   Avg BW(GB/s)   Min Time(us)   Peak BW(GB/s)
2 MB           104.858        20.000         83.886         25.000
"""
TRANSFERBENCH = r"""TransferBench v1.50
Bytes Per Direction 1024
Bidirectional copy peak bandwidth GB/s [Local read / Remote write] (GPU-Executor: GFX)
     SRC\DST    CPU 00       GPU 00
  CPU 00  ->       N/A        20.00
  CPU 00 <-        N/A        21.00
  CPU 00 <->       N/A        41.00
"""
TRANSFER = """ Executor: GPU 00 |  50.000 GB/s |    1.342 ms |     67108864 bytes | 51.000  GB/s (sum)
     Transfer 00  |  51.000 GB/s |    1.316 ms |     67108864 bytes | G0 -> GPU00:004 -> G1
"""
NCCL = """# Collective test starting: all_reduce_perf
#   size   count   type  redop  root    time  algbw  busbw #wrong    time  algbw  busbw #wrong
       0       0  float    sum    -1    0.06   0.00   0.00      0    0.06   0.00   0.00      0
    4096    1024  float    sum    -1   17228  20.00  35.00      0   17225  22.00  38.50      0
# Avg bus bandwidth    : 18.375
"""
IPERF = """[ ID] Interval           Transfer     Bitrate         Retr  Cwnd
[  5]   0.00-1.00   sec   900 MBytes  7.55 Gbits/sec    0   1.00 MBytes
[ ID] Interval           Transfer     Bitrate         Retr
[  5]   0.00-1.00   sec   600 MBytes  5.00 Gbits/sec    0             sender
[  5]   0.00-1.00   sec   590 MBytes  4.90 Gbits/sec                  receiver
[  7]   0.00-1.00   sec   500 MBytes  4.10 Gbits/sec                  receiver
[SUM]   0.00-1.00   sec  1.09 GBytes  9.20 Gbits/sec    0             sender
[SUM]   0.00-1.00   sec  1.06 GBytes  9.00 Gbits/sec                  receiver
"""
IPERF_BOTH_WAYS = """[ ID][Role] Interval           Transfer     Bitrate         Retr
[  5][TX-C]   0.00-1.00   sec  1000 MBytes  1000 MBytes/sec                  receiver
[  7][RX-C]   0.00-1.00   sec  60.0 MBytes   500 Mbits/sec                  receiver
"""
STREAM = """Function    Best Rate MB/s  Avg time     Min time     Max time
Copy:          100000.0     0.017811     0.017748     0.017950
Triad:         125000.0     0.027448     0.027362     0.027785
"""


def nvbandwidth_json(description="memcpy CE CPU(row) <-> GPU(column) bandwidth (GB/s)", **more):
    case = {"name": "device_to_host", "bandwidth_description": description, "bandwidth_matrix": [["25", "N/A"]]}
    return json.dumps({"nvbandwidth": {"testcases": [case | more, {"name": "other", "status": "Waived"}]}}, indent=1)


def iperf_json(end, **more):
    return json.dumps({"start": {"test_start": {"protocol": "UDP"}}, "intervals": [], "end": end, **more}, indent=1)


LATENCY = "t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] t_stdev[usec] 99% percentile[usec]"
PER_PORT = "BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps] BW Port1[Gb/sec] MsgRate Port1[Mpps]"
# For each text, its rows: test, size, figure, source and target.
READINGS = {
    "gbits": (perftest("64 10 99.00 98.00 0.2"), [("write", 64, 98, None, None)]),
    "MB is MiB": (perftest("64 10 0.00 1000.00 0.2", unit="MB/sec"), [("write", 64, 8.388608, None, None)]),
    "MiB": (perftest("64 10 0.00 1000.00 0.2", "Send BW Test", unit="MiB/sec"), [("send", 64, 8.388608, None, None)]),
    "per port": (perftest("64 10 99.0 98.0 0.2 49.0 0.1", columns=PER_PORT), [("write", 64, 98, None, None)]),
    "zero row": (perftest("32 5 0.0 0.0 0.0Correlation low\n64 5 2.0 1.0 0.1"), [("write", 64, 1, None, None)]),
    "retried": ("Couldn't connect to a:1\n" + perftest("64 5 2.0 1.0 0.1"), [("write", 64, 1, None, None)]),
    "latency": (
        perftest("2 9 1.1 9.0 1.5 1.7 0.1 3.0", "RDMA_Read Latency Test", LATENCY),
        [("read", 2, 1.5, None, None)],
    ),
    "timed latency": (
        perftest("2 9 1.7 5000", "Send Latency Test", "t_avg[usec] tps average"),
        [("send", 2, 1.7, None, None)],
    ),
    "json gbits": (perftest_json(80, 0.01), [("read", 10**6, 80, None, None)]),
    "json MiB": (perftest_json(9536.743, 0.01), [("read", 10**6, 80, None, None)]),
    "cxi": (CXI, [("read", 4096, 160, None, None)]),
    "cxi atomic": (CXI.replace("RDMA Read", "Atomic Memory Operation"), [("atomic", 4096, 160, None, None)]),
    "cxi gbits": (CXI.replace("MB/s", "Gb/s"), [("read", 4096, 20000, None, None)]),
    "multicast": (perftest("64 10 9.0 8.0 0.2", "Send BW Multicast Test"), [("send", 64, 8, None, None)]),
    "nvbandwidth": (
        NVBANDWIDTH,
        [
            ("device_to_device_memcpy_write_ce", None, 2400, "GPU1", "GPU0"),
            ("device_to_device_memcpy_write_ce", None, 1200, "GPU0", "GPU1"),
        ],
    ),
    "nvbandwidth json": (nvbandwidth_json(), [("device_to_host", None, 200, "GPU0", "CPU0")]),
    "nvbandwidth ns": (
        nvbandwidth_json("memory latency SM CPU(row) <-> GPU(column) (ns)", name="latency"),
        [("latency", None, 0.025, "CPU0", "GPU0")],
    ),
    "rocm": (
        ROCM,
        [
            ("copy", None, 200, "CPU0", "GPU0"),
            ("copy", None, 208, "GPU0", "CPU0"),
            ("copy", None, 7200, "GPU0", "GPU0"),
        ],
    ),
    "rocm sweep": (ROCM_SWEEP, [("copy", 2**21, 160, "device0", "device4")]),
    "transferbench": (TRANSFERBENCH, [("p2p", 1024, 328, "CPU0", "GPU0")]),
    "transfer": (TRANSFER, [("transfer", 2**26, 408, "GPU0", "GPU1")]),
    "nccl": (NCCL, [("all_reduce", 4096, 280, None, None), ("all_reduce", 4096, 308, None, None)]),
    "nccl of 2017": (
        "# bytes  N  type  op  time  algbw  busbw  res  time  algbw  busbw  res\n"
        "  64  16  float  sum  0.1  1.00  2.00  0e+00  0.1  2.00  3.00  0e+00\n",
        [("collective", 64, 16, None, None), ("collective", 64, 24, None, None)],
    ),
    "nccl per iteration": (
        "# size count type" + " time algbw busbw #wrong i_min i_max i_p99 i_cv%" * 2 + "\n"
        "64 16 float" + " 9.0 1.00 2.00 0 8.00 9.50 9.40 1.20" * 2 + "\n",
        [("collective", 64, 16, None, None)] * 2,
    ),
    "iperf3 with a title": (IPERF.replace("\n[", "\nrail: ["), [("tcp", None, 9, None, None)]),
    "iperf3": (IPERF, [("tcp", None, 9, None, None)]),
    "iperf3 both ways": (IPERF_BOTH_WAYS, [("tcp", None, 8.888608, None, None)]),
    "iperf3 json": (iperf_json({"sum_received": {"bits_per_second": 9e9}}), [("udp", None, 9, None, None)]),
    "iperf3 loss": (iperf_json({"sum": {"bits_per_second": 8e9, "lost_percent": 25}}), [("udp", None, 6, None, None)]),
    "stream": (STREAM, [("copy", None, 800, None, None), ("triad", None, 1000, None, None)]),
}


def rows(text, format=None):
    return [
        (result.test, row.bytes, approx(row.gbps or row.usec), row.source, row.target)
        for result in parse_results(text, format)
        for row in result.rows
    ]


@pytest.mark.parametrize("name", READINGS)
def test_output_is_recognised_and_read_also_as_pasted(name):
    text, expected = READINGS[name]
    assert rows(text) == expected
    assert rows(text, parse_results(text)[0].format) == expected
    assert rows(f"Run 2\n```\n$ ./bench\n{text}\n```\n".replace("\t", "  ").replace("\n", " \r\n")) == expected


@pytest.mark.parametrize(
    "tag",
    ["> > ", " 0: ", "[3] ", "lark01: ", "  [1,0]<stdout>:", "[mpi-lark-7@1,0]<stdout>: ", "2026-03-03T10:21:33.5Z "],
)
@pytest.mark.parametrize("name", ["nccl", "gbits", "nvbandwidth", "iperf3", "stream"])
def test_what_a_launcher_puts_before_each_line_is_passed_over(name, tag):
    text, expected = READINGS[name]
    assert rows("".join(tag + line for line in text.splitlines(keepends=True))) == expected


def test_an_old_rocm_bandwidth_test_keeps_its_two_way_matrix_and_calls_no_gpu_a_cpu():
    text = "Device: 0,  EPYC\nDevice: 1,  Vega\nBdirectional copy peak bandwidth GB/s\nD/D 0 1\n0 N/A 25.0"
    assert rows(text) == [("copy", None, 200, "device0", "device1")]
    assert parse_results(text)[0].bidirectional


def test_every_format_has_a_reading():
    assert {parse_results(text)[0].format for text, _ in READINGS.values()} == set(FORMATS)


def test_perftest_gives_what_moves_a_result():
    results = parse_results(perftest("64 5 2.0 1.0 0.1") + perftest_json(80, 0.01))
    assert [(result.device, result.mtu, result.qps) for result in results] == [("mlx5_3", 4096, 2), ("rxe0", 1024, 4)]


def test_perftests_json_reads_the_same_with_its_keys_sorted():
    results = {"MsgSize": 1000000, "BW_average": 80, "MsgRate": 0.01}
    info = {"test": "RDMA_Read_BW_Test", "Device": "rxe0", "Number_of_qps": 4, "Mtu": 1024}
    text = json.dumps({"test_info": info, "results": results}, sort_keys=True)
    assert parse_results(text) == parse_results(perftest_json(80, 0.01))


def test_the_halves_of_a_bidirectional_run_are_results_of_their_own():
    half = "\n {} results:\n #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n64 5 0.0 {} 0.1\n"
    text = perftest("64 5 0.0 30.0 0.2", "RDMA_Write Bidirectional BW Test") + half.format("Local", 20)
    results = parse_results(text + half.format("Remote", 10) + perftest("64 5 0.0 7.0 0.1"))
    found = [(result.variant, result.bidirectional, result.rows[0].gbps) for result in results]
    assert found == [(None, True, 30), ("local", False, 20), ("remote", False, 10), (None, False, 7)]


@pytest.mark.parametrize("text", [CXI, ROCM_SWEEP, TRANSFERBENCH, IPERF_BOTH_WAYS, nvbandwidth_json()])
def test_two_way_runs_say_so(text):
    assert parse_results(text)[0].bidirectional


def test_gpus_are_tied_to_the_addresses_that_the_tool_prints():
    assert parse_results(NVBANDWIDTH)[0].addresses == {"GPU0": "0000:1b:00.0"}
    assert parse_results(ROCM)[0].addresses == {"GPU0": "0000:c3:00.0"}
    assert parse_results("Device: 2,  AMD Instinct MI210,  GPU-XX,  c3:0.0\n" + ROCM)[0].addresses == {}


@pytest.mark.parametrize("host", ["lark", "3f2a9c0d1e2f"])
@pytest.mark.parametrize("before", ["   17228", "   17225", "    4096"])
def test_a_log_line_in_or_before_a_row_of_nccl_tests_costs_nothing(host, before):
    text = NCCL.replace(before, f"{host}:77:77 [0] NCCL INFO Launch mode Parallel\n{before}")
    assert [(result.variant, result.rows[0].gbps) for result in parse_results(text)] == [
        ("out-of-place", 280),
        ("in-place", 308),
    ]


@pytest.mark.parametrize(
    ("table", "size"),
    [("2 5 0 94.9 1\n4 5 0 95.0 1\n8 5 0 100.0 1\n16 5 0 60.0 1", 4), ("8 5 0 90.0 1\n8 5 0 100.0 1", None)],
)
def test_a_sweep_saturates_at_95_per_cent_of_its_best_row(table, size):
    assert parse_results(perftest(table))[0].saturation_bytes == size


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table of results"),
        ("Couldn't allocate MR", 'line 1: "Couldn\'t allocate MR"'),
        (perftest(""), "no result rows"),
        (perftest("64 5 2.0 1.0 0.1\n Failed to close connection"), "line 7: 'Failed to close"),
        (" Completion with error at client\n" + perftest("64 5 2.0 1.0 0.1"), "line 1: 'Completion"),
        (perftest("64 5 2.0 1.0 0.1\nSegmentation fault"), "Segmentation fault"),
        (perftest("64 5 99.0 9"), "cut short"),
        (perftest("64 5 99,00 98,00 0,1"), "garbled"),
        (perftest("64 5 2.0 1.0 0.1", unit="kB/sec"), "no unit 'kB/sec'"),
        (perftest_json(80, 5), "neither fits"),
        (perftest_json(80, 0.01)[:-20], "cut short"),
        (CXI[:-22], "cut short"),
        (NVBANDWIDTH.replace("150.00      0.00", "15"), "cut short"),
        (NVBANDWIDTH + "[CUDA_ERROR_OUT_OF_MEMORY] out of memory", "CUDA_ERROR"),
        (nvbandwidth_json(status="Error", error="no memory"), "no memory"),
        (nvbandwidth_json("CPU(row) -> GPU(column) (us)"), "no known unit"),
        (nvbandwidth_json()[:-9], "JSON is cut short"),
        (ROCM + "HSA Error Found!", "HSA Error"),
        (ROCM_SWEEP[:-40], "cut short"),
        (TRANSFERBENCH + "[ERROR] Unexpected mismatch", "Unexpected mismatch"),
        (NCCL.replace("38.50      0", "38.50     12"), "wrong values at 4096 bytes"),
        (NCCL + "lark: Test NCCL failure common.cu:1005", "NCCL failure"),
        (NCCL.replace("22.00  38.50      0", "22.00  3"), "cut short"),
        (IPERF + "iperf3: interrupt - the client has terminated", "interrupt"),
        (IPERF.partition("sender")[0], "no result rows"),
        (IPERF.partition("[SUM]")[0], "cut short"),
        (IPERF_BOTH_WAYS.partition("[  7]")[0], "only one of the two directions"),
        (iperf_json({}, error="unable to connect"), "unable to connect"),
        (STREAM + "Failed Validation on array a[]", "Failed Validation"),
    ],
    ids=lambda value: value[-24:],
)
def test_failed_and_broken_runs_are_refused_with_their_cause(text, cause):
    with pytest.raises(InputError) as refusal:
        parse_results(text)
    assert cause in str(refusal.value)
    assert not isinstance(refusal.value, ZeroResultError)


@pytest.mark.parametrize("text", [perftest("64 5 0.00 0.00 0.000000"), perftest_json("0.00", "0.000000")])
def test_a_run_of_zeros_is_told_apart_from_a_failure(text):
    with pytest.raises(ZeroResultError):
        parse_results(text)


def test_an_unknown_format_is_named_beside_the_known_ones():
    with pytest.raises(InputError, match="no benchmark format 'iperf'; there are perftest"):
        parse_results(IPERF, "iperf")
