"""A Compose file. A service is an endpoint, or a job if it serves nothing. Those that share localhost are a group."""

import re
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from stoker.importing import amounts
from stoker.importing.entry import OWN_NAME, Data, Entry, Value, lose_all
from stoker.importing.fields import Field
from stoker.importing.kinds.compose_containers import read_container
from stoker.importing.kinds.compose_resources import read_resources
from stoker.importing.kinds.compose_text import filled, text_in
from stoker.importing.servers import add_members
from stoker.importing.surroundings import Surroundings
from stoker.manifests.conventions import USUAL_GRACE
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.names import as_name
from stoker.spec.units import parse_duration

_ORIGIN = r"(?:http://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::([0-9]{1,5}))?"
_ADDRESS = re.compile(rf"(?<![\w.:/-]){_ORIGIN}(/[^\s'\"`|;)]*)?(?![\w:$])")
_WHOLE_ADDRESS = re.compile(rf"{_ORIGIN}(/\S*)")
_OF_A_SERVER = ("ports", "expose", "healthcheck")
_OF_A_PORT = ("target", "published", "host_ip", "protocol", "mode", "name")  # the gateway takes their place
_AS_EXPORTED = "web.urlopen("
_USUAL_START = EndpointSpec.model_fields["start_timeout"].default


def readers(document: Field, around: Surroundings) -> Iterator[tuple[str, list[Field], Callable[[], Entry]]]:
    """For each workload, its name, its services and what reads them."""
    document["version"].take()
    document["name"].text()
    services = document["services"].entries()
    groups = {name: {name: each} for name, each in services.items()}
    for name, service in services.items():
        leader = service.part["network_mode"].text.partition("service:")[2]
        if leader in services and not services[leader]["network_mode"].part.text.startswith("service:"):
            groups[leader][name] = groups.pop(name)[name]
            service["network_mode"].take()
            service["ipc"].take_if(f"service:{leader}")
    awaited = _awaited(document)
    for name, group in groups.items():
        is_server = len(group) > 1 or _is_server(group[name], awaited.get(name))
        yield name, list(group.values()), partial(_read, name, group, is_server, document, around)


def _read(name: str, group: dict[str, Field], is_server: bool, document: Field, around: Surroundings) -> Entry:
    main = group[name]
    entry = Entry("endpoints" if is_server else "jobs", name, main, project=document.part["name"].text)
    members = {key: read_container(each, document, around, entry) for key, each in group.items()}
    _share_resources(group, members, entry)
    for service in group.values():
        service["ipc"].take_if("shareable", "private")
        service["init"].take_if(True)  # Stoker's containers have one
        if service.part["networks"].value not in (None, ["default"], {"default": None}):
            service["networks"].lose("Workloads have no network in common. They call each other through the gateway.")
        service["networks"].take()
    if is_server:
        _read_endpoint(group, members, entry)
    else:
        _read_job(main, members[name], entry)
    return entry


def _awaited(document: Field) -> dict[str, str]:
    """The services that others wait for, each with the condition."""
    waits = [each["depends_on"] for each in document.part["services"].entries().values()]
    named = {name: "service_started" for each in waits for name in each.texts()}
    return named | {name: wait["condition"].text for each in waits for name, wait in each.entries().items()}


def _is_server(service: Field, awaited: str | None) -> bool:
    """One that others wait for is, unless they wait for its end."""
    if awaited is not None:
        return awaited != "service_completed_successfully"
    return any(service[key] for key in _OF_A_SERVER) or service.part["restart"].text in ("always", "unless-stopped")


def _share_resources(group: dict[str, Field], members: dict[str, Data], entry: Entry) -> None:
    own = {name: read_resources(service) for name, service in group.items()}
    for name, resources in own.items():
        for key, each in resources.items():
            if entry.keys.setdefault(key, each) != each:
                lose_all(
                    each, f"A group has one `{key}` for each of its containers. It is that of the first that had one."
                )
        if "gpu" not in resources and any("gpu" in each for each in own.values()):
            members[name]["gpu"] = Value(False, group[name])


def _read_job(service: Field, keys: Data, entry: Entry) -> None:
    entry.keys |= keys
    if limit := re.fullmatch(r"on-failure:([0-9]{1,9})", service.part["restart"].text):
        entry.keys["retries"] = Value(int(limit[1]), service["restart"])
        service["restart"].take()
    service["restart"].take_if("no", False)
    if _seconds(grace := service["stop_grace_period"]) not in (None, USUAL_GRACE):
        entry.keys["grace"] = Value(grace.text(), grace)
    entry.notes.append(f"{OWN_NAME} has no port and does not restart, so it is a job. `stoker run` starts it.")
    if "run" in keys and not service["working_dir"]:
        entry.notes.append(
            "A job's `run` starts in the project's folder. If it needs the image's own, start it with `cd`."
        )


