"""This machine's installer settings, put so that they hold inside a build, which sees none of its files."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from stoker.host.envs.files import ROOT
from stoker.host.envs.pip_settings import is_on, pip_settings
from stoker.host.envs.requirements import Requirements
from stoker.host.envs.uv_settings import uv_settings

_PIPS = ("trusted-host", "no-binary", "only-binary", "no-index", "pre", "proxy", "timeout")
_OTHERS = re.compile(
    r"UV_(INDEX_(\w+_(USERNAME|PASSWORD)|STRATEGY)|TORCH_BACKEND|INSECURE_HOST|HTTP_TIMEOUT|PYTHON_INSTALL_MIRROR)"
    r"|(CONDA|MAMBA)_(CHANNELS|CHANNEL_ALIAS)"
)
# These name the same places in other words, or this machine's files.
TRANSLATED = re.compile(
    r"(PIP|UV)_((EXTRA_|DEFAULT_)?INDEX(_URL)?|FIND_LINKS|CONSTRAINT|CONFIG_FILE|CERT|CLIENT_CERT|CACHE_DIR)"
)


@dataclass(frozen=True)
class Indexes:
    variables: dict[str, str]  # some hold passwords
    wheel_folders: list[Path]
    constraints: list[str]
    certificates: Path | None


def read_indexes(own: Mapping[str, str], project: Path, say: Callable[[str], None]) -> Indexes:
    """`own` are the endpoint's variables. The result is in pip's terms, since pip installs the server."""
    variables = {**os.environ, **own}
    pip, uv = pip_settings(variables), uv_settings(variables, project)
    settings = {f"PIP_{name.upper().replace('-', '_')}": pip[name] for name in _PIPS if name in pip}
    settings |= {name: value for name, value in variables.items() if _OTHERS.fullmatch(name)}
    if uv.get("no-index") or is_on(pip.get("no-index")):
        settings["PIP_NO_INDEX"] = "1"

    uvs_default, uvs_others = _uv_indexes(uv.get("index-url"), uv.get("index"))
    endpoints = own.get("UV_DEFAULT_INDEX") or own.get("UV_INDEX_URL") or own.get("PIP_INDEX_URL")
    places = {
        "PIP_INDEX_URL": _words(endpoints or uvs_default or pip.get("index-url")),
        "PIP_EXTRA_INDEX_URL": _words(pip.get("extra-index-url")),
        "UV_EXTRA_INDEX_URL": _words(uv.get("extra-index-url")),
        "UV_INDEX": uvs_others,
    }
    for name, addresses in places.items():
        for address in filter(_is_local, () if "PIP_NO_INDEX" in settings else addresses):
            say(f"Leaving out the index {address}, which a build can't see. Wheel folders (PIP_FIND_LINKS) go in.")
        if remote := [address for address in addresses if not _is_local(address)]:
            settings[name] = " ".join(remote)
    links = [*_words(pip.get("find-links")), *uv["find-links"]]
    if pages := [link for link in links if not _is_local(link)]:
        settings["PIP_FIND_LINKS"] = " ".join(pages)

    constraints = Requirements()
    for name in _words(pip.get("constraint")) + _words(variables.get("UV_CONSTRAINT")):
        constraints.add_lines(project, (f"-c {os.path.expanduser(name)}",), ROOT, "pip's `constraint` setting")
    certificates = pip.get("cert") or variables.get("SSL_CERT_FILE")
    return Indexes(
        settings,
        [_path(link, project) for link in links if _is_local(link)],
        constraints.constraints,
        _path(certificates, project) if certificates else None,
    )


def _uv_indexes(default: object, others: object) -> tuple[str | None, list[str]]:
    """Each is text from a variable, or tables from a file. Indexes that are only for named packages are left out."""

    def tables(value: object, is_default: bool) -> list[dict[str, str]]:
        listed = value if isinstance(value, list) else []
        return [each for each in listed if bool(each.get("default")) == is_default and not each.get("explicit")]

    first = default if isinstance(default, str) else next((each.get("url") for each in tables(default, True)), None)
    named = ["=".join(filter(None, [each.get("name"), each.get("url")])) for each in tables(others, False)]
    return first, _words(others) if isinstance(others, str) else named


def _words(value: str | Iterable[str] | None) -> list[str]:
    return value.split() if isinstance(value, str) else list(value or ())


def _is_local(place: str) -> bool:
    return "://" not in place or "file://" in place


def _path(place: str, project: Path) -> Path:
    return project / (unquote(urlsplit(place).path) if place.startswith("file:") else os.path.expanduser(place))
