"""Where a cluster is to put a pod, written as in Kubernetes."""

import re
from dataclasses import dataclass

from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import matching, read_list, read_text, refuse_too_many

_LABEL = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_SUBDOMAIN = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_MOST_LABELS = 64


@dataclass(frozen=True)
class Toleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None


parse_object_name = matching(_SUBDOMAIN, "a Kubernetes name. Use lower-case letters, digits, hyphens and dots")
parse_label_key = matching(f"(?:{_SUBDOMAIN}/)?{_LABEL}", "a Kubernetes key. Write it as in sku or nvidia.com/gpu")


def _parse_label_value(text: str) -> str:
    if text.strip() and not re.fullmatch(_LABEL, text.strip(), re.ASCII):
        raise SpecError(f"{shown(text)} can't be a label's value. Use up to 63 letters, digits and inner - _ or dots.")
    return text.strip()


def read_selector(data: object) -> dict[str, str]:
    """Also as `kubectl --selector` takes it."""
    if isinstance(data, str) and all(pair.count("=") == 1 for pair in data.split(",")):
        data = dict(pair.partition("=")[::2] for pair in data.split(","))
    if not isinstance(data, dict):
        raise SpecError("Give each label as a key with its value, as in {pool: gpu}.")
    refuse_too_many(len(data), _MOST_LABELS)
    found, labels = Collector(), {}
    for key, value in data.items():
        with found.at(key):
            labels[parse_label_key(key)] = _parse_label_value(read_text(value))
    found.raise_any()
    return labels


def one_of(*words: str) -> Key:
    def parse(text: str) -> str:
        if word := next((word for word in words if word.lower() == text.strip().lower()), None):
            return word
        raise SpecError(f"{shown(text)} is not one of {', '.join(words)}.{did_you_mean(text, words)}")

    return fields.text(parse, f"One of {', '.join(words)}.", shapes.TEXT)


_TOLERATION_KEYS = Keys(
    "a toleration",
    "key: sku",
    {
        "key": fields.text(parse_label_key, "The taint's key."),
        "operator": one_of("Equal", "Exists"),
        "value": fields.text(_parse_label_value, "The taint's value."),
        "effect": one_of(*_EFFECTS),
        "tolerationSeconds": fields.integer(0, 10**9, "How long a pod stays once a NoExecute taint has come."),
    },
)
TOLERATIONS_SHAPE = shapes.either(
    shapes.TEXT, _TOLERATION_KEYS.schema(), shapes.list_of(shapes.either(shapes.TEXT, _TOLERATION_KEYS.schema()))
)


def read_tolerations(value: object) -> tuple[Toleration, ...]:
    return read_list(value, _read_toleration)


def _read_toleration(data: object) -> Toleration:
    """Also as `kubectl taint` writes a taint. With no value, any value is tolerated."""
    if isinstance(data, str):
        pair, _, effect = data.partition(":")
        key, sign, value = pair.partition("=")
        data = {"key": key, "value": value if sign else None, "effect": effect or None}
    found = Collector()
    entries = _TOLERATION_KEYS.entries(data).items()
    values = _TOLERATION_KEYS.read({name: each for name, each in entries if each != "" or name == "value"}, found)
    found.raise_any()
    if not values.get("key") and values.get("operator") != "Exists":
        raise SpecError("Give the taint's `key`. To tolerate every taint, write `operator: Exists` alone.")
    if values.setdefault("operator", "Equal" if "value" in values else "Exists") == "Exists" and values.get("value"):
        raise SpecError("`operator: Exists` tolerates any value. Leave out one of the two.")
    if (seconds := values.pop("tolerationSeconds", None)) is not None and values.get("effect") != "NoExecute":
        raise SpecError("`tolerationSeconds` goes only with `effect: NoExecute`.")
    return Toleration(**values, seconds=seconds)
