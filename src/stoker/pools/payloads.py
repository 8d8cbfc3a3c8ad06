"""What a revision's own files say that it will put on its cards, wherever it runs."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from stoker.core.compat.weight_files import weights_from
from stoker.core.compat.weights import Weights
from stoker.core.models.payload import Payload, payload_of_files
from stoker.home import Storage
from stoker.host.remote import hub_cache, launch
from stoker.host.remote.messages import Origin
from stoker.pools.interface import Blueprint
from stoker.probes import payload as probes
from stoker.probes.registry import published_env
from stoker.probes.weight_folder import weights_in
from stoker.spec.errors import SpecError
from stoker.spec.model import HubModel, PathModel


def code_of(blueprint: Blueprint, storage: Storage) -> Path | None:
    return blueprint.folder or (storage.trees / pin.key if (pin := blueprint.pins.code) else None)


def model_of(blueprint: Blueprint, storage: Storage) -> Path | None:
    pin = blueprint.pins.model
    return storage.trees / pin.key / pin.entry if pin and pin.kind == "tree" else None


def published_variables(image: str, is_arm: bool = False, insecure: Collection[str] = ()) -> dict[str, str] | None:
    """None if its registry does not tell. No engine is asked, since the pool's may not be the default one."""
    with suppress(SpecError):
        return published_env(image, is_arm=is_arm, insecure=insecure)
    return None


def declared_payload(
    blueprint: Blueprint, storage: Storage, folder: Path | None, variables: probes.Variables, is_podman: bool = False
) -> Payload:
    spec, model = blueprint.spec, model_of(blueprint, storage)
    programs = probes.declared_programs(spec, folder, variables, is_podman)
    payload, weights = payload_of_files(spec, blueprint.pins), None
    with suppress(SpecError, OSError, ValueError):
        if isinstance(spec.model, HubModel):
            weights = probes.loaded_weights(spec, partial(_pinned_weights, blueprint, spec.model.repository))
        elif model and isinstance(spec.model, PathModel) and probes.is_hugging_face_folder(spec, model):
            weights = probes.loaded_weights(spec, partial(weights_in, model, spec.model.path))
    return replace(payload, programs=programs, weights=weights or payload.weights)


def _pinned_weights(blueprint: Blueprint, name: str, dtype: str | None) -> Weights:
    """Pinning a model has listed its files and fetched its config, with the endpoint's own credentials."""
    pin = blueprint.pins.model
    assert pin is not None
    sizes = {file.name: file.size or 0 for file in msgspec.convert(pin.origin, Origin).files}
    snapshot = hub_cache.snapshot(pin, launch.environment_with(blueprint.credentials))
    return weights_from(name, sizes, json.loads((snapshot / "config.json").read_bytes()), {}, dtype)
