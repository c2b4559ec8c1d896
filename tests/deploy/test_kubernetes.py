"""The manifests, against topowatch's own loaders and a real API server on loopback. No pod runs."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from support.configs import agent_config
from support.machine import Machine
from support.programs import CHECKOUT
from topowatch.configfile import load_config, with_absolute_paths
from topowatch_agent.config import DEFAULT_PATH, load_agent_config
from topowatch_agent.probes.pairs.roster import read_roster
from topowatch_cli.main import Parser
from topowatch_collector.config import CollectorConfig

FOLDER = CHECKOUT / "deploy/kubernetes"
OBJECTS = {
    (found["kind"], found["metadata"]["name"]): found
    for name in ("agent.yaml", "collector.yaml", "pairs-job.yaml")
    for found in yaml.safe_load_all((FOLDER / name).read_text())
}
AGENT = OBJECTS["DaemonSet", "topowatch-agent"]
COLLECTOR = OBJECTS["StatefulSet", "topowatch-collector"]
PAIRS = OBJECTS["Job", "topowatch-pairs"]


def pod(workload):
    return workload["spec"]["template"]["spec"]


def container(workload):
    return pod(workload)["containers"][0]


def arguments(words):
    parser = Parser()
    import_module(f"topowatch_cli.commands.{words[0]}").add_arguments(parser)
    return parser.parse_args(words[1:])


def mounts(workload):
    return {mount["mountPath"]: mount.get("readOnly", False) for mount in container(workload)["volumeMounts"]}


def project(workload, root, config_file):
    """Lays the configuration's volume out below `root` as the kubelet would, and gives the file's place there."""
    mount = next(mount for mount in container(workload)["volumeMounts"] if mount["name"] == "config")
    folder = root / mount["mountPath"].lstrip("/")
    folder.mkdir(parents=True)
    config_map, secret = next(v for v in pod(workload)["volumes"] if v["name"] == "config")["projected"]["sources"]
    generators = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["configMapGenerator"]
    for name in next(made["files"] for made in generators if made["name"] == config_map["configMap"]["name"]):
        shutil.copy(FOLDER / name, folder)
    for item in secret["secret"]["items"]:
        (folder / item["path"]).write_text(item["key"] * 8)
    return root / str(config_file).lstrip("/")


@pytest.mark.parametrize("workload", [AGENT, PAIRS], ids=["agent", "pairs"])
def test_the_agent_finds_its_secrets_the_host_and_a_place_to_write(workload, tmp_path, monkeypatch):
    monkeypatch.delenv("TOPOWATCH_RUNTIME_DIR")
    config = load_agent_config(project(workload, tmp_path, arguments(container(workload)["args"]).config))
    assert (config.token(), config.site_key()) == ("agent.token" * 8, b"site.key" * 8)
    assert Path(config.ca_file).exists()
    assert mounts(workload) == {
        str(Path(DEFAULT_PATH).parent): True,
        **{f"{config.host_root}/{name}": True for name in ("sys", "proc", "etc")},
        config.state_dir: False,
        config.runtime_dir: False,
    }
    service = OBJECTS["Service", "topowatch-collector"]
    address = "{name}.{namespace}.svc".format(**service["metadata"])
    assert config.collector == f"https://{address}:{service['spec']['ports'][0]['port']}"


def test_the_collector_finds_its_certificate_port_and_volume(tmp_path):
    path = project(COLLECTOR, tmp_path, arguments(container(COLLECTOR)["args"]).config)
    config = with_absolute_paths(load_config(path, CollectorConfig), path)
    assert (Path(config.tls_cert_file).exists(), Path(config.tls_key_file).exists()) == (True, True)
    assert config.listen.endswith(f":{container(COLLECTOR)['ports'][0]['containerPort']}")
    assert mounts(COLLECTOR)[str(Path(config.state_dir).parent)] is False
    assert not list(tmp_path.rglob("site.key"))


def test_each_pod_of_the_job_finds_itself_and_all_the_others():
    count = PAIRS["spec"]["completions"]
    names = [f"{PAIRS['metadata']['name']}-{index}.{pod(PAIRS)['subdomain']}" for index in range(count)]
    for index, name in enumerate(names):
        args = arguments([word.replace("$(INDEX)", str(index)) for word in container(PAIRS)["args"]])
        roster = read_roster(args.hosts, args.me, args.rounds, b"key")
        assert (roster.me, sorted([name, *roster.partners()])) == (name, names)


def test_the_image_gets_every_package_of_the_wheel():
    copied = {line.split()[1] for line in (FOLDER / "Containerfile").read_text().splitlines() if line[:5] == "COPY "}
    assert {path.parent.parent.name for path in CHECKOUT.glob("*/topowatch*/__init__.py")} <= copied


@pytest.mark.parametrize(
    ("knobs", "condition"),
    [({}, "False"), ({"acs": {"switch0"}}, "False"), ({"links": {"gpu3": 17}}, "True"), ({"tool": "fails"}, "Unknown")],
)
def test_node_problem_detector_s_condition_is_true_for_a_critical_fault(
    cli, written, tmp_path, monkeypatch, knobs, condition
):
    [rule] = json.loads((FOLDER / "node-problem-detector.json").read_text())["rules"]
    node = written(Machine(**knobs))
    monkeypatch.setenv("PATH", str(node.bin))
    status = cli(*rule["args"], "--config", agent_config(tmp_path, node)).status
    assert {0: "False", 1: "True"}.get(status, "Unknown") == condition


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    if missing := [name for name in ("etcd", "kube-apiserver", "kubectl", "openssl") if not shutil.which(name)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}")
    folder = tmp_path_factory.mktemp("kubernetes")
    client, peer, api = free_ports(3)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    (folder / "kubeconfig").touch()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    servers = [
        f"""etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}""",
        f"""kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --secure-port={api} --cert-dir=certs --token-auth-file=tokens --allow-privileged --endpoint-reconciler-type=none
        --service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key
        --service-cluster-ip-range=192.0.2.0/24 --disable-admission-plugins=ServiceAccount""",
    ]
    connect = f"""kubectl --kubeconfig=kubeconfig --cache-dir=cache --server=https://127.0.0.1:{api} --token=token
    --certificate-authority=certs/apiserver.crt"""

    def call(*args, stdin=""):
        command = [*connect.split(), *args]
        return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, timeout=120)

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in servers:
            server = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            stack.callback(server.kill)
        deadline = time.monotonic() + 180
        while call("get", "--raw=/readyz").returncode:
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-3000:]
            time.sleep(0.5)
        assert call("apply", "-f", FOLDER / "namespace.yaml").returncode == 0
        yield call


DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--output=name")


@pytest.mark.slow
def test_the_api_server_accepts_every_object_without_a_warning(kubectl):
    done = [kubectl(*DRY_RUN, "-k", FOLDER), kubectl(*DRY_RUN, "-f", FOLDER / "pairs-job.yaml")]
    assert [(each.returncode, each.stderr) for each in done] == [(0, "")] * 2
    kinds = sorted(name.partition("/")[0] for each in done for name in each.stdout.split())
    assert " ".join(kinds) == "configmap configmap daemonset.apps job.batch namespace service service statefulset.apps"


@pytest.mark.slow
def test_the_api_server_would_refuse_a_misspelt_field(kubectl):
    done = kubectl(*DRY_RUN, "-f", "-", stdin=json.dumps(AGENT).replace("hostPID", "hostPid"))
    assert (done.returncode, "hostPid" in done.stderr) == (1, True)


@pytest.mark.slow
def test_only_the_collector_meets_the_restricted_pod_security_standard(kubectl):
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")
    for workload, warned in ((COLLECTOR, False), (AGENT, True)):
        moved = workload | {"metadata": {"name": "a", "namespace": "strict"}}
        done = kubectl(*DRY_RUN, "-f", "-", stdin=json.dumps(moved))
        assert (done.returncode, "PodSecurity" in done.stderr) == (0, warned)
