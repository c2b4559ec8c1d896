"""Configuration files for agents and collectors."""

import json

from support.reports import SITE_KEY


def write_toml(path, settings):
    path.write_text("".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items()))
    return path


def agent_config(folder, node, collector="http://127.0.0.1:1", **settings):
    """Write a key, a token and a configuration for a simulated node, and give the configuration's path."""
    for name, secret in {"site.key": SITE_KEY, "agent.token": b"agent-secret"}.items():
        (folder / name).touch(0o600)
        (folder / name).write_bytes(secret)
    defaults = {"host_root": node.root, "state_dir": "state", "runtime_dir": "run", "acs_dir": "acs"}
    return write_toml(folder / "agent.toml", {"collector": collector, **defaults, **settings})
