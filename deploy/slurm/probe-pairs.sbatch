#!/bin/sh
# Node-to-node bandwidth probes in a low-priority exclusive job. Submit it as a user
# who may read the agent's token and site key and write its state directory:
#
#   sbatch --nodes=16 probe-pairs.sbatch
#
# On nodes with GPUs, add --gpus-per-node=N with all of them, or the job cannot see them.
# `--config FILE` after the file name goes to `topowatch probe`.
#SBATCH --job-name=topowatch-pairs
#SBATCH --nodes=2-64
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --nice=10000
#SBATCH --time=30
#SBATCH --no-requeue

# Each probe pins itself beside its adapter, so a task needs all of its node's CPUs.
# A node that fails or finishes early must not end the others.
on_each_node() {
    srun --ntasks-per-node=1 --whole --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --label \
        "${TOPOWATCH:-topowatch}" probe "$@"
}

# Loopback first: with it, the collector tells a slow adapter from a slow cable.
on_each_node now "$@"
status=$?
on_each_node pairs "$@" && exit "$status"
