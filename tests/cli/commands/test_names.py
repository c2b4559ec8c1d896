import json

import pytest

from support.prometheus import promtool
from support.reports import SITE_KEY, id_of


@pytest.fixture
def names(cli, tmp_path):
    (tmp_path / "site.key").write_bytes(SITE_KEY)
    return lambda *args: cli("names", "--site-key-file", tmp_path / "site.key", *args)


def test_the_file_for_the_pages_maps_ids_to_hosts(names, tmp_path):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbfNODELIST\r\ngpu[1-2]\r\n")
    assert json.loads(names("--hosts", tmp_path / "hosts", "--json").out) == {id_of(h): h for h in ("gpu1", "gpu2")}


def test_look_ups_go_both_ways(names):
    rows = names("--hosts", "gpu[1-9]", id_of("gpu7")[:10], "login1.example.org").out.split()
    assert rows == ["HOST", "NODE", "gpu7", id_of("gpu7"), "login1", id_of("login1")]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--hosts", "gpu1", id_of("gpu2")], "no host in --hosts has the id"),
        (["--hosts", "hosts.txt"], "hosts.txt: No such file"),
        ([], "give --hosts"),
    ],
)
def test_mistakes_name_their_cause(names, args, cause):
    outcome = names(*args)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_prometheus_records_each_name_as_text(names, tmp_path):
    hosts = ["gpu001", "007", "no", "1e3", "null"]
    (tmp_path / "names.yml").write_text(names("--hosts", ",".join(hosts), "--rules").out)
    samples = [{"labels": f'topowatch_node_name{{node="{id_of(h)}",host="{h}"}}', "value": 1} for h in hosts]
    query = {"expr": "topowatch_node_name", "eval_time": "1m", "exp_samples": samples}
    test = {"rule_files": ["names.yml"], "tests": [{"interval": "1m", "promql_expr_test": [query]}]}
    (tmp_path / "test.yml").write_text(json.dumps(test))
    for args in (["check", "rules", "--lint-fatal", "names.yml"], ["test", "rules", "test.yml"]):
        status, printed = promtool(*args, cwd=tmp_path)
        assert status == 0, printed
