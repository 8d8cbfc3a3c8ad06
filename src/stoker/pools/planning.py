"""Turns an endpoint's spec into a plan for its containers. Nothing here has an effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stoker.core import platforms
from stoker.core.gpus.cards import Card
from stoker.core.gpus.shares import share_variables
from stoker.core.models import vllm
from stoker.host.containers.image import Image
from stoker.host.containers.plan import Member, Mount, Plan
from stoker.host.health import Probe
from stoker.pools.interface import Blueprint
from stoker.spec.choices import Ipc, Platform
from stoker.spec.container import ContainerSpec
from stoker.spec.endpoint import EndpointSpec

FILES, CACHE = "/mnt/stoker/files", "/mnt/stoker/cache"
GRACE_SECONDS = 10
_CACHE_VARIABLES = {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "XDG_CACHE_HOME"}

# A shell neither passes SIGTERM on nor waits after it. The outer one sends it to all, and both wait for their children.
_SHELL = """trap 'trap "" TERM; kill -TERM 0; wait; exit 143' TERM; /bin/sh -c "trap exit TERM; $0" & wait $!"""


@dataclass(frozen=True)
class Prepared:
    """What one container needs of this machine, now that it is in place."""

    image: Image
    mounts: tuple[Mount, ...]
    files: str | None  # as it sees them


def containers_of(spec: EndpointSpec) -> dict[str, ContainerSpec]:
    """By name, each with what the endpoint says for all. One that is alone has an empty name."""
    image = spec.image or (vllm.IMAGE if spec.engine else None)
    alone = ContainerSpec(image=image, build=spec.build, run=spec.run, args=spec.args)
    return {name: _with_shared_keys(container, spec) for name, container in (spec.containers or {"": alone}).items()}


def uses_the_cache(spec: EndpointSpec, container: ContainerSpec, image: Image) -> bool:
    """Not where it has a cache of its own, which may hold its model. A platform's image often has."""
    names_one = _CACHE_VARIABLES & {*image.variables, *container.env, *container.secrets}
    mounts_one = any(".cache" in volume.target.split("/") for volume in container.volumes)
    return not (names_one or mounts_one or spec.platform)


def plan_for(
    blueprint: Blueprint, prepared: Mapping[str, Prepared], cards: Sequence[Card], share: int | None, host_memory: int
) -> Plan:
    spec, containers, main = blueprint.spec, containers_of(blueprint.spec), platforms.main_container(blueprint.spec)
    ports = {name: container.port for name, container in containers.items()}
    ports[main] = port = _main_port(spec, containers[main], prepared[main].image)
    probes = [Probe(port, platforms.health_route(spec), main or None)]
    probes += [Probe(c.port, c.health, name) for name, c in containers.items() if name != main and c.port and c.health]
    members = (
        member_for(
            blueprint, name, each, prepared[name], ports[name], *((tuple(cards), share) if each.gpu else ((), None))
        )
        for name, each in containers.items()
    )
    return Plan(
        members=tuple(members),
        probes=tuple(probes),
        shm=shared_memory(spec, host_memory),
        memory=spec.memory,
        cpu=spec.cpu,
        grace=platforms.GRACE_SECONDS if spec.platform else GRACE_SECONDS,
    )


def shared_memory(spec: EndpointSpec, host_memory: int) -> int | None:
    """By default as large as a machine's own. It takes memory only as it is filled."""
    return None if spec.ipc is Ipc.HOST else spec.shm or spec.memory or host_memory // 2


def _with_shared_keys(container: ContainerSpec, spec: EndpointSpec) -> ContainerSpec:
    volumes = {volume.target: volume for volume in (*spec.volumes, *container.volumes)}
    shared = {
        "env": {name: value for name, value in spec.env.items() if name not in container.secrets} | container.env,
        "secrets": {name: key for name, key in spec.secrets.items() if name not in container.env} | container.secrets,
        "volumes": tuple(volumes.values()),
        "cap_add": tuple(dict.fromkeys((*spec.cap_add, *container.cap_add))),
    }
    return container.model_copy(update=shared)


def _main_port(spec: EndpointSpec, container: ContainerSpec, image: Image) -> int:
    if spec.engine:
        return vllm.port(spec)
    told = container.env.get("PORT", "")
    if named := spec.port or container.port or (int(told) if told.isdecimal() else None):
        return named
    return image.ports[0] if image.ports and platforms.USUAL_PORT not in image.ports else platforms.USUAL_PORT


def member_for(
    blueprint: Blueprint,
    name: str,
    container: ContainerSpec,
    prepared: Prepared,
    port: int | None,
    cards: tuple[Card, ...],
    share: int | None,
) -> Member:
    spec, image = blueprint.spec, prepared.image
    if container.run:
        arguments: tuple[str, ...] = ("-c", _SHELL, container.run)
    elif spec.engine:
        arguments = vllm.arguments(spec, blueprint.name, prepared.files or "", image.entrypoint, cards, share)
    else:
        arguments = container.args or (platforms.SAGEMAKER_ARGUMENTS if spec.platform is Platform.SAGEMAKER else ())
    # What the image sets for itself stays.
    defaults = {"PYTHONUNBUFFERED": "1"} | share_variables(share)
    defaults |= {"HF_HOME": f"{CACHE}/huggingface"} if uses_the_cache(spec, container, image) else {}
    defaults |= {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"} if cards else {}
    defaults |= vllm.variables(spec, CACHE) if spec.engine else {}
    told = {"PORT": port, "STOKER_FILES": prepared.files}
    env = {
        **{variable: value for variable, value in defaults.items() if variable not in image.variables},
        **{variable: str(value) for variable, value in told.items() if value},
        **platforms.variables(spec, blueprint.name, port or 0, prepared.files),
        **container.env,
    }
    return Member(
        name=name,
        image=image.id,
        entrypoint="/bin/sh" if container.run else None,
        arguments=arguments,
        env={variable: value for variable, value in env.items() if variable not in container.secrets},
        secrets={variable: blueprint.secrets_by_name[secret] for variable, secret in container.secrets.items()},
        mounts=prepared.mounts,
        cap_add=container.cap_add,
        cards=cards,
        has_own_init=not container.run and image.entrypoint[:1] in (("/init",), ("/sbin/init",)),  # s6 and systemd
    )
