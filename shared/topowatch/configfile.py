"""TOML configuration, checked against a struct."""

import difflib
import os
import re
import sys
from typing import Any, TypeVar

import msgspec

from topowatch.errors import ConfigError
from topowatch.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a configuration file. A `ValueError` from `__post_init__` becomes the user's message."""


SettingsT = TypeVar("SettingsT", bound=Settings)


def load_config(path: "str | os.PathLike[str]", kind: type[SettingsT]) -> SettingsT:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_explained(str(error), kind)}") from None


def with_absolute_paths(settings: SettingsT, config_file: "str | os.PathLike[str]") -> SettingsT:
    """A key that ends in `_file`, `_dir` or `_root` is a path, relative to the file that holds it."""
    folder = os.path.dirname(os.path.abspath(config_file))
    paths = {
        key: getattr(settings, key) for key in settings.__struct_fields__ if key.endswith(("_file", "_dir", "_root"))
    }
    absolute = {key: os.path.join(folder, os.path.expanduser(path)) for key, path in paths.items() if path}
    return msgspec.structs.replace(settings, **absolute)


def _explained(message: str, kind: type[Settings]) -> str:
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    field = re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem)
    if not field:
        return f"{place}: {problem}" if place else problem
    key = f"{place}.{field[2]}".lstrip(".")
    if field[1] == "missing required":
        return f"the key {key} is missing"
    close = difflib.get_close_matches(field[2].lower(), _keys(kind), n=1)
    return f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")


def _keys(kind: type[Settings]) -> list[str]:
    tables: dict[str, Any] = msgspec.json.schema_components([kind])[1]
    return [key for table in tables.values() for key in table.get("properties", ())]
