"""Counting on the Arm CMN mesh with `perf stat`. Only `topowatch mesh` runs this, never the agent."""
