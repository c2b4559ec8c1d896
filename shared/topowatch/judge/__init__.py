"""Judging a node over time: its state and a report in, its next state and what happened out. No clock, no I/O."""
