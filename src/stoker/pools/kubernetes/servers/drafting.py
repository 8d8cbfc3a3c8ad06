"""Turns an endpoint's spec into the draft of a replica's pod. Nothing here has an effect."""

import posixpath
from dataclasses import replace

from stoker.core import platforms
from stoker.core.gpus.cards import Card, cards_in_pod
from stoker.core.gpus.shares import share_variables
from stoker.core.pods.draft import Draft, Part
from stoker.facts.cards import card_named
from stoker.host.containers.plan import Member
from stoker.host.health import Probe
from stoker.host.remote.contents import is_archive
from stoker.pod.kit import ROOT, Kit
from stoker.pools.interface import Blueprint
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.depot.objects import RUNTIME_PYTHON
from stoker.pools.kubernetes.images import ALONE, PodImages
from stoker.pools.kubernetes.servers.record import REVISION, SERVER, Record
from stoker.pools.planning import CACHE, FILES, GRACE_SECONDS, Prepared, containers_of, plan_for, uses_the_cache
from stoker.spec.choices import Platform
from stoker.spec.container import ContainerSpec
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin

_CACHE_VOLUME = "stoker-cache"
_UNPACKED = f"{ROOT}/unpacked"


def needs_code(spec: EndpointSpec) -> bool:
    volumes = (volume for each in containers_of(spec).values() for volume in each.volumes)
    return not spec.is_in_containers or any(volume.kind == "project" for volume in volumes)


def needs_a_kit(spec: EndpointSpec) -> bool:
    return bool(spec.model or spec.files) or needs_code(spec)


def command_draft(name: str, blueprint: Blueprint, kit: Kit, runtime_image: str) -> tuple[Draft, Record]:
    spec, cards = blueprint.spec, cards_of(name, blueprint)
    told = spec.env.get("PORT", "")
    port = spec.port or (int(told) if told.isdecimal() else platforms.USUAL_PORT)
    env = {
        "PYTHONUNBUFFERED": "1",
        **share_variables(spec.gpu.memory),
        **spec.env,
        **kit.variables,
        **({"STOKER_FILES": kit.weights} if kit.weights else {}),
        **_card_variables(cards),
        "PORT": str(port),
    }
    # Not by the PATH, on which its own environment comes first.
    command = (RUNTIME_PYTHON, "-I", "-m", "stoker.pod.command", spec.run or "")
    extra = {"workingDir": kit.folder} if kit.folder else {}
    amounts = (len(cards), spec.cpu, spec.memory)
    part = Part(ALONE, runtime_image, command, None, env, blueprint.secrets, *amounts, extra=extra)
    record = _record(blueprint, ("",), (Probe(port, spec.health),), GRACE_SECONDS, cards)
    return _draft(name, blueprint, record, (part,)), record


def containers_draft(name: str, blueprint: Blueprint, kit: Kit | None, images: PodImages) -> tuple[Draft, Record]:
    """Without the mounts of its kit, which `with_mounts` adds once the depot has had its say."""
    spec, cards, containers = blueprint.spec, cards_of(name, blueprint), containers_of(blueprint.spec)
    seen_at = _files(blueprint, kit)[2] if kit and kit.weights else None
    prepared = {member: Prepared(images.image(member), (), seen_at) for member in containers}
    plan = plan_for(blueprint, prepared, cards, spec.gpu.memory, 0)
    parts = tuple(_part(member, containers[member.name], spec, images) for member in plan.members)
    # Then the pod's own first process reaps orphans, and a server with no handler for SIGTERM is ended by it.
    may_be_init = (each.has_own_init or not (each.entrypoint or images.config(each.name)) for each in plan.members)
    extra: Object = {} if any(may_be_init) else {"shareProcessNamespace": True}
    if any("volumeMounts" in part.extra for part in parts):
        extra["volumes"] = [{"name": _CACHE_VOLUME, "emptyDir": {}}]
    record = _record(blueprint, tuple(containers), plan.probes, plan.grace, cards)
    return replace(_draft(name, blueprint, record, parts), login=images.login, extra=extra), record


