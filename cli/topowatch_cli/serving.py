"""What the commands that run a collector share."""

import logging


def log_to_stderr() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("topowatch_collector").setLevel(logging.INFO)
