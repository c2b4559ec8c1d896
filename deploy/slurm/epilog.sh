#!/bin/sh
# Slurm Epilog: ends this job's pause, and asks for probes as soon as the node is idle.
# An epilog that fails drains the node, and one that hangs holds the next job, so this does neither.
# The deadline is generous, since a `resume` that is cut short leaves the node unprobed until the pause lapses.
for action in resume request; do
    timeout -s KILL 30 "${TOPOWATCH:-/usr/local/bin/topowatch}" probe "$action" >/dev/null 2>&1 ||
        timeout -s KILL 1 logger -t topowatch "job $SLURM_JOB_ID: 'topowatch probe $action' failed with status $?"
done
exit 0
