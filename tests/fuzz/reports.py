"""Sends a site batches that are nearly right. Flipped bytes would hardly ever get past the decoder and the hash."""

import itertools
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import msgspec

from support.machine import Machine
from support.reports import id_of, inventory
from support.stepped_site import SteppedSite
from topowatch import api
from topowatch.errors import InputError
from topowatch.wire import Batch, Failure, GpuUser, Job, LoadedLink, ProbeRound, Rise, Sample, digest
from topowatch_collector import actions, queries

MACHINES = {}, {"vendor": "amd"}, {"virtual": True, "fabric": "bridges"}, {"missing": {"gpu1"}, "acs": {"switch0"}}
ODD_VALUES = None, 0, 1, 2**53, 1e-300, 1e9, 1e12, True, False, "", "~", "a~b", "0/00.0", "/", ".", "9-1", "absent", []
GPU, NIC = Machine().address("gpu0"), Machine().address("nic0")
EVERYTHING = {
    "failures": (Failure("nvidia-smi", "gpu-lost", 1, GPU),),
    "rises": (Rise(NIC, "link-down", 1), Rise(GPU, "pcie-fatal", 1)),
    "loaded_links": (LoadedLink(GPU, 8),),
    "jobs": (Job("7", "slurm", (GpuUser((GPU, Machine().address("gpu7")), "0-3"),)),),
    "probes": ProbeRound(
        (
            Sample("ib-write", 190, device="mlx5_0", port=1, nominal=388),
            Sample("ib-write", 90, device="mlx5_1", nominal=388, peer=id_of("0"), peer_device="mlx5_0"),
            Sample("copy", 2, "usec", device=GPU, gpu=Machine().address("gpu1")),
        )
    ),
    "boot": "1" * 16,
}


class Sender:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._fleet = SteppedSite(Path(self._folder.name))
        self._inventories = [msgspec.json.encode(inventory(**knobs)) for knobs in MACHINES]
        self._cohorts = itertools.count()

    def send(self, data):
        """Three nodes, enough for a norm, report a few times each. Then they are read, accepted and retired."""
        choices, cohort, site = atheris.FuzzedDataProvider(data), str(next(self._cohorts)), self._fleet.site
        for host in "0120120":
            with suppress(InputError, msgspec.ValidationError):
                self._fleet.send(self._batch(choices, host, cohort))
        queries.fleet(site, api.CensusQuery())
        for name in list(site.view.nodes):
            queries.node(site, name)
            queries.measurements(site, name, api.Period())
            with suppress(InputError):
                actions.accept(site, name, api.Accept())
            actions.retire(site, name, api.Action())
        site.view.refresh()

    def _batch(self, choices, host, cohort):
        body = _mutated(choices, choices.PickValueInList(self._inventories))
        [report] = self._fleet.batch(host, cohort=cohort, **EVERYTHING).reports
        mutated = json.loads(_mutated(choices, msgspec.json.encode(report))) | {"inventory": digest(body)}
        batch = {"sent": self._fleet.now, "reports": [mutated], "inventories": {digest(body): msgspec.Raw(body)}}
        return msgspec.json.decode(msgspec.json.encode(batch), type=Batch)


def _mutated(choices, text):
    document = json.loads(text)
    for _ in range(choices.ConsumeIntInRange(0, 3)):
        places = list(_places(document))
        holder, key = choices.PickValueInList(places)
        like = [other[name] for other, name in places if type(other[name]) is type(holder[key])]
        if choices.ConsumeIntInRange(0, 3) == 0:
            del holder[key]
        else:
            value = choices.PickValueInList(like if choices.ConsumeBool() else list(ODD_VALUES))
            holder[key] = json.loads(json.dumps(value))
    return json.dumps(document).encode()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
