"""What the server asks a depot to make, and what it gets back."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from stoker.core.models.payload import Program
from stoker.core.torch_builds import Driver
from stoker.host.envs.recipe import MustSuit
from stoker.host.sources import Source
from stoker.pod.kit import Kit
from stoker.spec.choices import Task
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import CodeModel, HubModel, PathModel, RemoteModel
from stoker.spec.pins import Pin

TOKEN_VARIABLE = "STOKER_DEPOT_TOKEN"
BUDGET_VARIABLE = "STOKER_DEPOT_VOLUME_BYTES"

_REFERENCES = {kind.__name__: kind for kind in (CodeModel, HubModel, PathModel, RemoteModel)}
_Reference = tuple[str, dict[str, Any]]  # its class's name, and its fields


class Wishes(msgspec.Struct, frozen=True):
    """The keys of a spec that say what is fetched and built."""

    model: _Reference | None = None
    files: _Reference | None = None
    engine: str | None = None
    task: Task | None = None
    dtype: str | None = None
    trust_remote_code: bool = False
    python: str | None = None
    requirements: str | tuple[str, ...] | None = None
    conda: str | tuple[str, ...] | None = None
    setup: tuple[str, ...] = ()
    env: dict[str, str] = {}

    @classmethod
    def of(cls, spec: EndpointSpec, pool_env: dict[str, str]) -> "Wishes":
        keys = {name: getattr(spec, name) for name in cls.__struct_fields__}
        references = {name: (type(each).__name__, asdict(each)) for name in ("model", "files") if (each := keys[name])}
        keys.update(references, env=pool_env | spec.env)
        return cls(**keys)

    def as_spec(self) -> EndpointSpec:
        keys = msgspec.structs.asdict(self)
        references = {name: _REFERENCES[each[0]](**each[1]) for name in ("model", "files") if (each := keys[name])}
        keys.update(references)
        return EndpointSpec.model_construct(**keys)


class Order(msgspec.Struct, frozen=True):
    wishes: Wishes
    code: Pin | None = None
    weights: Pin | None = None
    is_in_containers: bool = False
    secrets: dict[str, str] = {}
    credentials: dict[str, str] = {}
    uses_cards: bool = False
    driver: Driver | None = None  # to choose torch for
    must_suit: MustSuit = "one card"
    imported: tuple[str, ...] = ()  # as requirements, the server's own packages that a model with none imports

    def trees(self) -> list[str]:
        return [parcel_of(pin) for pin in (self.code, self.weights) if pin and pin.kind == "tree"]


class Download(msgspec.Struct, frozen=True):
    """All that is at an address."""

    address: str
    credentials: dict[str, str]
    pin: Pin | None = None  # without one, what is there now


@dataclass(frozen=True)
class Stock:
    kit: Kit
    environment: str | None
    programs: tuple[Program, ...]
    source: Source | None = None  # of a Python model, with the pod's paths
    is_makeshift: bool = False  # the packages that it seems to import could not be installed


def parcel_of(pin: Pin) -> str:
    if pin.kind == "hub":  # of one commit, models and `files` take different parts
        return f"downloads/{hashlib.sha256(msgspec.json.encode([pin.key, pin.origin], order='sorted')).hexdigest()}"
    return f"{'trees' if pin.kind == 'tree' else 'downloads'}/{pin.key}"
