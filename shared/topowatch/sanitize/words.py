"""Words that tools print, which a host or a user may also be called."""

_VOCABULARY = """
    accel active adapter add admin affinity altra amd amdgpu ampere arm atomic aws azure bandwidth base bf bios
    blackwell board bond bridge build bus bytes cache card client cluster compute connectx copy core cpu cuda cxi cxl
    data ddr debian default dell dev device dgx down driver edr efa eno ens epyc error eth ethernet fabric firmware
    float fp gaudi gcp geforce gen generic gfx gid gpu grace graphics group hbm hca hdr hfi hgx home hop hopper host
    hpe hsi hsn ib ibdev id index infiniband info instinct int intel ionic irdma job kernel latency lenovo lib link
    linux local log machine main mask master max mellanox mem memory mig min mlx model mpi mtu name nccl ndr neoverse
    net network nic node none numa nv nvidia nvl nvlink nvme nvml nvswitch opencl oracle out package pascal pci pcie
    peak peer phb pid pix platinum port power poweredge pxb qps quadro radeon rank rate rdma read remote roce rocm
    rsmi rtx run rxe scale sec send server sha size slot slurm sm soc socket speed state step stream sum supermicro
    switch sxm sys system task tesla test thread tile time titan tmp triad type ubuntu uint unknown user vendor
    version volta weight width write x xeon xgmi xl
"""
_MODELS = """
    a10 a10g a16 a30 a40 a100 a800 a4000 a5000 a6000 b100 b200 b300 gb10 gb200 gb300 gh200 h20 h100 h200 h800 k80 l4 l40
    l40s p40 p100 t4 v100 mi50 mi60 mi100 mi210 mi250 mi250x mi300 mi300a mi300x mi325x mi350x mi355x xe8545 xe8640
    xe9680 gfx908 gfx90a gfx942 gfx950 x86 x86_64 aarch64
"""
_FILLERS = "none null unknown not to default string empty unavailable localhost root 0123456789"
_WORDS, _MODEL_NAMES, _BLANK = (frozenset(words.split()) for words in (_VOCABULARY, _MODELS, _FILLERS))


def is_tool_word(name: str) -> bool:
    """`gpu`, `gpu1`, `mlx5_0` and `h100` are. `gpu01` and `node117` are not, since no tool counts devices that way."""
    if name.isdigit():
        return len(name) < 9
    if len(name) < 3 or name.removeprefix("dgx").removeprefix("hgx").lstrip("-") in _MODEL_NAMES:
        return True
    word = name.rstrip("0123456789_")
    number = name[len(word) :].rpartition("_")[2]
    digits = 4 if word in ("cpu", "core", "rank", "rtx", "sha") else 2
    return word in _WORDS and (len(number) < 2 or (len(number) <= digits and number[0] != "0"))


def is_blank_value(value: str) -> bool:
    """What a tool or a firmware puts where it has no name or number, or one that every machine has."""
    return value in _BLANK or value.startswith(("n/a", "[n/a", "[not", "localhost.")) or not value.strip("0x:.-")
