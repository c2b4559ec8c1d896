"""Bandwidth probes, run only while the node is idle. The supervisor imports this package, so it loads nothing."""

from __future__ import annotations

PROBES = {
    "ib-write": "perftest",
    "ib-read": "perftest",
    "ib-send": "perftest",
    "ib-latency": "perftest",
    "gpudirect": "gpudirect",
    "nvbandwidth": "nvbandwidth",
    "rocm-bandwidth": "rocm_bandwidth",
    "cxi-write": "cxi",
    "cxi-read": "cxi",
}
"""Each probe's name, and the module of this package whose `plan` function lays out its runs."""
