import os


def test_named_hosts_and_their_peers_go(cli, tmp_path):
    (tmp_path / "log").write_text("lark-7, rook09 and crow saw 392.34 Gb/s\n")
    done = cli("sanitize", "--input", tmp_path / "log", "--hostname", "lark-1", "--hostname", "rook[01,04],crow")
    assert done == (0, "HOST_1, HOST_2 and HOST_3 saw 392.34 Gb/s\n", "")


def test_this_machines_name_goes_unasked(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "quail-12", "6.8", "1", "x86_64")))
    (tmp_path / "log").write_text("quail-12 is slow\n")
    assert cli("sanitize", "--input", tmp_path / "log").out == "HOST_1 is slow\n"


def test_a_file_that_cannot_be_searched_is_refused_and_not_passed_on(cli, tmp_path):
    (tmp_path / "log").write_text("10.4.5.6\n", encoding="utf-16")
    status, out, err = cli("sanitize", "--input", tmp_path / "log")
    assert (status, out) == (2, "")
    assert "UTF-16" in err
