"""Where a collector on this machine keeps its state, unless told otherwise."""

import os
from pathlib import Path

SERVICE_STATE_DIR = Path("/var/lib/topowatch")


def default_state_dir() -> Path:
    from_systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    user_state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(from_systemd) if from_systemd else Path(user_state, "topowatch")
