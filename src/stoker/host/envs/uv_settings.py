"""uv reads its own settings. They are read here too, to know what the user has decided."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from stoker.host.envs.files import read_text
from stoker.host.envs.pip_settings import config_folders, is_on
from stoker.spec.errors import SpecError

PROJECT_FILES = ("uv.toml", "pyproject.toml")
_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_INDEX": "index",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_INDEX_STRATEGY": "index-strategy",
    "UV_TORCH_BACKEND": "torch-backend",
}


def project_settings(folder: Path) -> dict[str, Any]:
    return next((_read(folder / name) for name in PROJECT_FILES if (folder / name).is_file()), {})


def uv_settings(variables: Mapping[str, str], folder: Path) -> dict[str, Any]:
    """By their names in uv.toml. A default index is always `index-url`, and `find-links` has those of every file."""
    settings: dict[str, Any] = {}
    links = [link for link in variables.get("UV_FIND_LINKS", "").split(",") if link]
    for table in _tables(variables, folder):
        links += table.get("find-links", [])
        settings |= {name: value for name, value in table.items() if value}
        if any(index.get("default") for index in table.get("index", [])):
            settings["index-url"] = table["index"]
    settings |= {setting: variables[name] for name, setting in _VARIABLES.items() if variables.get(name)}
    return {**settings, "find-links": links}


def _tables(variables: Mapping[str, str], folder: Path) -> list[dict[str, Any]]:
    if named := variables.get("UV_CONFIG_FILE"):
        return [_read(folder / named)]
    if is_on(variables.get("UV_NO_CONFIG")):
        return []
    machine, user = config_folders(variables)
    machines = [path for parent in (*machine, Path("/etc")) if os.path.isfile(path := parent / "uv/uv.toml")]
    files = filter(os.path.isfile, [*machines[:1], user / "uv/uv.toml"])
    return [*map(_read, files), project_settings(folder)]


def _read(path: Path) -> dict[str, Any]:
    """With those under `pip` taking the place of the general ones."""
    try:
        table = tomllib.loads(read_text(path))
        if path.name == "pyproject.toml":
            table = table.get("tool", {}).get("uv", {})
        table = {**table, **table.get("pip", {})}
        msgspec.convert(table.get("index", []), list[dict[str, Any]])
        msgspec.convert(table.get("find-links", []), list[str])
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"{path.name} is not valid TOML: {error}.") from None
    except (msgspec.ValidationError, TypeError, AttributeError):
        raise SpecError(f"uv's settings in {path.name} are not valid. `uv pip list` in its folder shows why.") from None
    return table
