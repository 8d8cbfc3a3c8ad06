"""Looks into the Hub's cache without its client, so that a model that is there costs no process."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from stoker.host.remote.messages import File, Origin
from stoker.spec.pins import Pin


def home(environment: Mapping[str, str]) -> str:
    return environment.get("HF_HOME") or f"{environment.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"


def root(environment: Mapping[str, str]) -> Path:
    cache = environment.get("HF_HUB_CACHE") or environment.get("HUGGINGFACE_HUB_CACHE") or f"{home(environment)}/hub"
    return Path(os.path.expandvars(cache)).expanduser().resolve()


def folder_of(repository: str, environment: Mapping[str, str]) -> Path:
    return root(environment) / f"models--{repository.replace('/', '--')}"


def snapshot(pin: Pin, environment: Mapping[str, str]) -> Path:
    repository = msgspec.convert(pin.origin, Origin).address.removeprefix("hf:")
    return folder_of(repository, environment) / "snapshots" / pin.key


def missing(pin: Pin, folder: Path) -> list[File]:
    return [file for file in msgspec.convert(pin.origin, Origin).files if not (folder / file.name).is_file()]
