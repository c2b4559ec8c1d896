"""Whether this node's reports can reach the collector."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from topowatch.errors import TopowatchError
from topowatch.identity import node_id
from topowatch.text import counted
from topowatch.urls import is_loopback
from topowatch_agent.client import Client, UnavailableError, trusted
from topowatch_agent.config import AgentConfig
from topowatch_agent.cycle import spool_of
from topowatch_agent.doctor.check import Check
from topowatch_agent.published import read_published
from topowatch_agent.statedir import check_writable


def check_setup(config: AgentConfig) -> Iterator[Check]:
    yield _tried("site key", _site_key, config, "Copy the cluster's site.key beside the configuration.")
    yield _tried("host name", _host_name, config, "Give the node a name of its own, or set hostname.")
    token = _tried("token", _token, config, "Copy the collector's agent.token beside the configuration.")
    tls = _tried("TLS", _tls, config, "Point ca_file at the PEM certificate of the CA that signed the collector's.")
    yield from (token, tls)
    if "failed" not in (token.status, tls.status):
        yield from (_collector(config, url) for url in config.urls)
    yield _tried("spool", _spool, config, "Set state_dir to a directory on a local disk that the agent may write.")
    yield _service(config)


def _tried(name: str, check: Callable[[str, AgentConfig], Check], config: AgentConfig, remedy: str) -> Check:
    try:
        return check(name, config)
    except (TopowatchError, OSError) as error:
        return Check(name, "failed", str(error), remedy)


def _site_key(name: str, config: AgentConfig) -> Check:
    config.site_key()
    if not config.site_key_file:
        return Check(name, "warning", "none, so node ids can be guessed", "Beyond a trial, run `topowatch init`.")
    return _secret(name, config.site_key_file)


def _token(name: str, config: AgentConfig) -> Check:
    config.token()
    return _secret(name, str(config.token_file))


def _secret(name: str, path: str) -> Check:
    if os.stat(path).st_mode & 0o004:
        return Check(name, "warning", f"every user may read {path}", "Give the file mode 0600.")
    return Check(name, "ok", path)


def _host_name(name: str, config: AgentConfig) -> Check:
    hostname = config.host_name()
    try:
        return Check(name, "ok", f"{hostname}, known to the collector as {node_id(config.site_key(), hostname)}")
    except TopowatchError:
        return Check(name, "ok", hostname)


def _tls(name: str, config: AgentConfig) -> Check:
    plain = [url for url in config.urls if url.lower().startswith("http:")]
    if len(plain) < len(config.urls):
        trusted(config.ca_file)
    if not plain:
        return Check(name, "ok", f"certificates are checked against {config.ca_file or 'the system CAs'}")
    return Check(name, "ok", "not needed on loopback" if all(map(is_loopback, plain)) else "left to the site")


def _collector(config: AgentConfig, url: str) -> Check:
    try:
        with Client(url, config.token(), config.ca_file) as client:
            role = client.role()
    except UnavailableError as error:
        return Check("collector", "failed", str(error), error.remedy)
    except TopowatchError as error:
        return Check("collector", "failed", str(error), "Mend the URL, or HTTPS_PROXY and NO_PROXY.")
    if role == "agent":
        return Check("collector", "ok", f"{url} takes the token")
    detail = f"{url} knows the token as {role}, not as agent"
    return Check("collector", "failed", detail, "A node should hold agent.token alone, which can only send.")


def _spool(name: str, config: AgentConfig) -> Check:
    directory, spool = Path(config.state_dir), spool_of(config)
    check_writable(directory)
    if directory.exists() and (not os.access(directory, os.W_OK) or shutil.disk_usage(directory).free < 2**20):
        return Check(name, "failed", f"{directory} is full or read-only", "Make room, or an outage loses reports.")
    waiting, refused = len(spool.names()), spool.set_aside_count()
    if refused:
        remedy = f"The journal says why. Then delete {directory}/spool/*.refused."
        return Check(name, "warning", f"{counted(refused, 'report')} set aside, {waiting:,} waiting", remedy)
    if waiting:
        return Check(name, "warning", f"{counted(waiting, 'report')} waiting", "`topowatch agent once` sends them now.")
    return Check(name, "ok", f"nothing is waiting in {directory}")


def _service(config: AgentConfig) -> Check:
    if read_published(config.runtime_dir):
        return Check("service", "ok", f"a cycle published the inventory in {config.runtime_dir} within the hour")
    remedy = "Start `topowatch agent run` or its systemd unit, as a user that may write runtime_dir."
    return Check("service", "warning", f"no fresh inventory in {config.runtime_dir}", remedy)
