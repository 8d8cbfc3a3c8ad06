"""Writes a task's pod, its Job, and a gang's Service. Nothing here has an effect."""

import base64
import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stoker.core.gpus.cards import cards_in_pod
from stoker.core.gpus.shares import share_variables
from stoker.core.pods.draft import Draft, Part
from stoker.core.queue.destinations import gpus_of
from stoker.pod.kit import ROOT, Kit
from stoker.pod.task.messages import CHARGE, HOME, INDEX, KEPT, PASSWORD, PEERS, READY, SHELL, WORDS, Charge, Muster
from stoker.pools.interface import Blueprint
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.depot.objects import RUNTIME_PYTHON
from stoker.pools.kubernetes.images import ALONE, PodImages
from stoker.pools.planning import CACHE, containers_of, uses_the_cache
from stoker.pools.tasks import Order
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.task import TaskSpec
from stoker.spec.volumes import Volume

TASK, CREW = "task", "stoker.dev/crew"  # the role, and the label that names a crew
KEEPER, GATHERER = "stoker-keeper", "stoker-gather"
JOB_NAME, JOB_INDEX = "batch.kubernetes.io/job-name", "batch.kubernetes.io/job-completion-index"
QUEUE = "kueue.x-k8s.io/queue-name"
DATA = f"{HOME}/data"
_SCRATCH = f"{HOME}/scratch"
MASKED = "masked"
PROGRAM = (RUNTIME_PYTHON, "-I", "-m", "stoker.pod.task")

_INSIDE = "/mnt/stoker"
_PROJECT = f"{_INSIDE}/project"
_HAND_IN_SECONDS = 3600  # the kubelet kills the keeper this long after the task's own grace
_GATHERING_SECONDS = 1800  # for when there is no server to call a gang off
_LONGEST_GRACE = 10**8
_REQUESTS, _LIMITS = {"cpu": "10m", "memory": "64Mi"}, {"cpu": "1", "memory": "512Mi"}


@dataclass(frozen=True)
class Post:
    """The pods of one Job."""

    name: str
    crew: str
    spec: TaskSpec
    blueprint: Blueprint
    order: Order  # that of the first
    parcels: Sequence[str]  # under which each hands in
    muster: tuple[Sequence[str], int, str] | None = None  # all ranks' hosts, the rank of the first, and a password


def short_name(variable: str) -> str:
    return variable.removeprefix("STOKER_").lower()


def places_of(order: Order) -> dict[str, str]:
    """Where the task finds each folder, by its variable."""
    return {
        variable: f"{_INSIDE if folder.volume or folder.is_read_only else KEPT}/{short_name(variable)}"
        for variable, folder in order.folders.items()
    }


def copies_of(order: Order) -> dict[str, str]:
    """Where the depot is to put those that are copied."""
    return {
        variable: f"{f'{HOME}/given' if folder.is_read_only else KEPT}/{short_name(variable)}"
        for variable, folder in order.folders.items()
        if not folder.volume
    }


def kept_by(order: Order) -> dict[str, str]:
    folders = order.folders.items()
    return {
        short_name(name): str(each.path.absolute()) for name, each in folders if not (each.volume or each.is_read_only)
    }


def draft_of(post: Post, kit: Kit, images: PodImages | None, runtime_image: str) -> Draft:
    """Without the mounts of its kit, which `with_mounts` adds once the depot has had its say."""
    order, main = post.order, _main(post, kit, images, runtime_image)
    first = [_keeper(post, kit, runtime_image, is_beside_a_stranger=images is not None)]
    if post.muster:
        first[:0] = _before_a_gang(post.muster, main, runtime_image, pulls_first=bool(images and main.command))
    return Draft(
        *(post.name, TASK, post.blueprint.name, post.spec, (main,), tuple(first), {CREW: post.crew}),
        grace=min(order.grace, _LONGEST_GRACE) + _HAND_IN_SECONDS,
        login=images.login if images else None,
        extra={"shareProcessNamespace": True} | ({"subdomain": post.crew} if post.muster else {}),
    )


def with_mounts(draft: Draft, post: Post, kit: Kit) -> Draft:
    """Shows the task its folders where one machine does."""
    [main], spec, places = draft.parts, post.spec, places_of(post.order)
    mounts = main.extra["volumeMounts"]
    volume = next(mount["name"] for mount in mounts if mount["mountPath"] == ROOT)
    read = {places[variable]: copy for variable, copy in copies_of(post.order).items() if places[variable] != copy}
    read |= {each.target: f"{kit.folder}/{each.source}" for each in spec.volumes if each.kind == "project"}
    written = {}
    if post.blueprint.spec.is_in_containers:
        written = {each.path: f"{DATA}/{each.place}" for each in spec.data if each.path.startswith("/")}
        written |= {_PROJECT: _code_in(kit), CACHE: f"{HOME}/cache"}
    own = {each.target for each in main.volumes}
    added = [
        {"name": volume, "mountPath": at, "subPath": posixpath.relpath(source, ROOT), "readOnly": at in read}
        for at, source in (written | read).items()
        if at not in own
    ]
    return replace(draft, parts=(replace(main, extra=main.extra | {"volumeMounts": [*mounts, *added]}),))


def job_of(post: Post, template: Object, queue: str | None) -> Object:
    """Stoker makes the retries. The first pod that fails has the cluster stop the others, even with no server."""
    count, labels = len(post.parcels), template["metadata"]["labels"]
    spec = {"completionMode": "Indexed", "completions": count, "parallelism": count, "backoffLimit": 0}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": post.name, "labels": labels | ({QUEUE: queue} if queue else {})},
        "spec": spec | {"suspend": bool(queue), "template": template},
    }


