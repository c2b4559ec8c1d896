"""`make bench`: topowatch beside its peers, in one run, on loopback. All nodes and reports are simulated."""
