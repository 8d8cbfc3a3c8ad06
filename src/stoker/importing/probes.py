"""A container's ports and probes: where it serves, and how its health is asked."""

from stoker.importing import amounts
from stoker.importing.entry import Data, Value
from stoker.importing.fields import Field
from stoker.manifests.conventions import PROBE_SECONDS
from stoker.spec.endpoint import EndpointSpec

_PROBES = ("readinessProbe", "startupProbe", "livenessProbe")
_UNTIL_DEAD = ("periodSeconds", "failureThreshold")
_UNTIL_STARTED = ("initialDelaySeconds", *_UNTIL_DEAD)
_PACE = {
    "initialDelaySeconds": 0,
    "periodSeconds": 10,
    "failureThreshold": 3,
    "successThreshold": 1,
    "timeoutSeconds": 1,
}


def port_number(container: Field, port: Field) -> int | None:
    """`port` has a number, or the name of one of the container's."""
    named = (each for each in container.part["ports"].items() if port and each["name"].text == port.part.text)
    return port.part.count(0) or next((each["containerPort"].count(0) for each in named), 0) or None


def likeliest_port(container: Field) -> Value | None:
    ports = [each for each in container["ports"].items() if each.part["protocol"].text in ("", "TCP")]
    probed = [container[name][kind]["port"] for name in _PROBES for kind in ("httpGet", "tcpSocket")]
    choices = (
        *(each["containerPort"] for each in ports if each.part["name"].text == "http"),
        *probed,
        *(each["containerPort"] for each in sorted(ports, key=is_for_other_traffic)),
    )
    return next((Value(number, each) for each in choices if (number := port_number(container, each))), None)


def is_for_other_traffic(port: Field) -> bool:
    return any(word in port.part["name"].text.lower() for word in ("grpc", "metric", "admin", "debug"))


def take_ports(container: Field, port: int | None) -> None:
    for each in container["ports"].items():
        if each["containerPort"].number() == port:
            each["name"].take()
        else:
            each.lose(f"An endpoint has one port, for HTTP. Nothing reaches {each.part['containerPort'].text}.")


def read_probes(container: Field, port: int | None) -> tuple[Data, dict[str, Value]]:
    """The container's `health`, and the endpoint's time limits in seconds."""
    keys: Data = {}
    limits: dict[str, Value] = {}
    for name in (name for name in _PROBES if container[name]):
        probe = container[name]
        asking = probe["httpGet"] or probe["tcpSocket"]
        if not port or port_number(container, asking["port"]) != port or asking.part["scheme"].text == "HTTPS":
            probe.lose("Stoker asks for health only by plain HTTP, on the port that it serves on.")
            continue
        asking["port"].take()
        if probe["httpGet"]:
            route = Value(asking["path"].text() or "/", asking["path"])
            if keys.setdefault("health", route) != route:
                asking["path"].lose("Stoker asks one route, `health`, for both readiness and life.")
        limits |= _limits(name, probe)
    return keys, _slow_start(container) | limits


def _slow_start(container: Field) -> dict[str, Value]:
    """Without a startup probe, a long delay is how a pod gets its time to load. Stoker would end it sooner."""
    probes = [container[name] for name in _PROBES if container[name]]
    slowest = max(probes, key=_patience, default=None)
    if slowest is None or _patience(slowest) <= EndpointSpec.model_fields["start_timeout"].default:
        return {}
    return {"start_timeout": Value(_patience(slowest), slowest)}


def _patience(probe: Field) -> int:
    delay, period, failures = (probe.part[key].count(_PACE[key]) for key in _UNTIL_STARTED)
    is_for_hangs = probe.path[-1] == "livenessProbe" and not delay
    return 0 if is_for_hangs else delay + period * failures


def time_limits(limits: dict[str, Value]) -> Data:
    usual = {name: EndpointSpec.model_fields[name].default for name in limits}
    return {
        name: Value(amounts.duration(each.value), each.source)
        for name, each in limits.items()
        if each.value != usual[name]
    }


def _limits(name: str, probe: Field) -> dict[str, Value]:
    period, failures = (probe.part[key].count(_PACE[key]) for key in _UNTIL_DEAD)
    probe["timeoutSeconds"].take_if(PROBE_SECONDS)
    carried = {"startupProbe": _UNTIL_STARTED, "livenessProbe": _UNTIL_DEAD}.get(name, ())
    for key in carried:
        probe[key].number()
    paced = [key for key, usual in _PACE.items() if key not in carried and probe.part[key].count(usual) != usual]
    if paced := [key for key in paced if probe[key].path not in probe.ledger.taken]:
        probe.remark(f"Stoker asks at its own pace, so it leaves out {', '.join(paced)}.")
    for key in _PACE:
        probe[key].number()
    if name == "startupProbe":
        return {"start_timeout": Value(_patience(probe), probe)}
    return {"predict_timeout": Value(period * failures, probe)} if name == "livenessProbe" else {}
