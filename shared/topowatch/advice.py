"""Next steps that more than one rule gives."""

from topowatch.inventory import Vendor

PCIE_LINK = (
    "Compare LnkSta with LnkCap in `lspci -vv`, then reseat the card or its riser; `topowatch locate` names the slot."
)
PORT = "Check the cable, the transceivers and the switch port; `ibstat` and `mlxlink` show what was negotiated."
P2P = "Run `nvidia-smi topo -p2p r`, and check the driver's options, ACS and the IOMMU."
ACS = "Check ACSCtl in `lspci -vv`. On bare metal, turn ACS off for these switches in the firmware or at boot."
IOMMU = "Check /proc/cmdline and the firmware. On bare metal, boot with `iommu=pt`."
PEER_MEMORY = "Run `modprobe nvidia-peermem` and load it at boot, or use the open driver, which has dma-buf."
_LINK_TOOLS: dict[Vendor | None, str] = {
    "nvidia": "Run `nvidia-smi nvlink -s`, and look for Xid 74 in `dmesg`.",
    "amd": "Run `amd-smi xgmi`, and look for amdgpu errors in `dmesg`.",
    "intel": "Run `xpu-smi topology -m`, and look for the driver's errors in `dmesg`.",
}
_DRIVER_ERRORS: dict[Vendor | None, str] = {"nvidia": "`RmInitAdapter` or Xid", "amd": "amdgpu"}


def lost_device(vendor: Vendor | None) -> str:
    """The vendor is that of a GPU, and None for any other device."""
    signs = "AER errors or Xid 79" if vendor == "nvidia" else "AER errors"
    return f"Look in `dmesg` for {signs}, then power-cycle the node. If the device stays away, reseat or replace it."


def driver(vendor: Vendor | None) -> str:
    return f"Look for {_DRIVER_ERRORS.get(vendor, 'GPU driver')} errors in `dmesg`, then reset the GPU or reboot."


def direct_link(vendor: Vendor | None) -> str:
    look = _LINK_TOOLS.get(vendor, "Check the links with the GPU vendor's tool, and look for errors in `dmesg`.")
    return f"{look} Reset the GPUs; if the links stay down, reseat the bridge or the board."
