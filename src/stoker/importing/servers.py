"""An endpoint's containers."""

import re
from collections.abc import Iterable, Sequence
from itertools import count

from stoker.core import platforms
from stoker.importing.engines import as_vllm
from stoker.importing.entry import OWN_NAME, Data, Entry, Value, plain
from stoker.importing.pods import Container, add_command
from stoker.importing.probes import likeliest_port, read_probes, take_ports, time_limits
from stoker.importing.shell import command_line
from stoker.importing.variables import env_keys
from stoker.spec.choices import Platform
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.names import as_name

_SHARED = ("env", "secrets", "volumes", "cap_add")
_PORT_FLAG = re.compile(r"(?<!\S)--(?:http[-_]|server\.)?port[= ]([1-9][0-9]{0,4})(?!\S)")


def read_servers(containers: Sequence[Container], port: Value | None, entry: Entry) -> None:
    """The first takes the requests, on `port`."""
    members = []
    for container in containers:
        is_main = container is containers[0]
        own = port if is_main else likeliest_port(container.source)
        take_ports(container.source, own.value if own else None)
        health, limits = read_probes(container.source, own.value if own else None)
        entry.keys |= time_limits(limits) if is_main else {}
        add_command(container)
        name = as_name(container.source["name"].text()) or entry.name
        keys = container.keys | ({"port": own} if own else {}) | health | env_keys(container.variables)
        members.append((name, keys))
    add_members(members, entry)


def add_members(named: Iterable[tuple[str, Data]], entry: Entry) -> None:
    """The first takes the requests. Names such as a_b and a-b have become one, and are told apart again."""
    members: dict[str, Data] = {}
    for name, keys in named:
        choices = (name if at == 1 else f"{name[:59]}-{at}" for at in count(1))
        members[next(each for each in choices if each not in members)] = keys
    main, *others = members.values()
    if "port" not in main:
        _find_port(main, entry)
    has_port = "port" in main
    for keys in members.values():
        if "port" in keys and keys["env"].get("PORT") == Value(str(keys["port"].value), entry.source):
            del keys["env"]["PORT"]  # Stoker sets it
    if others:
        main.setdefault("port", Value(platforms.USUAL_PORT, entry.source))
        entry.keys |= _gathered([main, *others]) | {"containers": members}
    else:
        entry.keys |= main
        _as_platform(entry)
        as_vllm(entry)
    if not has_port and "engine" not in entry.keys:
        entry.notes.append(
            f"{OWN_NAME} names no port. It has to serve HTTP, on `port` or the one that its image exposes."
        )


def _find_port(keys: Data, entry: Entry) -> None:
    """A manifest need not declare the port that its command names."""
    if match := _PORT_FLAG.search(command_line(plain(keys))):
        keys["port"] = Value(int(match[1]), (keys.get("run") or keys["args"]).source)
        entry.notes.append(f"{OWN_NAME} declares no port, so `port` is the one in its command.")


def _gathered(members: list[Data]) -> Data:
    """Moves up to the endpoint what all of its containers have."""
    shared: Data = {}
    for key in _SHARED:
        first, *rest = (each.get(key, []) for each in members)
        if first and all(each == first for each in rest):
            shared[key] = first
            for each in members:
                del each[key]
    return shared


def _as_platform(entry: Entry) -> None:
    """It has all the variables that Stoker would give such an image."""
    keys, env = entry.keys, entry.keys["env"]
    for platform in Platform if "port" in keys else ():
        spec = EndpointSpec.model_construct(
            platform=platform, health=keys["health"].value if "health" in keys else None
        )
        files = env["AIP_STORAGE_URI"].value if "files" in keys and "AIP_STORAGE_URI" in env else None
        told = platforms.variables(spec, entry.name, keys["port"].value, files)
        is_told = all(name in env and env[name].value == value for name, value in told.items())
        if is_told and (platform is Platform.VERTEX or "args" in keys or "run" in keys):
            keys["platform"] = Value(platform.value, env[next(iter(told))].source)
            keys["env"] = {name: each for name, each in env.items() if name not in told}
            usual = {"health": platforms.health_route(spec.model_copy(update={"health": None}))}
            usual_keys: Data = usual | (
                {"args": " ".join(platforms.SAGEMAKER_ARGUMENTS)} if platform is Platform.SAGEMAKER else {}
            )
            for key, value in usual_keys.items():
                if key in keys and keys[key].value == value:
                    del keys[key]
            return
