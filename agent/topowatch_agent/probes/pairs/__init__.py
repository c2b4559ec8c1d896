"""Node-to-node probes, which cross the cable and the switch that loopback never touches."""
