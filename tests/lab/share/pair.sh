#!/bin/bash
# Limits both links to the rate $1, and runs `probe pairs` between two identities that each own one adapter.
set -euo pipefail

for n in 0 1; do
    tc qdisc replace dev "net$n" root tbf rate "$1" burst 32k limit 4m
    # One probe runs at a time for each sys/, so each identity needs a directory of its own.
    home=/srv/peer$n
    mkdir -p "$home/sys"
    ln -sfn -t "$home/sys" /sys/*
    ln -sfn -t "$home" /proc /etc
    cat /etc/topowatch/agent.toml - > "/etc/topowatch/peer$n.toml" <<END
hostname = "labpeer$n"
host_root = "$home"
state_dir = "$home/state"
runtime_dir = "$home/run"
exclude_devices = ["rxe$((1 - n))"]
END
done

probe() {
    topowatch probe pairs --config "/etc/topowatch/peer$1.toml" --hosts '127.0.0.[1-2]' --me "127.0.0.$(($1 + 1))"
}
probe 0 &
probe 1
wait $!
