import pytest

from topowatch_agent.config import load_agent_config

URL = "https://collector.invalid:9473"


def test_the_configuration_and_key_work_wherever_they_are_copied(cli, tmp_path):
    outcome = cli("init", "--collector", URL, "--collector", "https://second.invalid", "--directory", tmp_path / "a")
    folder = (tmp_path / "a").rename(tmp_path / "b")
    config = load_agent_config(folder / "agent.toml")
    assert (outcome.status, config.urls) == (0, (URL, "https://second.invalid"))
    assert config.site_key() == (folder / "site.key").read_bytes().strip()
    assert (folder / "site.key").stat().st_mode & 0o777 == 0o600
    assert config.site_key().decode() not in outcome.out
    assert "agent.token" in outcome.out


def test_nothing_is_overwritten(cli, tmp_path):
    cli("init", "--collector", URL, "--directory", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli("init", "--collector", URL, "--directory", tmp_path).status == 0
    other = cli("init", "--collector", "https://second.invalid", "--directory", tmp_path)
    assert (other.status, "agent.toml is there already" in other.err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["collector.invalid"], "is not a URL"),
        (["http://collector.invalid"], "give --site-provides-tls"),
        ([URL, "--ca-file", __file__], "holds no PEM certificate"),
    ],
)
def test_bad_arguments_write_nothing(cli, tmp_path, arguments, cause):
    outcome = cli("init", "--directory", tmp_path, "--collector", *arguments)
    assert (outcome.status, cause in outcome.err, list(tmp_path.iterdir())) == (2, True, [])
