"""An endpoint as a Compose file."""

import os.path
import shlex
from typing import Any

from stoker.core.pods.draft import Object
from stoker.exporting.pods import said
from stoker.exporting.pool_keys import account_for_pool
from stoker.exporting.remarks import Remarks
from stoker.exporting.server_pods import grace_of, whole_seconds
from stoker.exporting.servers import Server, account_for_endpoint, lose_sleep, servers_of
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import PROBE_SECONDS
from stoker.manifests.writing import as_yaml
from stoker.spec.choices import Ipc, Platform
from stoker.spec.container import BuildSpec
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import FilesReference, PathModel
from stoker.spec.volumes import Volume

_USUAL_SHM = 8 << 30  # the engine's own is 64 MiB. It takes memory only as it is filled
_ASK = "import sys, urllib.request as web; web.urlopen(sys.argv[1])"
_REASONS = {
    "replicas": "One replica runs: Compose has nothing to spread requests over more.",
    "start_timeout": "Without `health`, nothing can tell that it has started.",
    "predict_timeout": "Compose marks a container as unhealthy, and leaves it running.",
}


def write(subject: Subject[EndpointSpec], remarks: Remarks) -> str:
    spec, files = subject.spec, list[Volume]()

    def fetch(reference: FilesReference, folder: str) -> str | None:
        if not isinstance(reference, PathModel) or ":" in reference.path:
            return None
        path = os.path.expanduser(reference.path)
        is_file = (subject.folder / path).is_file()
        if is_file and spec.platform is Platform.SAGEMAKER:  # which Stoker would unpack
            return None
        target = f"{folder}/{path.rpartition('/')[2]}" if is_file else folder
        files.append(Volume("host" if path.startswith("/") else "project", path, target, True))
        return target

    servers = servers_of(subject, remarks, fetch, is_for_a_cluster=False)
    services = {each.name: _service(subject, each, servers, files, remarks) for each in servers}
    volumes = [*files, *(volume for each in servers for volume in each.own.volumes)]
    _remark(subject, servers, volumes, remarks)
    named = {each.source: {"name": each.source} for each in volumes if each.kind == "named"}  # as Stoker names them
    return as_yaml(said({"services": services, "volumes": named}))


def _service(
    subject: Subject[EndpointSpec], server: Server, group: list[Server], files: list[Volume], remarks: Remarks
) -> Object:
    spec, own, pool = subject.spec, server.own, subject.cluster_of(subject.spec)
    env = {**pool.env, **own.env, **({} if server.gpus else {"NVIDIA_VISIBLE_DEVICES": "void"})}
    volumes = {each.target: each for each in (*files, *own.volumes)}.values()
    keys = {
        "image": server.image,
        "build": _build(own.build) if own.build and not server.image else None,
        "entrypoint": server.command,
        "command": server.args,
        "environment": env,
        "user": pool.run_as_user and f"{pool.run_as_user}:{pool.run_as_user}",
        **_sharing(spec, server, group),
        "volumes": list(map(_mount, volumes)),
        "cap_add": own.cap_add,
        **_resources(subject, server),
        "healthcheck": _healthcheck(spec, server) if server.health else None,
        "stop_grace_period": f"{grace_of(spec)}s",
        "restart": "unless-stopped",
    }
    service = _literal(keys)
    for variable, secret in own.secrets.items():
        remarks.need(f"Set {secret} in the shell, or in .env.")
        service["environment"][variable] = f"${{{secret}:?it is a secret of {subject.name}}}"
    return said(service)


def _literal(value: Any) -> Any:
    """Compose fills in $NAME in every value, and makes one $ of two."""
    if isinstance(value, dict):
        return {key: _literal(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_literal, value))
    return value.replace("$", "$$") if isinstance(value, str) else value


def _build(build: BuildSpec) -> Object | str:
    keys, context = build.model_dump(exclude={"context"}, exclude_defaults=True), _relative(build.context)
    return {"context": context, **keys} if keys else context