def with_mounts(draft: Draft, blueprint: Blueprint, kit: Kit, runtime_image: str) -> Draft:
    """Shows each container its files and the project's volumes where one machine does."""
    whole = next(mount for mount in draft.parts[0].extra["volumeMounts"] if mount["mountPath"] == ROOT)
    files = {target: source for source, target, _ in [_files(blueprint, kit)]} if kit.weights else {}

    def mounted(part: Part, container: ContainerSpec) -> Part:
        own = {each.target: f"{kit.folder}/{each.source}" for each in container.volumes if each.kind == "project"}
        sources = {at: source for at, source in files.items() if all(at != each.target for each in part.volumes)} | own
        mounts = [
            {"name": whole["name"], "mountPath": at, "subPath": posixpath.relpath(source, ROOT), "readOnly": True}
            for at, source in sources.items()
        ]
        return replace(part, extra=part.extra | {"volumeMounts": [*part.extra["volumeMounts"], *mounts]})

    draft = replace(draft, parts=tuple(map(mounted, draft.parts, containers_of(blueprint.spec).values())))
    if _UNPACKED not in files.values():
        return draft
    command = (RUNTIME_PYTHON, "-I", "-m", "stoker.pod.unpacking", kit.weights or "", _UNPACKED)
    unpacker = Part("stoker-unpack", runtime_image, command, extra={"volumeMounts": [whole]})
    return replace(draft, first=(*draft.first, unpacker))


def cards_of(pod: str, blueprint: Blueprint) -> list[Card]:
    """A share takes one unit of the pool's resource, which may be a part of a card."""
    gpu, pool = blueprint.spec.gpu, blueprint.pool
    sizes = {kind.memory_bytes if (kind := card_named(name)) else None for name in gpu.types}
    sizes = sizes or {memory for _, memory in pool.simulate_gpus}
    is_sure = len(sizes) == 1 and "/mig-" not in getattr(pool, "gpu_resource", "")
    ids = cards_in_pod(pod, 1 if gpu.count is None else gpu.count, bool(pool.simulate_gpus))
    memory = sizes.pop() if is_sure else None
    return [Card(card, "GPU", memory, at, is_simulated=bool(pool.simulate_gpus)) for at, card in enumerate(ids)]


def _draft(name: str, blueprint: Blueprint, record: Record, parts: tuple[Part, ...]) -> Draft:
    labels = {REVISION: blueprint.revision}
    return Draft(name, SERVER, blueprint.name, blueprint.spec, parts, (), labels, record.notes, record.grace)


def _record(
    blueprint: Blueprint, members: tuple[str, ...], probes: tuple[Probe, ...], grace: int, cards: list[Card]
) -> Record:
    return Record(blueprint.name, blueprint.revision, members, probes, grace, tuple(card.id for card in cards))


def _part(member: Member, container: ContainerSpec, spec: EndpointSpec, images: PodImages) -> Part:
    command: tuple[str, ...] | None = (member.entrypoint,) if member.entrypoint else None
    args = member.arguments or None
    if spec.engine and images.config(member.name) is None:  # they start with `vllm serve`, as its entry point may too
        command, args = args, None
    extra: Object = {"imagePullPolicy": images.pull_policy(member.name)}
    has_own = any(volume.target == CACHE for volume in container.volumes)
    if not has_own and (spec.engine or uses_the_cache(spec, container, images.image(member.name))):
        extra["volumeMounts"] = [{"name": _CACHE_VOLUME, "mountPath": CACHE}]
    return Part(
        *(member.name or ALONE, member.image, command, args),
        env=member.env | _card_variables(list(member.cards)),
        secrets=member.secrets,
        gpus=len(member.cards),
        cpu=spec.cpu,
        memory=spec.memory,
        volumes=tuple(volume for volume in container.volumes if volume.kind != "project"),
        cap_add=member.cap_add,
        extra=extra,
        needs_login=images.needs_login(member.name),
    )


def _card_variables(cards: list[Card]) -> dict[str, str]:
    """Of real cards, the node shows it only its own."""
    if cards and not cards[0].is_simulated:
        return {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(card.id for card in cards)}


def _files(blueprint: Blueprint, kit: Kit) -> tuple[str, str, str]:
    """The folder that is mounted, where that is, and the path that the container is told."""
    pin: Pin | None = blueprint.pins.model if blueprint.spec.engine else blueprint.pins.files
    is_sagemaker = blueprint.spec.platform is Platform.SAGEMAKER
    target, weights = platforms.SAGEMAKER_MODEL_FOLDER if is_sagemaker else FILES, kit.weights or ""
    if not (pin and pin.entry):
        return weights, target, target
    if is_sagemaker and is_archive(pin.entry):
        return _UNPACKED, target, target
    return posixpath.dirname(weights), target, f"{target}/{posixpath.basename(weights)}"
