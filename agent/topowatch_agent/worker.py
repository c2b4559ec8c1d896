"""The short-lived process that the supervisor starts for each cycle. It prints the cycle's outcome as numbers."""

import logging
import signal
import sys

from msgspec.structs import replace

from topowatch.errors import TopowatchError
from topowatch_agent.config import load_agent_config
from topowatch_agent.cycle import run_cycle
from topowatch_agent.schedule import Task

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def prepare_process() -> None:
    """Log to the journal, and unwind on SIGTERM, so that no tool or probe outlives the cycle."""
    logging.basicConfig(format="topowatch: %(message)s")
    logging.getLogger("topowatch_agent").setLevel(logging.INFO)
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)


def _unwind(received: int, _frame: object) -> None:
    # systemd signals every process of the unit and the supervisor signals too. The second must not cut this short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + received)


def main(config_path: str, interval: str, *steps: str) -> None:
    prepare_process()
    try:
        # The file may have been edited, but reports must name the interval that the supervisor keeps.
        config = replace(load_agent_config(config_path), interval_seconds=float(interval))
        print(*map(float, run_cycle(config, Task(*(step in steps for step in Task._fields)))))
    except TopowatchError as error:
        sys.exit(f"topowatch: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
