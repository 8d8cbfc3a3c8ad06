"""pip's settings, which uv does not read, gathered as pip gathers them."""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from stoker.host.envs.files import read_text
from stoker.spec.errors import SpecError

LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint", "no-binary", "only-binary")
_NAMES = (*LISTS, "index-url", "no-index", "pre", "cert", "client-cert", "proxy", "timeout")
_ALIASES = {"default-timeout": "timeout"}


def pip_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Variables beat any file's [install], which beats any file's [global]."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _files(variables)):
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(read_text(path))
        except configparser.Error:  # whose message quotes the line, and perhaps a password
            raise SpecError(f"{path} is not a valid pip.conf. Correct it: `pip config list` shows where.") from None
        for section in sections.keys() & parser.sections():
            sections[section].update((_normal(name), value) for name, value in parser.items(section))
    from_variables = {_normal(name[4:]): value for name, value in variables.items() if name.startswith("PIP_")}
    layers = (*sections.values(), from_variables)
    return {name: value.strip() for layer in layers for name, value in layer.items() if name in _NAMES and value}


def is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on", "y", "t")


def config_folders(variables: Mapping[str, str]) -> tuple[list[Path], Path]:
    """The machine's, and the user's."""
    machine = [Path(folder) for folder in (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
    return machine, Path(variables.get("XDG_CONFIG_HOME") or home(variables) / ".config")


def home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HOME") or os.path.expanduser("~"))


def _files(variables: Mapping[str, str]) -> list[Path]:
    """The one that wins comes last."""
    named = variables.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    machine, user = config_folders(variables)
    files = [*(folder / "pip/pip.conf" for folder in machine), Path("/etc/pip.conf")]
    if not os.path.exists(named):
        files += [home(variables) / ".pip/pip.conf", user / "pip/pip.conf"]
    return [*files, Path(sys.prefix, "pip.conf"), Path(named)]


def _normal(name: str) -> str:
    name = name.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(name, name)
