"""Fuzzes one reader, or the ingest path, with atheris. Any error but an `InputError` is a finding, and so is a hang.

    pip install atheris
    PYTHONPATH=tests python -m fuzz TARGET -max_total_time=120 -timeout=60 CORPUS_DIR [SEED_DIR...]

libFuzzer adds what it finds interesting to the first directory. `samples/` and any real captures make good seeds.
"""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["topowatch", "topowatch_collector"]):
    from fuzz.readers import READERS
    from fuzz.reports import Sender
    from topowatch.errors import InputError


def reading(reader):
    def test(data):
        with suppress(InputError):
            reader(data.decode(errors="replace").replace("\0", ""))

    return test


if __name__ == "__main__":
    target = sys.argv.pop(1) if sys.argv[1:] else None
    if target not in (*READERS, "ingest"):
        sys.exit(f"{__doc__}\nThe targets are {', '.join(READERS)} and ingest.")
    atheris.Setup(sys.argv, Sender().send if target == "ingest" else reading(READERS[target]))
    atheris.Fuzz()
