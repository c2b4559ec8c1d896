#!/bin/bash
# Builds the guest's disk, kernel and initrd in the folder $1, from this machine's Debian release and apt sources.
set -euo pipefail

packages=(
    linux-image-amd64 initramfs-tools systemd-sysv udev dbus libnss-systemd qemu-guest-agent
    openssh-server openssl ca-certificates curl python3-venv procps iproute2 pciutils
    perftest rdma-core ibverbs-providers slurmd slurmctld slurm-client munge
)
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u)
: "${sources:?apt knows no Debian source; run apt-get update}"

mkdir -p "$1"
cd "$1"
rm -rf root root.img
mkdir -p root/etc/{initramfs-tools/conf.d,modprobe.d} root/usr/share/initramfs-tools/modules.d root/lab
echo MODULES=list > root/etc/initramfs-tools/conf.d/lab
printf '%s\n' virtio_pci virtio_blk crc32c_generic ext4 > root/usr/share/initramfs-tools/modules.d/lab
printf 'blacklist %s\n' bochs virtio_gpu > root/etc/modprobe.d/lab.conf
mmdebstrap --variant=apt --skip=check/empty --include="${packages[*]}" "$release" root - <<< "$sources"

: > root/etc/resolv.conf
echo gpu001 > root/etc/hostname
echo '127.0.0.1 localhost gpu001' > root/etc/hosts
echo 'lab /lab 9p trans=virtio,version=9p2000.L,msize=512000,ro 0 0' > root/etc/fstab
systemctl --root=root disable slurmd slurmctld munge apt-daily.timer apt-daily-upgrade.timer
cp root/boot/vmlinuz-* vmlinuz
cp root/boot/initrd.img-* initrd
mkfs.ext4 -q -d root root.new 3G
rm -rf root
mv root.new root.img
