import json

import pytest


@pytest.fixture
def sweep(samples):
    return samples / "ib_write_bw_synthetic.txt"


def test_json_names_the_run_and_where_it_saturates(cli, sweep):
    (result,) = json.loads(cli("bw", "--input", sweep, "--json").out)["results"]
    assert (result["test"], result["device"], result["bidirectional"]) == ("write", "mlx5_0", False)
    assert result["saturation_bytes"] == 16384
    assert result["rows"][-1] == {"bytes": 8388608, "gbps": 196.0}


@pytest.mark.parametrize(
    ("flags", "peak"),
    [((), "196.00 Gb/s = 24.50 GB/s"), (("--report", "gbits"), "196.00 Gb/s"), (("--report", "gbytes"), "24.50 GB/s")],
)
def test_report_chooses_the_units(cli, sweep, flags, peak):
    lines = cli("bw", "--input", sweep, *flags).out.splitlines()
    assert lines[-1] == f"Peak {peak}; reaches 95% of it at 16,384 bytes"
    assert lines[-2].split() == ["8,388,608", *peak.split()[::3]]


def test_a_matrix_shows_both_ends_and_no_size(cli, tmp_path):
    (tmp_path / "out").write_text("memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n 0\n0 25.00\n")
    lines = cli("bw", "--input", tmp_path / "out").out.splitlines()
    assert [line.split() for line in lines[-2:]] == [
        ["from", "to", "Gb/s", "GB/s"],
        ["CPU0", "GPU0", "200.00", "25.00"],
    ]


def test_a_failed_run_is_one_line_that_names_file_and_cause(cli, tmp_path):
    (tmp_path / "out").write_text("\n Port number 1 state is Down\n")
    message = f"topowatch: {tmp_path}/out: the run ended in an error, line 2: 'Port number 1 state is Down'\n"
    assert cli("bw", "--input", tmp_path / "out") == (2, "", message)
