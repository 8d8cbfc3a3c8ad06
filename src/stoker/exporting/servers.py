"""An endpoint's containers as any format has to start them, with no Stoker to tell them anything."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from stoker.core import platforms
from stoker.core.gpus.cards import Card
from stoker.core.models import vllm
from stoker.exporting.images import BUILT_IN, image_of
from stoker.exporting.pods import IN_A_POD, SHELL, cards_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.pools.planning import FILES, containers_of
from stoker.spec.choices import Platform
from stoker.spec.container import ContainerSpec
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import FilesReference, HubModel, PathModel, RemoteModel

Fetch = Callable[[FilesReference, str], str | None]  # has the format put files in a folder, or where it can: their path

_ALWAYS_HELD = IN_A_POD | BUILT_IN | {"model", "files", "containers", "engine", "platform", "port", "health"}
_IN_VLLMS_FLAGS = {"aliases", "dtype", "trust_remote_code"}
_IN_A_MODELS_IMAGE = _IN_VLLMS_FLAGS | {"task", "kernel", "threads", "hold_timeout", "predict_timeout", "start_timeout"}
_REASONS = {
    "schedule": "Only Stoker keeps hours.",
    "off_hours": "Only Stoker keeps hours.",
    "expires": "Nothing removes it.",
    "priority": "Only Stoker puts one endpoint to sleep for another.",
    "aliases": "They are names on Stoker's gateway.",
    "hold_timeout": "Requests are held by Stoker's gateway.",
    "sleep_route": "Nothing calls it, and nothing hides it from callers.",
    "wake_route": "Nothing calls it, and nothing hides it from callers.",
    "wake": "A container starts afresh.",
}


@dataclass(frozen=True)
class Server:
    name: str
    own: ContainerSpec  # with the endpoint's shared keys, and the variables that Stoker would set
    image: str | None  # None where the format builds it
    command: tuple[str, ...] | None
    args: tuple[str, ...] | None
    port: int | None
    health: str | None
    gpus: int


def servers_of(
    subject: Subject[EndpointSpec], remarks: Remarks, fetch: Fetch | None = None, is_for_a_cluster: bool = True
) -> list[Server]:
    """The one that takes the requests comes first."""
    spec, containers = subject.spec, containers_of(subject.spec)
    main, cards, files = platforms.main_container(spec), _cards(spec, remarks), _files(spec, remarks, fetch)
    servers = []
    for member in sorted(containers, key=lambda member: member != main):
        own = containers[member]
        port = _main_port(spec, own, remarks) if member == main else own.port
        health = (platforms.health_route(spec) if spec.is_server else "/health") if member == main else own.health
        is_built_in_place = own.build and not is_for_a_cluster and not subject.images.keys() & {"", member}
        image = None if is_built_in_place else image_of(subject, spec, own, remarks, member, is_for_a_cluster)
        env = _told(subject, port, files) | own.env
        own = own.model_copy(update={"env": {name: env[name] for name in env if name not in own.secrets}})
        command, args = _start(subject, own, cards, files)
        servers.append(Server(member or subject.name, own, image, command, args, port, health, cards * own.gpu))
    if isinstance(spec.model, HubModel) and spec.engine and not spec.volumes:
        remarks.note("vLLM downloads the model at each start. A volume at /root/.cache/huggingface would keep it.")
    if spec.is_server and not spec.is_in_containers:
        remarks.note("In a container the command has to listen on 0.0.0.0. Nothing reaches its 127.0.0.1.")
    return servers


def account_for_endpoint(
    spec: EndpointSpec, held: Collection[str], remarks: Remarks, reasons: Mapping[str, str] | None = None
) -> None:
    """`held` are the keys that this format has, beyond those that all have."""
    by_sort = _IN_VLLMS_FLAGS if spec.engine else () if spec.is_server else _IN_A_MODELS_IMAGE
    of_vllm = dict.fromkeys(("sleep_route", "wake_route"), "vLLM's sleep mode is left off.") if spec.engine else {}
    remarks.account_for(spec, {*_ALWAYS_HELD, *by_sort, *held}, reasons={**_REASONS, **of_vllm, **(reasons or {})})


def lose_sleep(spec: EndpointSpec, remarks: Remarks, what: str) -> None:
    """Sleep is Stoker's default, so it is lost even where no key asks for it."""
    holds = "" if spec.gpu.count == 0 else ", so it holds its GPU round the clock"
    if spec.schedule:
        remarks.lose("schedule", f"{what} keeps no hours{holds}.")
    if spec.sleep_after != math.inf and not spec.replicas.min and (spec.sleep_after or not spec.schedule):
        remarks.lose("sleep_after", f"{what} never sleeps{holds}. `--to kserve` scales to zero.")


def _cards(spec: EndpointSpec, remarks: Remarks) -> int:
    is_sklearn = isinstance(spec.model, PathModel) and spec.model.path.lower().endswith(".joblib")
    return 0 if is_sklearn and spec.gpu.is_auto else cards_of(spec, remarks)


def _main_port(spec: EndpointSpec, own: ContainerSpec, remarks: Remarks) -> int:
    if spec.engine:
        return vllm.port(spec)
    told = own.env.get("PORT", "")
    if port := spec.port or own.port or (int(told) if told.isdecimal() and 0 < int(told) < 65536 else None):
        return port
    if spec.is_in_containers and not (spec.platform or own.run):
        remarks.note(f"The image is taken to listen on {platforms.USUAL_PORT}. If it does not, set `port`.")
    return platforms.USUAL_PORT


def _files(spec: EndpointSpec, remarks: Remarks, fetch: Fetch | None) -> str | None:
    """Their path in a container, unless its image holds them or it fetches them itself."""
    key, files = (
        ("model", spec.model) if spec.engine and not isinstance(spec.model, HubModel) else ("files", spec.files)
    )
    if not spec.is_in_containers or not isinstance(files, HubModel | PathModel | RemoteModel):
        return None
    folder = platforms.SAGEMAKER_MODEL_FOLDER if spec.platform is Platform.SAGEMAKER else FILES
    if fetched := fetch and fetch(files, folder):
        return fetched
    remarks.lose(key, f"Nothing fetches these files. Add a volume that has them at {folder}.")
    return folder


def _told(subject: Subject[EndpointSpec], port: int | None, files: str | None) -> dict[str, str]:
    spec = subject.spec
    if spec.engine:
        return {"VLLM_NO_USAGE_STATS": "1"}
    if not spec.is_server:
        return {}
    told = {"PORT": str(port or ""), "STOKER_FILES": files or ""}
    return {name: value for name, value in told.items() if value} | platforms.variables(
        spec, subject.name, port or 0, files
    )


def _start(
    subject: Subject[EndpointSpec], own: ContainerSpec, cards: int, files: str | None
) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    spec = subject.spec
    if own.run:
        return SHELL, (own.run,)
    if not spec.engine:
        return None, own.args or (platforms.SAGEMAKER_ARGUMENTS if spec.platform is Platform.SAGEMAKER else None)
    hub = spec.model if isinstance(spec.model, HubModel) else HubModel(files or "")
    revision = ("--revision", hub.revision) if hub.revision else ()
    # Its sleep mode would open routes that only Stoker's gateway hides.
    awake = spec.model_copy(update={"sleep_route": None, "args": (*revision, *(spec.args or ()))})
    several = [Card("", "", None)] * cards if cards > 1 else []  # for one, its own defaults are Stoker's
    words = vllm.arguments(awake, subject.name, hub.repository, (), several, None)
    return words[:2], words[2:]
