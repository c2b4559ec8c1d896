"""How long a test waits for something that should happen. Only a failing test waits that long."""

import time

PATIENCE_SECONDS = 180


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result
