"""The Arm CMN mesh inside a socket: what its counters say about where CPUs and controllers sit."""
