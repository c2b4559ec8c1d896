#!/bin/bash
# Makes the guest what the deployment guide expects: three machines in one, with adapters and a GPU tool.
set -euo pipefail

echo '127.0.0.1 collector.example.org' >> /etc/hosts
ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
echo "* $(cat /etc/ssh/ssh_host_ed25519_key.pub)" > ~/.ssh/known_hosts
useradd --create-home marguerite
install /lab/nvidia-smi /lab/hold-gpu /usr/local/bin/
cp /lab/topowatch.tar.gz ~

# The two NICs share a hub. Without these settings, each drops the other's packets as its own.
sysctl -q net.ipv4.conf.all.{accept_local=1,rp_filter=0,arp_ignore=1}
modprobe rdma_rxe
n=0
for interface in /sys/class/net/en*; do
    ip link set "${interface##*/}" name "net$n"
    sysctl -q "net.ipv4.conf.net$n.rp_filter=0"
    ip address add "192.0.2.$((n + 1))/24" dev "net$n"
    ip link set "net$n" up
    rdma link add "rxe$n" type rxe netdev "net$n"
    n=$((n + 1))
done
