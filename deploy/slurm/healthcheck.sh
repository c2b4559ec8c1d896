#!/bin/sh
# Slurm HealthCheckProgram: logs this node's faults. Where the settings file sets MAX_DRAINED,
# it also drains for a critical fault, that many nodes of the cluster at most, and releases its own drains.

# slurmd gives no PATH.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rocm/bin
settings=${TOPOWATCH_SLURM_SETTINGS:-/etc/topowatch/slurm.env}
if [ -r "$settings" ]; then
    set -a
    # Without carriage returns and a byte order mark.
    eval "$(tr -d '\r\357\273\277' <"$settings")"
    set +a
fi
node=${SLURMD_NODENAME:-$(hostname -s)}
MARK='topowatch: '

log() {
    logger -t topowatch -- "$*"
}

# Sets this node's state and reason, and the nodes that hold a drain of ours. Fails where Slurm does not list this node.
look() {
    nodes=$(timeout 5 sinfo --noheader --all --Node --format='%N|%T|%E') &&
        mine=$(printf '%s\n' "$nodes" | awk -F'|' -v node="$node" '$1 "" == node { print; exit }') &&
        [ -n "$mine" ] || return 1
    state=$(printf '%s\n' "$mine" | cut -d'|' -f2)
    reason=${mine#*|*|}
    ours=$(printf '%s\n' "$nodes" | awk -F'|' -v mark="$MARK" 'index($3, mark) == 1 { print $1 }' | LC_ALL=C sort -u)
    count=$(printf '%s' "$ours" | grep -c '')
    return 0
}

# A suffix other than * is a reboot, maintenance or power saving, which may rest on the same drain.
drained_by_us() {
    case "${state%\*}|$reason" in
        "drained|$MARK"* | "draining|$MARK"*) return 0 ;;
        *) return 1 ;;
    esac
}

# Unlike RESUME, UNDRAIN leaves a node that is also down, down.
release() {
    timeout 5 scontrol update NodeName="$node" State=UNDRAIN && log "released $node: $1"
}

drain() {
    if drained_by_us; then
        # Mends an excess that an interrupted check or a lowered cap has left.
        printf '%s\n' "$ours" | head -n "$MAX_DRAINED" | grep -qxF "$node" || release "over MAX_DRAINED"
    elif [ "$reason" != none ]; then
        log "not draining $node: it is already $state ($reason)"
    elif [ "$count" -ge "$MAX_DRAINED" ]; then
        log "not draining $node: MAX_DRAINED=$MAX_DRAINED is reached"
    elif timeout 5 scontrol update NodeName="$node" State=DRAIN Reason="$MARK$1"; then
        # Others may have counted at the same moment. The last node to keep its drain has seen
        # every drain that was kept, so the cap holds without a lock.
        if ! look; then
            release "the drains could not be counted"
        elif [ "$count" -gt "$MAX_DRAINED" ] && drained_by_us; then
            release "over MAX_DRAINED"
        else
            log "drained $node"
        fi
    else
        log "scontrol could not drain $node"
    fi
}

# slurmd ends a health check after 60 s.
line=$(timeout -k 1 33 "${TOPOWATCH:-topowatch}" check --pass-fail)
status=$?
[ "$status ${line%%:*}" = "0 OK" ] || log "${line:-UNKNOWN: topowatch check ended with status $status}"

case ${MAX_DRAINED-off} in
    off) exit 0 ;;
    '' | *[!0-9]* | ??????????*)
        log "$settings: MAX_DRAINED is not a number of nodes, so nothing is drained or released"
        exit 0
        ;;
esac

# The status must agree with the line, since a program that crashes exits 1 too.
case "$status $line" in
    "1 CRITICAL: "*)
        # Slurm starts the check on all nodes at once.
        sleep "$(shuf -i 0-5000 -n 1)e-3"
        if look; then
            drain "$(printf '%.200s' "${line#CRITICAL: }" | tr -c '[:print:]' ' ' | tr -d "\"'")"
        else
            log "not draining $node: sinfo failed, or does not list it"
        fi
        ;;
    "0 OK: "* | "0 WARNING: "*)
        look && drained_by_us && release "no critical fault is left"
        ;;
esac
exit 0
