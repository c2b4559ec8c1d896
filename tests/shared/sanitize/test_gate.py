import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect

from topowatch.fields import MAX_TEXT
from topowatch.inventory import Adapter, Cell, GpuListing, Inventory, ListedGpu, Machine
from topowatch.sanitize import Gate, Identifiers
from topowatch.wire import Batch, Failure, ProbeRound, Report, Sample, Versions

OWN = Identifiers(
    hosts=("lark-017.hpc.site",),
    users=("ines",),
    addresses=("9.1.0.70",),
    ids=("0c:42:a1:00:11:2b", "0c:42:a1:00:11:2a", "7QK9ZX1"),
)
FIRST, SECOND = "enx0c42a100112b", "enx0c42a100112a"


def report(**fields):
    return Report(1, "n-946dae0300a1b2c4", "946dae0300a1b2c5", 1, 1.0, 300.0, "0123456789abcdef" * 4, **fields)


def inventory(*nics):
    listing = GpuListing(
        "nvidia-smi",
        gpus=(ListedGpu("GPU1", "0000:c1:00.0", model="NVIDIA H100 80GB HBM3"),),
        nics=nics,
        cells=tuple(Cell("GPU1", nic, "NODE") for nic in nics),
    )
    machine = Machine("NVIDIA DGXH100", "Intel(R) Xeon(R) Platinum 8480C CPU @ 2.00GHz")
    return Inventory(machine, adapters=tuple(map(Adapter, nics)), listings=(listing,))


def is_free_text(info):
    return isinstance(info, inspect.Metadata) and bool((info.extra or {}).get("free_text"))


def open_fields(info, path):
    """The places in a type that could carry any text at all."""
    if is_free_text(info) or (isinstance(info, inspect.StrType) and info.pattern):
        return
    if isinstance(info, inspect.StructType):
        for field in info.fields:
            yield from open_fields(field.type, f"{path}.{field.name}")
    elif isinstance(info, inspect.Metadata):
        yield from open_fields(info.type, path)
    elif isinstance(info, inspect.UnionType | inspect.TupleType | inspect.VarTupleType):
        for part in getattr(info, "types", None) or getattr(info, "item_types", None) or [info.item_type]:
            yield from open_fields(part, path)
    elif not isinstance(
        info, inspect.LiteralType | inspect.IntType | inspect.FloatType | inspect.BoolType | inspect.NoneType
    ):
        yield path


def filled(info, text):
    """A value with every field present, and the text wherever free text may stand."""
    if is_free_text(info):
        return text
    if isinstance(info, inspect.StructType):
        return info.cls(**{field.name: filled(field.type, text) for field in info.fields})
    if isinstance(info, inspect.VarTupleType):
        return (filled(info.item_type, text),)
    if isinstance(info, inspect.TupleType):
        return tuple(filled(part, text) for part in info.item_types)
    return filled(info.types[0], text) if isinstance(info, inspect.UnionType) else None


def test_every_string_that_leaves_a_node_is_literal_patterned_or_free_text():
    assert list(open_fields(inspect.type_info(Inventory), "Inventory")) == []
    # A batch holds the inventories as encoded bytes, which the line above covers.
    assert list(open_fields(inspect.type_info(Batch), "Batch")) == ["Batch.inventories"]


def test_that_walk_notices_a_plain_string():
    leaky = msgspec.defstruct("Leaky", [("notes", tuple[str, ...] | None)])
    assert list(open_fields(inspect.type_info(leaky), "Leaky")) == ["Leaky.notes"]


@pytest.mark.parametrize("record_type", [Inventory, Report])
def test_every_free_text_field_is_scrubbed(record_type):
    info = inspect.type_info(record_type)
    assert Gate(OWN).clean(filled(info, "x lark-017")) == filled(info, "x HOST_1")


@pytest.mark.parametrize("host", ["lark-017", "gpu1", "gpu01", "mlx5", "node", "h100", "dgxh100", "nvidia", "xeon"])
def test_facts_and_hashes_pass_unchanged_whatever_the_host_is_called(host):
    gate = Gate(Identifiers(hosts=(host,), users=("nvidia", "ubuntu")))
    versions = Versions("0.1.0", "6.8.0-1008-nvidia", "2.4.1.0", "550.54.15", "96.00.74.00.01", "226.0.145.1,229.1.1.0")
    sent = report(versions=versions, cohort="h100-gpu-node", failures=(Failure("probe", "zero", 1, "0000:c1:00.0"),))
    assert gate.clean(inventory("mlx5_0", "mlx5_1")) == inventory("mlx5_0", "mlx5_1")
    assert gate.clean(sent) == sent


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("6.8.0-lark-017.el9.x86_64", "6.8.0-HOST_1.el9.x86_64"),
        ("6.8.0lark-017custom", "6.8.0HOST_1custom"),
        ("6.8.0-lark-018", "6.8.0-HOST_1"),
        ("6.8.0-203.0.113.9", "6.8.0-IP_1"),
        ("6.8.0.9.1.0.70", "6.8.0.IP_1"),
        ("rack-10.4.5.6", "rack-IP_1"),
        ("ines-test", "USER_1-test"),
        ("built7qk9zx1", "builtID_3"),
        ("omar@rook", "USER_1@HOST_1"),
    ],
)
def test_identifiers_inside_a_kernel_version_or_cohort_go(text, expected):
    cleaned = Gate(OWN).clean(report(cohort=text, versions=Versions(kernel=text)))
    assert (cleaned.cohort, cleaned.versions.kernel) == (expected, expected)


def test_names_stay_distinct_and_match_across_separate_gates():
    assert Gate(OWN).clean(inventory(SECOND, FIRST)) == inventory("enxID_2", "enxID_1")
    probes = ProbeRound((Sample("write", 9.0, device=SECOND),), (Failure("write", "zero", device=FIRST),))
    cleaned = Gate(OWN).clean(report(probes=probes)).probes
    assert (cleaned.samples[0].device, cleaned.failures[0].device) == ("enxID_2", "enxID_1")


def test_names_that_the_node_does_not_know_match_within_one_gate():
    gate = Gate(Identifiers())
    assert gate.clean(inventory(FIRST, SECOND)) == inventory("enxID_1", "enxID_2")
    assert gate.clean(Sample("write", 9.0, device=SECOND)).device == "enxID_2"


def test_names_that_would_be_cut_to_the_same_text_stay_distinct():
    long_names = [f"{'ines ' * 25}{number}" for number in range(3)]
    names = [adapter.name for adapter in Gate(OWN).clean(inventory(*long_names)).adapters]
    assert len(set(names)) == 3
    assert {len(name) for name in names} == {MAX_TEXT}


@given(
    st.sampled_from(
        ["lark-017", "LARK-017.hpc.site", "9.1.0.70", "9-1-0-70", "0c42a100112b", "0c42_a100_112b", "7qk9zx1"]
    ),
    st.text("xyz -_./@=é", max_size=50),
    st.text("xyz -_./@=é", max_size=50),
)
def test_no_own_identifier_survives_and_the_collector_can_read_the_rest(identifier, before, after):
    text = before + identifier + after
    cleaned = Gate(OWN).clean(report(cohort=text, versions=Versions(bios=text)))
    sent = msgspec.json.encode(cleaned)
    assert identifier.lower() not in sent.decode().lower()
    assert msgspec.json.decode(sent, type=Report) == cleaned
