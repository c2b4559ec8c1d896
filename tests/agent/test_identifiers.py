from topowatch.sanitize import Identifiers
from topowatch_agent.identifiers import own_identifiers

FIB_TRIE = """Main:
  +-- 10.4.0.0/16 2 0 2
     |-- 10.4.0.0
        /16 link UNICAST
     |-- 10.4.5.6
        /32 host LOCAL
     |-- 127.0.0.1
        /32 host LOCAL
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_an_empty_root_gives_the_host_name_alone(tmp_path):
    assert own_identifiers(tmp_path, "lark") == Identifiers(hosts=("lark",))


def test_names_and_addresses_are_this_nodes_and_not_the_whole_clusters(tmp_path):
    write(
        tmp_path,
        {
            "etc/hostname": "# set at boot\nold-name",
            "etc/hosts": "127.0.0.1 localhost lark\n10.9.0.1 lark.hpc.site # me\n10.4.5.6 fast\n\n10.9.0.2 rook",
            "etc/passwd": "daemon:x:1:1::/:/bin/false\nines:x:1001:1001::/home/ines:/bin/sh\nnobody:x:65534:1:::",
            "proc/net/fib_trie": FIB_TRIE,
            "proc/net/if_inet6": f"{'0' * 31}1 01 80 10 80 lo\n20010db8{'0' * 23}7 02 40 00 80 eth0",
        },
    )
    assert own_identifiers(tmp_path, "lark") == Identifiers(
        hosts=("lark", "old-name", "lark.hpc.site", "fast"),
        users=("ines",),
        addresses=("10.4.5.6", "2001:0db8:0000:0000:0000:0000:0000:0007", "10.9.0.1"),
    )


def test_ids_start_with_the_physical_interfaces_in_pci_order(tmp_path):
    write(
        tmp_path / "sys/class",
        {
            "net/enxa/address": "0c:42:a1:00:11:2a",
            "net/enxb/address": "0c:42:a1:00:11:2b",
            "net/veth7/address": "f2:00:00:00:00:01",
            "infiniband/mlx5_0/node_guid": "946d:ae03:00a1:b2c4",
            "dmi/id/product_serial": "7QK9ZX1",
            "dmi/id/board_asset_tag": "To be filled by O.E.M.",
        },
    )
    write(tmp_path, {"etc/machine-id": "5f" * 16})
    (tmp_path / "sys/class/dmi/id/board_serial").mkdir()
    for interface, address in {"enxa": "0000:9b:00.0", "enxb": "0000:3b:00.0"}.items():
        (tmp_path / "sys/devices" / address).mkdir(parents=True)
        (tmp_path / "sys/class/net" / interface / "device").symlink_to(tmp_path / "sys/devices" / address)
    ids = own_identifiers(tmp_path, "lark").ids
    assert ids == ("0c:42:a1:00:11:2b", "0c:42:a1:00:11:2a", "946d:ae03:00a1:b2c4", "7QK9ZX1", "5f" * 16)
