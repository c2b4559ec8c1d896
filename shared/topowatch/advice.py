"""Next steps that more than one rule gives."""

LOST_DEVICE = (
    "Look in `dmesg` for AER errors, or a GPU's Xid 79, then power-cycle the node. "
    "If the device stays away, reseat or replace it."
)
DRIVER = "Look for `RmInitAdapter`, Xid or amdgpu errors in `dmesg`, then reset the GPU or reboot."
DIRECT_LINK = (
    "Run `nvidia-smi nvlink -s` or `amd-smi xgmi`, and look for Xid 74 in `dmesg`. "
    "Reset the GPUs; if the links stay down, reseat the bridge or the board."
)
PCIE_LINK = (
    "Compare LnkSta with LnkCap in `lspci -vv`, then reseat the card or its riser; `topowatch locate` names the slot."
)
PORT = "Check the cable, the transceivers and the switch port; `ibstat` and `mlxlink` show what was negotiated."
P2P = "Run `nvidia-smi topo -p2p r`, and check the driver's options, ACS and the IOMMU."
ACS = "Check ACSCtl in `lspci -vv`. On bare metal, turn ACS off for these switches in the firmware or at boot."
IOMMU = "Check /proc/cmdline and the firmware. On bare metal, boot with `iommu=pt`."
PEER_MEMORY = "Run `modprobe nvidia-peermem` and load it at boot, or use the open driver, which has dma-buf."
