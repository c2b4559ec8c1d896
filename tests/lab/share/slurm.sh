#!/bin/bash
# Starts a one-node Slurm with its default binding, the four stand-in GPUs, and the shipped prolog and epilog.
set -euo pipefail

install -D -t /opt/topowatch/slurm /lab/prolog.sh /lab/epilog.sh
# Emulated on a busy host, Python can take longer to start than the scripts and Slurm wait for.
sed -i -E 's/KILL [0-9]+/KILL 90/' /opt/topowatch/slurm/*.sh
for n in 0 1 2 3; do
    mknod "/dev/standin$n" c 1 3
done
cat > /etc/slurm/gres.conf <<'END'
Name=gpu File=/dev/standin[0-1] Cores=0-1
Name=gpu File=/dev/standin[2-3] Cores=2-3
END
cat > /etc/slurm/slurm.conf <<'END'
ClusterName=lab
SlurmctldHost=gpu001(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
MpiDefault=none
MessageTimeout=100
BatchStartTimeout=100
GresTypes=gpu
Prolog=/opt/topowatch/slurm/prolog.sh
Epilog=/opt/topowatch/slurm/epilog.sh
NodeName=gpu001 NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=2 ThreadsPerCore=1 Gres=gpu:4
PartitionName=all Nodes=gpu001 Default=YES State=UP
END
systemctl start munge
systemctl start slurmctld slurmd
