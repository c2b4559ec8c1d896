#!/bin/sh
# Slurm Prolog: stops a running probe, and keeps probes away until this job's epilog.
# A prolog that fails drains the node, and one that hangs holds the job, so this does neither.
timeout -s KILL 9 "${TOPOWATCH:-/usr/local/bin/topowatch}" probe pause >/dev/null 2>&1 ||
    timeout -s KILL 1 logger -t topowatch "job $SLURM_JOB_ID: 'topowatch probe pause' failed with status $?"
exit 0
