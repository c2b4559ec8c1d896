"""Where the checkout, its command and the outside programs are."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PROGRAM = Path(sys.executable).with_name("topowatch")


def installed(*names):
    """The path of the first that is there. With none, the test is skipped."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def default_sigint():
    """For `preexec_fn`: a test run in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
