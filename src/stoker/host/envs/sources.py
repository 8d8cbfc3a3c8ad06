"""Where packages come from: pip's settings, uv's and the requirements' option lines, put in uv's terms."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from stoker.host.envs.pip_settings import LISTS, is_on, pip_settings
from stoker.host.envs.uv_settings import uv_settings

# Settings that mean the same to uv under another name.
_RENAMED = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT"}


@dataclass(frozen=True)
class Sources:
    variables: dict[str, str]  # addresses go here and not in arguments, where `ps` would show their passwords
    arguments: list[str]
    constraint_files: list[str]
    has_own_index: bool
    has_torch_backend: bool
    wheel_folders: list[Path]


def find_sources(
    variables: dict[str, str],
    own: dict[str, str],
    options: list[tuple[str, str]],
    folder: Path,
    say: Callable[[str], None],
) -> Sources:
    """`own` is the endpoint's part of `variables`, and `options` are the requirements'."""
    pip, uv = pip_settings(variables), uv_settings(variables, folder)
    lists = {name: pip.get(name, "").split() for name in LISTS}
    if own.get("UV_DEFAULT_INDEX") or own.get("UV_INDEX_URL"):
        pip["index-url"] = own.get("UV_DEFAULT_INDEX") or own["UV_INDEX_URL"]
    elif "index-url" in uv and not own.get("PIP_INDEX_URL"):
        pip.pop("index-url", None)
    for name, value in options:
        if name in lists:
            lists[name].append(value)
        else:
            pip[name] = value
    if any(name == "index-url" for name, _ in options):  # for pip, it replaces the configured extra indexes too
        lists["extra-index-url"] = [value for name, value in options if name == "extra-index-url"]

    extra_indexes = _addresses(lists["extra-index-url"], folder, say)
    links = _addresses(lists["find-links"], folder, say)
    added = {_RENAMED[name]: os.path.expanduser(pip[name]) for name in _RENAMED.keys() & pip}
    if "index-url" in pip:
        added["UV_DEFAULT_INDEX"] = _address(pip["index-url"], folder)
    if extra_indexes and "index-strategy" not in uv:
        added["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip does: the best version that any index has
    if "proxy" in pip:
        added |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), pip["proxy"])
    if (seconds := pip.get("timeout", "").partition(".")[0]).isdigit() and "UV_HTTP_TIMEOUT" not in variables:
        added["UV_HTTP_TIMEOUT"] = str(max(30, int(seconds)))
    for name, separator, values in (
        ("UV_EXTRA_INDEX_URL", " ", extra_indexes),
        ("UV_FIND_LINKS", ",", links),
        ("UV_INSECURE_HOST", " ", lists["trusted-host"]),
    ):
        if values:
            added[name] = separator.join(filter(None, [variables.get(name), *values]))

    arguments = [f"--{name}={value}" for name in ("no-binary", "only-binary") for value in _commas(lists[name])]
    arguments += ["--no-index"] if is_on(pip.get("no-index")) else []
    arguments += ["--prerelease=allow"] if is_on(pip.get("pre")) else []
    wheel_folders = [_local(_address(link, folder)) for link in [*links, *uv["find-links"]]]
    has_own_index = (
        bool(extra_indexes or "index-url" in pip or "--no-index" in arguments)
        or any(name in uv for name in ("index", "index-url", "extra-index-url", "no-index"))
        or not all(path and path.is_dir() for path in wheel_folders)  # a page of links might offer anything
    )
    folders = [path for path in wheel_folders if path]
    return Sources(added, arguments, lists["constraint"], has_own_index, "torch-backend" in uv, folders)


def _addresses(places: list[str], folder: Path, say: Callable[[str], None]) -> list[str]:
    addresses = []
    for address in dict.fromkeys(_address(place, folder) for place in places):
        if (path := _local(address)) and not os.path.exists(path):
            say(f"Ignoring {path}, which does not exist")  # as pip does; uv would stop
        else:
            addresses.append(address)
    return addresses


def _address(place: str, folder: Path) -> str:
    if "://" in place:
        return place.replace(",", quote(","))
    return (folder / os.path.expanduser(place)).as_uri()


def _local(address: str) -> Path | None:
    return Path(unquote(urlsplit(address).path)) if address.startswith("file:") else None


def _commas(values: list[str]) -> list[str]:
    return [part for value in values for part in value.split(",") if part]
