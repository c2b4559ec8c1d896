"""A real PostgreSQL in a temporary directory, reached only through a socket there."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest


class Cluster:
    def __init__(self, programs, folder, user):
        self._programs, self._folder, self._user = programs, folder, user
        self._numbers = itertools.count()

    def url(self, database):
        return f"postgresql://postgres@/{database}?host={self._folder}"

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-c listen_addresses='' -c unix_socket_directories={self._folder} -c fsync=off"
        self.run("pg_ctl", "start", "--wait", "--pgdata", "data", "--log", "log", "--options", options)

    def crash(self):
        """Stops at once, so that the next start has to recover."""
        self.run("pg_ctl", "stop", "--wait", "--pgdata", "data", "--mode", "immediate")

    def run(self, program, *args):
        command = [self._programs / program, *args]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL, timeout=120)


@contextmanager
def running_cluster():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it will not run as root
    # pytest's own temporary directories are closed to other users, and too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="topowatch-pg-") as folder:
        if user:
            shutil.chown(folder, user)
        cluster = Cluster(Path(initdb).resolve().parent, folder, user)
        cluster.run("initdb", "data", "--username=postgres", "--auth=trust", "-E", "UTF8", "--no-locale", "--no-sync")
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()
