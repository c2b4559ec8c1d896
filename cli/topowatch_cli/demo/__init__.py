"""A simulated fleet, for `topowatch demo`, the tests and the benchmark. Nothing in it was measured."""
