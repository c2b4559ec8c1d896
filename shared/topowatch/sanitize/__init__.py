"""Keeps names, addresses and serial numbers from leaving a node."""

from topowatch.sanitize.gate import Gate
from topowatch.sanitize.known import Identifiers
from topowatch.sanitize.scrubber import scrub

__all__ = ["Gate", "Identifiers", "scrub"]
