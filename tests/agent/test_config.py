import re

import pytest

from support.programs import CHECKOUT
from topowatch.errors import ConfigError
from topowatch_agent.config import AgentConfig, load_agent_config

LOCAL = 'collector = "http://127.0.0.1:1"\n'
REMOTE = 'collector = "https://collector.invalid"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.delenv("TOPOWATCH_RUNTIME_DIR")

    def load(text):
        (tmp_path / "agent.toml").write_text(text)
        return load_agent_config(tmp_path / "agent.toml")

    return load


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "collector is missing"),
        (LOCAL + "interval_second = 5", "did you mean interval_seconds"),
        (LOCAL + 'tool_timeout_seconds = "5"', "tool_timeout_seconds"),
        (LOCAL + "interval_seconds = nan", "interval_seconds"),
        (LOCAL + 'gpu_vendors = ["0x1af4"]', "gpu_vendors"),
        ("collector = []", "collector"),
        ('collector = "collector.invalid:1"', "is not a URL"),
        ('collector = "https://collector.invalid:port"', "is not a URL"),
        ('collector = "https://me:secret@collector.invalid"', "no user name or password"),
        ('collector = "http://collector.invalid"', "site_provides_tls"),
        ('collector = ["http://[::1]:1", "http://127.0.0.1.invalid"]', "127.0.0.1.invalid would carry"),
    ],
)
def test_a_bad_key_or_value_is_named(load, text, named):
    with pytest.raises(ConfigError, match=named):
        load(text)


def test_plain_http_beyond_loopback_needs_the_site_s_word(load):
    config = load('collector = "http://collector.invalid"\nsite_provides_tls = true')
    assert config.urls == ("http://collector.invalid",)


def test_relative_paths_start_at_the_file(load, tmp_path):
    config = load(LOCAL + 'state_dir = "state"\nca_file = "tls/ca.pem"')
    assert (config.state_dir, config.ca_file) == (f"{tmp_path}/state", f"{tmp_path}/tls/ca.pem")


def test_secrets_come_from_a_key_then_from_systemd_then_from_beside_the_file(load, tmp_path, monkeypatch):
    (tmp_path / "credentials").mkdir()
    for name in ("agent.token", "credentials/agent.token", "named"):
        (tmp_path / name).write_text(f"\ufeff{name}\r\n", encoding="utf-8")
    assert load(LOCAL).token() == "agent.token"
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    assert load(LOCAL).token() == "credentials/agent.token"
    assert load(LOCAL + 'token_file = "named"').token() == "named"


@pytest.mark.parametrize("content", ["", "two\nlines", "caf\xe9"])
def test_a_token_file_with_anything_else_is_refused(load, tmp_path, content):
    (tmp_path / "agent.token").write_text(content, encoding="utf-8")
    with pytest.raises(ConfigError, match="one token and nothing else"):
        load(LOCAL).token()


def test_only_a_trial_on_loopback_goes_without_a_site_key(load):
    assert load(LOCAL).site_key()
    for text in (REMOTE, 'collector = ["http://localhost:1", "https://collector.invalid"]'):
        with pytest.raises(ConfigError, match="site_key_file is needed"):
            load(text).site_key()
    with pytest.raises(ConfigError, match="No such file"):
        load(LOCAL + 'site_key_file = "absent"').site_key()


@pytest.mark.parametrize("name", ["localhost", "LOCALHOST.localdomain", "localhost6", "(none)", " "])
def test_a_name_that_every_node_may_have_is_refused(load, name):
    with pytest.raises(ConfigError, match="set the key hostname"):
        load(f'{LOCAL}hostname = "{name}"').host_name()


def test_a_container_takes_the_host_s_name(load, tmp_path, monkeypatch):
    for path, name in {"etc/hostname": "# made at boot\nnode7\n", "proc/sys/kernel/hostname": "pod-x\n"}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(name)
    assert load(LOCAL + 'host_root = "."').host_name() == "node7"
    monkeypatch.setenv("TOPOWATCH_HOSTNAME", "node8")
    assert load(LOCAL + 'host_root = "."').host_name() == "node8"


def test_the_manual_lists_every_key_with_its_default(load):
    manual = (CHECKOUT / "docs/agent.md").read_text().partition("## Configuration")[2]
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| ([^|]*) \|", manual.partition("\n## ")[0]))
    assert list(rows) == list(AgentConfig.__struct_fields__)
    literals = "".join(f"{key} = {cell[1:-1]}\n" for key, cell in rows.items() if re.fullmatch("`[^`]*`", cell))
    assert len(literals.splitlines()) >= 8
    assert load(LOCAL + literals) == load(LOCAL)
