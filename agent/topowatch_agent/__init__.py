"""Everything that touches the machine: sources, probes, spool, client and supervisor."""
