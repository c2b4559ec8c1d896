"""The agent's configuration file, and the secrets and names that it points to."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field, structs

from topowatch.configfile import Settings, load_config, with_absolute_paths
from topowatch.errors import ConfigError
from topowatch.fields import MAX_TEXT
from topowatch.identity import read_site_key, short_name
from topowatch.text import read_text
from topowatch.urls import check_url, is_loopback
from topowatch_agent.host import ACS_DIR
from topowatch_agent.probes.config import ProbeConfig
from topowatch_agent.published import runtime_directory

DEFAULT_PATH = "/etc/topowatch/agent.toml"
TOKEN_NAME = "agent.token"
KEY_NAME = "site.key"
TRIAL_KEY = b"topowatch trial on loopback"

Text = Annotated[str, Meta(min_length=1)]


class AgentConfig(Settings, frozen=True):
    """docs/agent.md describes each key."""

    collector: Text | Annotated[tuple[Text, ...], Meta(min_length=1, max_length=16)]
    token_file: Text | None = None
    site_key_file: Text | None = None
    ca_file: Text | None = None
    site_provides_tls: bool = False
    state_dir: Text = field(default_factory=lambda: _from_systemd("STATE_DIRECTORY", "/var/lib/topowatch-agent"))
    runtime_dir: Text = field(default_factory=lambda: _from_systemd("RUNTIME_DIRECTORY", runtime_directory()))
    acs_dir: Text = str(ACS_DIR)
    host_root: Text = "/"
    hostname: Text | None = None
    cohort: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)] | None = None
    interval_seconds: Annotated[float, Meta(ge=0.1, le=86400)] = 300
    tool_timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30
    cycle_timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 900
    spool_mib: Annotated[float, Meta(ge=0.1, le=1024)] = 16
    exclude_devices: tuple[Text, ...] = ()
    gpu_vendors: tuple[str, ...] = ()
    mesh_layout_file: Text | None = None
    probes: ProbeConfig = ProbeConfig()

    def __post_init__(self) -> None:
        for url in self.urls:
            check_url(url, self.site_provides_tls)
        for vendor in self.gpu_vendors:
            if not re.fullmatch("[0-9a-f]{4}", vendor):
                raise ValueError(f'gpu_vendors: {vendor!r} is not four lower-case hex digits, such as "1af4"')

    @property
    def urls(self) -> tuple[str, ...]:
        return (self.collector,) if isinstance(self.collector, str) else self.collector

    def check(self) -> None:
        """Raises `ConfigError` for what the file points to and no cycle can do without."""
        if not os.path.isdir(os.path.join(self.host_root, "sys")):
            raise ConfigError(f"host_root {self.host_root} holds no directory sys")
        self.token()
        self.site_key()
        self.host_name()

    def token(self) -> str:
        path = self.token_file or TOKEN_NAME
        if not os.path.exists(path):
            raise ConfigError(f"token_file {path} is not there; copy {TOKEN_NAME} from the collector's state directory")
        token = read_text(path).strip()
        if not re.fullmatch("[!-~]+", token):
            raise ConfigError(f"token_file {path} must hold one token and nothing else")
        return token

    def site_key(self) -> bytes:
        if self.site_key_file:
            return read_site_key(Path(self.site_key_file))
        if all(map(is_loopback, self.urls)):
            return TRIAL_KEY
        raise ConfigError("site_key_file is needed for a collector beyond loopback; `topowatch init` makes a key")

    def host_name(self) -> str:
        name = self.hostname or os.environ.get("TOPOWATCH_HOSTNAME") or _machine_name(Path(self.host_root))
        if re.fullmatch(r"(localhost\d?|\(none\))?", short_name(name)):
            raise ConfigError(f"the host name {name!r} does not tell this node from others; set the key hostname")
        return name.strip()


def load_agent_config(path: "str | os.PathLike[str]") -> AgentConfig:
    """The configuration with every path absolute, and the token and key found."""
    config, folder = load_config(path, AgentConfig), Path(path).absolute().parent
    token_file = config.token_file or _secret(TOKEN_NAME, folder) or TOKEN_NAME
    site_key_file = config.site_key_file or _secret(KEY_NAME, folder)
    return with_absolute_paths(structs.replace(config, token_file=token_file, site_key_file=site_key_file), path)


def _from_systemd(variable: str, default: str) -> str:
    return os.environ.get(variable, "").partition(":")[0] or default


def _secret(name: str, folder: Path) -> str | None:
    """systemd's credential of that name, else the file beside the configuration."""
    for place in (os.environ.get("CREDENTIALS_DIRECTORY"), folder):
        if place and os.path.lexists(path := os.path.join(place, name)):
            return path
    return None


def _machine_name(root: Path) -> str:
    """In a container, `proc` gives the container's name even where it is the host's `proc`, so `etc` comes first."""
    if root == Path("/"):
        return os.uname().nodename
    for path in (root / "etc/hostname", root / "proc/sys/kernel/hostname"):
        if path.exists() and (name := re.search(r"(?m)^\s*([^#\s]+)", read_text(path))):
            return name[1]
    return ""
