import re

import httpx
import msgspec
import pytest
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from support.collector_thread import CollectorThread
from support.programs import CHECKOUT
from support.reports import id_of, inventory, loopback
from support.stepped_site import SteppedSite
from support.waiting import PATIENCE_SECONDS
from topowatch_collector.service import Service
from topowatch_collector.web.api import ROOT
from topowatch_collector.web.app import create_app
from topowatch_collector.web.openapi import operations


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("collector")) as collector:
        collector.report("gpu[1-3]", inventory(), probes=loopback(mlx5_0=380), cohort="h100")
        collector.report("gpu1", inventory(widths={"gpu6": 8}), cohort="h100")
        headers = {"Authorization": f"Bearer {collector.token_file('admin').read_text().strip()}"}
        with httpx.Client(base_url=collector.url, headers=headers, timeout=PATIENCE_SECONDS) as client:
            yield client


@pytest.fixture(scope="module")
def document(admin):
    return admin.get(f"{ROOT}/openapi.json").json()


@pytest.fixture
def stepped(tmp_path):
    site = SteppedSite(tmp_path)
    yield site
    site.close()


def errors(document, described, value):
    schema = described["content"]["application/json"]["schema"] | {"components": document["components"]}
    return [error.message for error in OAS31Validator(schema).iter_errors(value)]


def test_the_document_is_valid_and_its_patterns_are_not_pythons(document):
    validate(document)
    assert document["components"]["schemas"]["Report"]["properties"]["node"]["pattern"] == "^n-[0-9a-f]{16}$"
    assert not re.search(r"\\[AZ]", str(document))


def test_the_document_needs_a_token_where_reading_does(admin):
    assert admin.get(f"{ROOT}/openapi.json", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_every_route_of_the_api_is_described(document, stepped):
    routes = create_app(Service(stepped.site), open_to_loopback=False).routes
    served = {(r.path, method) for r in routes if r.path.startswith(ROOT) for method in r.methods - {"HEAD"}}
    described = {(path, method.upper()) for path, methods in document["paths"].items() for method in methods}
    assert served - {(f"{ROOT}/openapi.json", "GET")} == described


@pytest.mark.parametrize("path", [operation.path for operation in operations() if operation.method == "GET"])
def test_an_answer_is_as_described(admin, document, path):
    described = document["paths"][path]["get"]
    given = {"node": id_of("gpu1"), "size": 2}
    query = {p["name"]: given[p["name"]] for p in described["parameters"] if p["in"] == "query" and p["name"] in given}
    answer = admin.get(path.format(**given), params=query)
    assert (answer.status_code, errors(document, described["responses"]["200"], answer.json())) == (200, [])


def test_an_action_and_its_refusal_are_as_described(admin, document):
    described = document["paths"][f"{ROOT}/nodes/{{node}}/silence"]["post"]
    good, misspelt = {"until": 2**32, "reason": "repair"}, {"until": 2**32, "resaon": "repair"}
    for body, status, response in (good, 200, "200"), (misspelt, 400, "default"):
        answer = admin.post(f"{ROOT}/nodes/{id_of('gpu1')}/silence", json=body)
        assert (answer.status_code, errors(document, described["responses"][response], answer.json())) == (status, [])
        assert bool(errors(document, described["requestBody"], body)) == (body is misspelt)
    assert described["requestBody"]["required"]
    assert not document["paths"][f"{ROOT}/nodes/{{node}}/accept"]["post"]["requestBody"]["required"]


def test_a_batch_is_as_described_down_to_its_inventory(document, stepped):
    described = document["paths"][f"{ROOT}/reports"]["post"]["requestBody"]
    batch = msgspec.json.decode(msgspec.json.encode(stepped.batch("gpu1", probes=loopback(mlx5_0=380))))
    assert errors(document, described, batch) == []
    batch["inventories"] = {digest: {"machine": 5} for digest in batch["inventories"]}
    assert len(errors(document, described, batch)) == 1


def test_the_manual_lists_every_endpoint_with_its_token_and_fields():
    expected = []
    for operation in operations():
        question = operation.types.get("query") or operation.types.get("body")
        fields = [f for f in msgspec.structs.fields(question) if f.name not in ("by", "reason")] if question else []
        names = ", ".join(f"`{field.encode_name}`" + r"\*" * field.required for field in fields)
        role = "any" if len(operation.roles) > 1 else operation.roles[0]
        expected.append((f"{operation.method} {operation.path.removeprefix(ROOT)}", role, names))
    rows = re.findall(r"(?m)^\| `((?:GET|POST) \S+)` \| (\w+) \| ([^|]*?) ?\|", (CHECKOUT / "docs/api.md").read_text())
    assert sorted(rows) == sorted(expected)
