"""Real Prometheus and Alertmanager on loopback, and the files in deploy/prometheus."""

import re
import subprocess
from contextlib import contextmanager

import httpx
import yaml

from support.programs import CHECKOUT, installed
from support.waiting import PATIENCE_SECONDS, eventually

EXAMPLES = CHECKOUT / "deploy/prometheus"


def promtool(*args, **options):
    """Its exit status and all that it printed."""
    command = [installed("promtool"), *args]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120, **options)
    return done.returncode, done.stdout.decode()


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


@contextmanager
def _serving(folder, name, config, *command):
    (folder / f"{name}.yml").write_text(yaml.safe_dump(config))
    log = folder / f"{name}.log"
    flags = [f"--config.file={name}.yml", "--web.listen-address=127.0.0.1:0"]
    with log.open("w") as output, subprocess.Popen([*command, *flags], cwd=folder, stderr=output) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"address=(127\.0\.0\.1:[1-9]\d*)\n", log.read_text())

        try:
            with httpx.Client(base_url=f"http://{eventually(address)[1]}", timeout=PATIENCE_SECONDS) as client:
                eventually(lambda: client.get("/-/ready").is_success)
                yield client
        finally:
            process.terminate()


def prometheus(folder, config):
    flags = "--storage.tsdb.path=samples", "--rules.alert.resend-delay=1s"
    return _serving(folder, "prometheus", config, installed("prometheus"), *flags)


def alertmanager(folder, config):
    flags = "--storage.path=alerts", "--cluster.listen-address="
    return _serving(folder, "alertmanager", config, installed("alertmanager", "prometheus-alertmanager"), *flags)


def query(client, expr):
    answer = client.post("/api/v1/query", data={"query": expr}).json()
    assert answer["status"] == "success", (expr, answer)
    return answer["data"]["result"]