def _mount(volume: Volume) -> str:
    if volume.kind == "empty":
        return volume.target  # a volume with no name
    source = _relative(volume.source) if volume.kind == "project" else volume.source
    return f"{source}:{volume.target}{':ro' * volume.is_read_only}"


def _relative(path: str) -> str:
    return path if path == "." or path.startswith(("./", "../")) else f"./{path}"


def _sharing(spec: EndpointSpec, server: Server, group: list[Server]) -> Object:
    """The others join the network and the shared memory of the one that takes the requests."""
    is_on_the_host, leader = spec.ipc is Ipc.HOST, f"service:{group[0].name}"
    if server is not group[0]:
        return {"network_mode": leader, "ipc": "host" if is_on_the_host else leader}
    return {
        "ports": [f"{'' if spec.public else '127.0.0.1:'}{server.port}:{server.port}"],
        "ipc": "host" if is_on_the_host else "shareable" if len(group) > 1 else None,
        "shm_size": None if is_on_the_host else _size(spec.shm or spec.memory or _USUAL_SHM),
    }


def _resources(subject: Subject[EndpointSpec], server: Server) -> Object:
    spec, pool = subject.spec, subject.pool_of(subject.spec)
    chosen = list(pool.cards or ())[: server.gpus]
    chosen = chosen if len(chosen) == server.gpus else []
    limits = said({"cpus": spec.cpu and f"{spec.cpu:g}", "memory": spec.memory and _size(spec.memory)})
    request = {"driver": "nvidia", **({"device_ids": chosen} if chosen else {"count": server.gpus})}
    is_podman = "podman" in (pool.container_engine or "")  # it drops a reservation without a word
    reserved = {"devices": [request | {"capabilities": ["gpu"]}]} if server.gpus and not is_podman else {}
    return {
        "devices": [f"nvidia.com/gpu={card}" for card in chosen or range(server.gpus)] if is_podman else None,
        "deploy": said({"resources": said({"limits": limits, "reservations": reserved})}),
    }


def _size(size: int) -> str:
    """Compose's units are powers of 1,024."""
    return next(
        f"{size >> bits}{unit}"
        for unit, bits in (("gb", 30), ("mb", 20), ("kb", 10), ("b", 0))
        if size % (1 << bits) == 0
    )


def _healthcheck(spec: EndpointSpec, server: Server) -> Object:
    """It runs in the container, with whichever of these the image has."""
    address = shlex.quote(f"http://127.0.0.1:{server.port}{server.health}")
    python = f"python3 -c '{_ASK}' {address}"
    test = f"curl -fsg {address} || wget -qO- {address} || {python}" if spec.is_in_containers else python
    every = f"{PROBE_SECONDS}s"
    return {"test": test, "interval": every, "start_period": f"{whole_seconds(spec.start_timeout)}s"}


def _remark(subject: Subject[EndpointSpec], servers: list[Server], volumes: list[Volume], remarks: Remarks) -> None:
    spec = subject.spec
    lose_sleep(spec, remarks, "A Compose service")
    held = {"sleep_after", "drain_timeout", "public", *["replicas"] * (spec.replicas.max == 1)}
    held |= {"start_timeout"} if servers[0].health else set()
    account_for_endpoint(spec, held, remarks, _REASONS)
    if spec.gpu.types:
        remarks.lose("gpu.type", "The engine takes its first cards. Choose others with the pool's `cards`.")
    if (cards := subject.pool_of(spec).cards) is not None and len(cards) < max(each.gpus for each in servers):
        remarks.lose(f"pools.{spec.pool}.cards", "They are fewer than it asks for, so the engine chooses.")
    account_for_pool(subject, spec, {"cards", "env", "run_as_user"}, remarks, "Compose runs on one machine.")
    if spec.pull_secret:
        remarks.need(f"Log the engine in to the registry, as {spec.pull_secret} would.")
    if any(each.kind == "project" for each in volumes) or not all(each.image for each in servers):
        remarks.need("Save it beside stoker.yaml, where its paths start.")
    if spec.public:
        remarks.note("It is `public`, so its port is open on all of the machine's addresses.")
