"""`kind: kubernetes`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, InstanceOf

from stoker.spec.affinity import read_affinity
from stoker.spec.container import parse_image
from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.gpu import MOST_CARDS, count_and_kind, is_of_type, parse_gpu
from stoker.spec.names import parse_name
from stoker.spec.placing import (
    TOLERATIONS_SHAPE,
    Toleration,
    parse_label_key,
    parse_object_name,
    read_selector,
    read_tolerations,
)
from stoker.spec.pool import POOL_SLIPS, PoolKind, PoolSpec
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import matching, read_integer, read_list, read_text
from stoker.spec.units import parse_size

_parse_context = matching(r"[^\x00-\x1f]{1,253}", "a context. `kubectl config get-contexts` lists them")
_SELECTOR_SHAPE = shapes.either({"type": "object", "additionalProperties": shapes.SCALAR}, shapes.TEXT)
_NAMED_SHAPE = shapes.either(shapes.SCALAR, {"type": "object", "required": ["name"]})


@dataclass(frozen=True)
class SharedGpus:
    count: int = 1
    type: str | None = None  # in upper case


def _read_names(value: object) -> tuple[str, ...]:
    """Also as a pod's spec lists them."""
    return read_list(
        value, lambda each: parse_object_name(read_text(each.get("name") if isinstance(each, dict) else each))
    )


def _parse_resource(text: str) -> str:
    if "/" not in (resource := parse_label_key(text)):
        raise SpecError(f"{shown(text)} lacks its domain. Write it as in nvidia.com/gpu or nvidia.com/mig-1g.10gb.")
    return resource


def _parse_registry(text: str) -> str:
    prefix = text.strip().rstrip("/")
    with suppress(SpecError):
        parse_image(f"{prefix}/name")
        return prefix
    raise SpecError(f"{shown(text)} is not a place in a registry. Write it as in example.com/acme.")


def _read_hosts(value: object) -> tuple[str, ...]:
    return read_list(value, lambda each: _parse_registry(read_text(each)).partition("/")[0])


def _parse_shared(text: str) -> SharedGpus:
    if text.strip().isdecimal():
        return SharedGpus(read_integer(text, 1, MOST_CARDS))
    count, kind = count_and_kind(text.strip())
    if re.fullmatch(r"[0-9.]+\s*([kmgt]i?b?)?|[+-].*", kind, re.IGNORECASE):
        raise SpecError(f"{shown(text)} is not a number of cards, or a number with a type. Write it as in 2 or 2xL4.")
    return SharedGpus(read_integer(count, 1, MOST_CARDS), next(iter(parse_gpu({"type": kind}).types)))


def _name(description: str) -> Key:
    return fields.text(parse_object_name, description)


class KubernetesPoolSpec(PoolSpec):
    context: Annotated[
        str | None,
        fields.text(
            _parse_context,
            "In the server's kubeconfig. By default, the cluster that the server is in, or else the current context.",
        ),
    ] = None
    namespace: Annotated[str | None, fields.text(parse_name, "By default, the context's or the server's own.")] = None
    node_selector: Annotated[
        dict[str, str],
        Key(read_selector, _SELECTOR_SHAPE, "Labels that a node must have: `{pool: gpu}` or `pool=gpu`."),
    ] = Field(default_factory=dict)
    affinity: Annotated[dict[str, Any], Key(read_affinity, {"type": "object"}, "As in a pod's spec.")] = Field(
        default_factory=dict
    )
    tolerations: Annotated[
        tuple[InstanceOf[Toleration], ...],
        Key(read_tolerations, TOLERATIONS_SHAPE, "As in a pod's spec, or taints such as sku=gpu:NoSchedule."),
    ] = ()
    runtime_class: Annotated[str | None, _name("The RuntimeClass of pods that have a GPU.")] = None
    service_account: Annotated[str | None, _name("The pods' ServiceAccount.")] = None
    pull_secrets: Annotated[
        tuple[str, ...],
        Key(
            _read_names,
            shapes.either(_NAMED_SHAPE, shapes.list_of(_NAMED_SHAPE)),
            "Secrets of the namespace that give access to images.",
        ),
    ] = ()
    run_as_user: Annotated[
        int | None,
        fields.integer(
            1,
            2**31 - 1,
            "The user id of every container, as the restricted Pod Security level needs. By default, each image's own.",
        ),
    ] = None
    gpu_resource: Annotated[
        str,
        fields.text(
            _parse_resource, "What a pod asks for, such as nvidia.com/mig-1g.10gb. By default, nvidia.com/gpu."
        ),
    ] = "nvidia.com/gpu"
    shared_gpus: Annotated[
        InstanceOf[SharedGpus],
        fields.text(
            _parse_shared, "The most cards for Python models' shares: 2, or with their type 2xL4. By default, 1."
        ),
    ] = SharedGpus()
    stop_after: Annotated[
        float, fields.duration("How long a shared card's pod stays once all of its models sleep. By default, 10m.")
    ] = 600.0
    queue: Annotated[str | None, _name("A Kueue LocalQueue, for jobs.")] = None
    runtime_image: Annotated[
        str | None,
        fields.text(
            parse_image, "Stoker's own image, in a registry that the nodes can pull from. By default, the Helm chart's."
        ),
    ] = None
    registry: Annotated[
        str | None, fields.text(_parse_registry, "Where images from `build` are pushed, such as example.com/acme.")
    ] = None
    insecure_registries: Annotated[
        tuple[str, ...], Key(_read_hosts, shapes.ONE_OR_MORE, "Registries that the server may read without TLS.")
    ] = ()
    storage: Annotated[
        int | None,
        fields.text(
            parse_size,
            "The size of a volume for code, weights, environments and outputs. By default, a node's own disk is used.",
            shapes.SIZE,
        ),
    ] = None
    storage_class: Annotated[str | None, _name("For the volumes that Stoker makes. By default, the cluster's.")] = None
    volume_size: Annotated[
        int, fields.text(parse_size, "Of a notebook's volume or a named one. By default, 20GiB.", shapes.SIZE)
    ] = 20 << 30
    env: Annotated[dict[str, str], fields.variables("For every workload, as for a proxy or a mirror.")] = Field(
        default_factory=dict
    )

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name != "cards"}


KUBERNETES_KEYS = Keys(
    "a Kubernetes pool",
    "kind: kubernetes",
    KubernetesPoolSpec.file_keys(),
    POOL_SLIPS
    | {
        "context": "cluster kubeconfig",
        "node_selector": "selector labels",
        "tolerations": "taints",
        "runtime_class": "runtimeClassName",
        "service_account": "serviceAccountName",
        "pull_secrets": "imagePullSecrets",
        "storage_class": "storageClassName",
        "shared_gpus": "cards gpus",
        "runtime_image": "image",
        "queue": "kueue",
    },
)


def _check_simulation(values: dict[str, Any], found: Collector) -> None:
    wanted, simulated = values.get("shared_gpus", SharedGpus()).type, values.get("simulate_gpus", ())
    if wanted and simulated and not any(is_of_type(name, wanted) for name, _ in simulated):
        found.add(f"`simulate_gpus` has no card of type {wanted}. Change one of the two.", "shared_gpus")


KUBERNETES = PoolKind(KubernetesPoolSpec, KUBERNETES_KEYS, check=_check_simulation)
