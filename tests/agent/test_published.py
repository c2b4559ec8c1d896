import os
import stat
import time

from support.placement import inventory
from topowatch_agent import published
from topowatch_agent.published import FILE_NAME, MAX_AGE_SECONDS, publish, read_published

NODE = inventory()


def test_everyone_can_read_it_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOWATCH_RUNTIME_DIR", str(tmp_path / "run"))
    umask = os.umask(0o077)
    try:
        publish(NODE)
    finally:
        os.umask(umask)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "run", *(tmp_path / "run").iterdir())]
    assert (modes, read_published()) == ([0o755, 0o644], NODE)


def test_a_dead_agents_file_is_ignored(tmp_path):
    publish(NODE, tmp_path)
    os.utime(tmp_path / FILE_NAME, (0, time.time() - MAX_AGE_SECONDS - 60))
    assert read_published(tmp_path) is None


def test_an_earlier_boots_file_is_ignored(tmp_path, monkeypatch):
    publish(NODE, tmp_path)
    monkeypatch.setattr(published, "boot_id", lambda root: "another")
    assert read_published(tmp_path) is None


def test_a_missing_or_broken_file_is_ignored(tmp_path):
    assert read_published(tmp_path) is None
    (tmp_path / FILE_NAME).write_text('{"boot": null, "inventory": {"pci": 3}}')
    assert read_published(tmp_path) is None
