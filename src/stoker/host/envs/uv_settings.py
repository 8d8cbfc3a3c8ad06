"""uv reads its own settings. They are read here too, to know what the user has decided."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stoker.host.envs.files import read_text
from stoker.host.envs.pip_settings import config_folders, is_on
from stoker.spec.errors import SpecError

_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_INDEX": "index",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_INDEX_STRATEGY": "index-strategy",
    "UV_TORCH_BACKEND": "torch-backend",
}


def project_settings(folder: Path) -> dict[str, Any]:
    if (folder / "uv.toml").is_file():
        return _read(folder / "uv.toml")
    if (folder / "pyproject.toml").is_file():
        return dict(_read(folder / "pyproject.toml").get("tool", {}).get("uv", {}))
    return {}


def uv_settings(variables: Mapping[str, str], folder: Path) -> dict[str, Any]:
    """By their names in uv.toml. A default index is always `index-url`, and `find-links` has those of every file."""
    settings: dict[str, Any] = {}
    links = [link for link in variables.get("UV_FIND_LINKS", "").split(",") if link]
    for table in _tables(variables, folder):
        table = {**table, **table.get("pip", {})}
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
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"{path.name} is not valid TOML: {error}.") from None