def _read_endpoint(group: dict[str, Field], members: dict[str, Data], entry: Entry) -> None:
    main = group[entry.name]
    for name, service in group.items():
        members[name] |= _serving(service, members[name], entry)
        service["restart"].take_if("always", "unless-stopped", "on-failure")
        if (seconds := _seconds(grace := service["stop_grace_period"])) not in (None, USUAL_GRACE):
            entry.keys.setdefault("drain_timeout", Value(amounts.duration(seconds or 0), grace))
    add_members([(as_name(name) or "main", keys) for name, keys in members.items()], entry)
    source = main["deploy"]["replicas"] or main["scale"]
    count = 1 if (given := source.number()) is None else given
    if main["profiles"] or not count:
        (main["profiles"] or source).lose(
            "Compose starts it only when asked to. As an endpoint it sleeps, and a request wakes it."
        )
    entry.keys |= amounts.replicas_key(0 if main["profiles"] else count, count, None, source)
    entry.notes.append(
        "Callers have to move from a service's name or published port to the gateway's /endpoints/NAME/."
    )


def _serving(service: Field, keys: Data, entry: Entry) -> Data:
    """Its `port` and its `health`."""
    check = service["healthcheck"]
    words = [filled(each).text for each in check.part["test"].texts()]
    test = " ".join(words)
    asked = None if check["disable"].flag() else _address_in(words)
    offered = [(_inner_port(each), each) for key in ("ports", "expose") for each in service[key].items()]
    ports = [Value(number, each) for number, each in offered if number]
    told = keys["env"]["PORT"].value if "PORT" in keys["env"] else ""
    probed = int(asked[1] or 80) if asked and (asked[2] or "http://" in asked[0]) else None
    fallback = probed or (int(told) if re.fullmatch("[0-9]{1,5}", told) else None)
    choices = [*(each for each in ports if each.value == probed), *ports, *[Value(fallback, check)] * bool(fallback)]
    found: Data = {"port": choices[0]} if choices else {}
    for number, each in offered:
        for part in (each, *(each[key] for key in _OF_A_PORT)):
            part.text()
        if not number or number != choices[0].value:
            each.lose("An endpoint has one port, for HTTP.")
    if asked and probed == found.get("port", Value(0, check)).value:
        found["health"] = Value(asked[2] or "/", check["test"])
        _read_check(check, test, entry)
    elif check and not check["disable"].flag():
        check.lose("Stoker asks for health only by HTTP, on the port that it serves on. Give the route in `health`.")
    return found


def _address_in(test: list[str]) -> re.Match[str] | None:
    """A word that is all address keeps its route's quotes and brackets. One inside a program ends at them."""
    line = " ".join(test)
    in_a_shell = shlex.shlex(line, posix=True, punctuation_chars=True)
    in_a_shell.whitespace_split = True
    try:
        words = test if test[:1] == ["CMD"] else list(in_a_shell)
    except ValueError:  # a quote is not closed
        words = []
    return next(filter(None, map(_WHOLE_ADDRESS.fullmatch, words)), None) or _ADDRESS.search(line)


def _read_check(check: Field, test: str, entry: Entry) -> None:
    """Compose only marks a slow starter, and Stoker ends it. So its time is never cut short."""
    check["test"].take()
    seconds = _seconds(check["start_period"]) or _USUAL_START
    if seconds > _USUAL_START or (seconds < _USUAL_START and _AS_EXPORTED in test):
        entry.keys["start_timeout"] = Value(amounts.duration(seconds), check["start_period"])
    check["interval"].take_if("10s")
    paced = [
        key
        for key in ("interval", "timeout", "retries", "start_interval")
        if check[key] and check[key].path not in check.ledger.taken
    ]
    for key in paced:
        check[key].take()
    if paced:
        check.remark(f"Stoker asks at its own pace, so it leaves out {', '.join(paced)}.")


def _inner_port(item: Field) -> int | None:
    text = filled(item.part["target"].text or item.part.text).text
    match = re.search(r"(?:^|:)([0-9]{1,5})(?:/tcp)?$", text) if item.part["protocol"].text in ("", "tcp") else None
    return int(match[1]) if match else None


def _seconds(source: Field) -> int | None:
    try:
        seconds = parse_duration(filled(source.part.text).text)
    except SpecError:
        return None
    return max(round(seconds), 1) if seconds < float("inf") and text_in(source) else None