def service_of(crew: str, labels: Mapping[str, str]) -> Object:
    """The ranks have to find each other before any is ready."""
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {CREW: crew}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": crew, "labels": dict(labels)}, "spec": spec}


def mask_name(crew: str) -> str:
    return f"{crew}-mask"


def mask_of(crew: str, labels: Mapping[str, str], values: Sequence[str]) -> Object:
    """What the next server has to keep out of its logs."""
    metadata, data = {"name": mask_name(crew), "labels": dict(labels)}, base64.b64encode(json.dumps(values).encode())
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {MASKED: data.decode()}}


def saying(word: str) -> tuple[str, ...]:
    """A command that tells the keeper. It does not block, even if there is none."""
    return "/bin/sh", "-c", f"echo {word} 1<>{WORDS}"


def _main(post: Post, kit: Kit, images: PodImages | None, runtime_image: str) -> Part:
    spec, order, blueprint = post.spec, post.order, post.blueprint
    run, gpus, gang = order.run or spec.run, gpus_of(spec), order.gang.variables if order.gang else {}
    env = {"PYTHONUNBUFFERED": "1", **share_variables(spec.gpu.memory)}
    extra: Object = {"workingDir": _PROJECT if images else _code_in(kit)} if run else {}
    if images:
        env |= {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility"} if gpus else {}
        if uses_the_cache(blueprint.spec, containers_of(blueprint.spec)[""], images.image()):
            env["HF_HOME"] = f"{CACHE}/huggingface"
        env = {variable: value for variable, value in env.items() if variable not in images.image().variables}
        extra["imagePullPolicy"] = images.pull_policy()
    told = places_of(order) | {"STOKER_SCRATCH": _SCRATCH} | ({"STOKER_DATA": DATA} if spec.data else {})
    if not gpus or blueprint.pool.simulate_gpus:  # of real cards, the node shows it only its own
        told["CUDA_VISIBLE_DEVICES"] = ",".join(cards_in_pod(post.name, gpus, True))
    env = {name: value for name, value in (env | spec.env | kit.variables | told).items() if name not in gang}
    hidden = {**blueprint.secrets, **order.variables}
    if gang:  # a kubelet expands each variable by those before it
        extra["env"] = [_index(), *({"name": name, "value": each} for name, each in {PEERS: post.crew, **gang}.items())]
    places = places_of(order)
    named = (
        Volume("named", each.volume, places[at], each.is_read_only) for at, each in order.folders.items() if each.volume
    )
    return Part(
        name=ALONE,
        image=images.reference() if images else runtime_image,
        command=("/bin/sh", "-c", SHELL, run) if run else None,
        args=None if run else spec.args,
        env=env,
        secrets={name: value for name, value in hidden.items() if name not in gang and name not in told},
        gpus=gpus,
        cpu=spec.cpu,
        memory=spec.memory,
        volumes=(*(each for each in spec.volumes if each.kind != "project"), *named),
        cap_add=spec.cap_add,
        extra=extra,
    )


def _keeper(post: Post, kit: Kit, runtime_image: str, is_beside_a_stranger: bool) -> Part:
    """It has to signal the task and read its files, so it is the same user, or else root."""
    order, pool = post.order, post.blueprint.pool
    assert isinstance(pool, KubernetesPoolSpec)
    watched = order.watched and f"{copies_of(order)[order.watched[0]]}/{order.watched[1]}"
    data = (f"{DATA}/{each.place}" for each in post.spec.data)
    folders = [_code_in(kit), f"{HOME}/cache", _SCRATCH, *data, *copies_of(order).values()]
    charge = Charge(order.timeout, order.grace, folders, list(post.parcels) if kept_by(order) else [], watched)
    # The kubelet starts the task only once this hook has returned.
    until_ready = ("/bin/sh", "-c", f"until [ -e {READY} ]; do sleep 0.02; done")
    hooks = {"postStart": {"exec": {"command": until_ready}}, "preStop": {"exec": {"command": saying("leaving")}}}
    extra = {"restartPolicy": "Always", "lifecycle": hooks, "env": [_index()]}
    limited = {"cpu": post.spec.cpu, "memory": post.spec.memory}  # a quota wants those of every container, or of none
    extra["resources"] = {"requests": _REQUESTS, "limits": {name: _LIMITS[name] for name in limited if limited[name]}}
    if is_beside_a_stranger and not pool.run_as_user:
        extra["securityContext"] = {"runAsUser": 0}
    return Part(KEEPER, runtime_image, (*PROGRAM, "keep"), env={CHARGE: json.dumps(charge)}, extra=extra)


def _before_a_gang(
    muster: tuple[Sequence[str], int, str], main: Part, runtime_image: str, pulls_first: bool
) -> list[Part]:
    hosts, first, password = muster
    env = {CHARGE: json.dumps(Muster(list(hosts), first, _GATHERING_SECONDS))}
    command, amounts = (*PROGRAM, "gather"), (0, main.cpu, main.memory)  # these add nothing to what the pod asks for
    gatherer = Part(
        GATHERER, runtime_image, command, None, env, {PASSWORD: password}, *amounts, extra={"env": [_index()]}
    )
    if not pulls_first:
        return [gatherer]
    pulling = {"imagePullPolicy": main.extra["imagePullPolicy"]}
    return [Part("stoker-pull", main.image, ("/bin/sh", "-c", ":"), None, {}, {}, *amounts, extra=pulling), gatherer]


def _index() -> Object:
    return {"name": INDEX, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{JOB_INDEX}']"}}}


def _code_in(kit: Kit) -> str:
    return kit.folder or f"{HOME}/project"
