"""Weights that a pipeline has deployed, and how a revision remembers what they took the place of."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import CodeModel
from stoker.spec.pins import Pin, Pins


def weights_key(spec: EndpointSpec) -> str:
    return "files" if spec.model is None or isinstance(spec.model, CodeModel) else "model"


def shipped_in(pins: Pins) -> Pin | None:
    return next((pin for pin in (pins.model, pins.files) if pin and pin.kind == "tree" and pin.origin), None)


def shipper_of(pins: Pins) -> int | None:
    """The run of the `deploy` step."""
    return _origin(pins).get("run")


def previewed_by(pins: Pins) -> str | None:
    """The endpoint of which these are a preview's."""
    return _origin(pins).get("preview_of")


def as_shipped(pin: Pin, run: int, spec: EndpointSpec, pins: Pins, preview_of: str | None) -> Pin:
    """`spec` and `pins` are those of the revision that it is to follow."""
    replaces = _origin(pins).get("replaces") or _fingerprint(spec, pins)
    return replace(pin, origin={"run": run, "replaces": replaces, "preview_of": preview_of})


def outlasts(applied: Pins, spec: EndpointSpec, pins: Pins) -> bool:
    """Whether a file's endpoint still names the weights that the applied ones were deployed over."""
    return bool(_origin(applied).get("replaces") == _fingerprint(spec, pins))


def with_weights(document: Mapping[str, Any], pins: Pins, key: str, pin: Pin) -> tuple[dict[str, Any], Pins]:
    return {**document, key: pin.version}, replace(pins, **{key: pin})


def file_to_ship(files: Sequence[str], key: str, present: Pin | None) -> str:
    """One of those in a folder, if the endpoint takes a file and it is plain which. Else "", for all of it."""
    if key == "model":
        if {"config.json", "modules.json", "MLmodel"}.intersection(files):
            return ""
        files = [name for name in files if name.lower().endswith((".onnx", ".joblib"))]
    elif not (present and present.entry):
        return ""
    if present and present.entry in files:
        return present.entry
    return files[0] if len(files) == 1 else ""


def _origin(pins: Pins) -> dict[str, Any]:
    return (pin.origin or {}) if (pin := shipped_in(pins)) else {}


def _fingerprint(spec: EndpointSpec, pins: Pins) -> str:
    """What a name on the Hub or in a bucket has since come to mean is no change to the file."""
    local = [pin.key for pin in (pins.model, pins.files) if pin and pin.kind == "tree" and not pin.origin]
    named = [reference and astuple(reference) for reference in (spec.model, spec.files)]
    return hashlib.sha256(json.dumps([named, local]).encode()).hexdigest()
