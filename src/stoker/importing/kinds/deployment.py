"""A Deployment, with its Services and its HorizontalPodAutoscaler."""

from stoker.importing import amounts
from stoker.importing.entry import OWN_NAME, Entry, Value
from stoker.importing.fields import Field
from stoker.importing.pods import Container, containers_in, new_entry, read_container, read_pod, take_labels
from stoker.importing.probes import is_for_other_traffic, likeliest_port, port_number
from stoker.importing.servers import read_servers
from stoker.importing.surroundings import Surroundings, selector_of
from stoker.manifests.conventions import OLD_POD_FIRST, USUAL_GRACE
from stoker.manifests.objects import name_of

_ADDRESSES = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")  # the API's to give


def read(document: Field, around: Surroundings) -> Entry:
    entry, spec = new_entry("endpoints", document), document["spec"]
    pod, labels = spec["template"]["spec"], spec["template"]["metadata"]["labels"]
    containers = [read_container(each, pod, entry, around) for each in containers_in(pod)]
    selector = spec.part["selector"]["matchLabels"].text_entries()
    spec["selector"]["matchExpressions"].take()
    for key, each in spec["selector"]["matchLabels"].entries().items():
        each.take_if(labels.part[key].value)
    take_labels(labels, selector)
    take_labels(document["metadata"]["labels"], selector)
    read_pod(pod, labels, containers, entry)
    services = around.services_of(document, labels.part.text_entries())
    main, port = _served(containers, services)
    read_servers([main, *(each for each in containers if each is not main)], port, entry)
    for service in services:
        _read_service(service, main, port, entry)
        take_labels(labels, selector_of(service.part))
    _read_replicas(document, around, entry)
    _read_rollout(spec, entry)
    return entry


def _target(port: Field) -> Field:
    return port["targetPort"] or port["port"]


def _served(containers: list[Container], services: list[Field]) -> tuple[Container, Value | None]:
    """The container that takes the requests, and its port."""
    own = [(each, port) for each in containers if (port := likeliest_port(each.source))]
    offered = [each for service in services for each in service["spec"]["ports"].items()]
    targets = [_target(each) for each in sorted(offered, key=is_for_other_traffic)]
    for container, port in own:
        if any(port_number(container.source, target) == port.value for target in targets):
            return container, port
    for target in targets:
        numbers = [(each, port_number(each.source, target)) for each in containers]
        for container, number in sorted(numbers, key=lambda pair: not _declares(*pair)):
            if number:
                return container, Value(number, target)
    return own[0] if own else (containers[0], None)


def _declares(container: Container, port: int | None) -> bool:
    return any(each["containerPort"].count(0) == port for each in container.source.part["ports"].items())


def _take_identity(document: Field, selector: dict[str, str]) -> None:
    for each in (
        document["apiVersion"],
        document["kind"],
        document["metadata"]["name"],
        document["metadata"]["namespace"],
    ):
        each.take()
    take_labels(document["metadata"]["labels"], selector)


def _read_service(service: Field, main: Container, port: Value | None, entry: Entry) -> None:
    spec = service["spec"]
    _take_identity(service, selector_of(service.part))
    for key in ("selector", *_ADDRESSES):
        spec[key].take()
    if not spec["type"].take_if("ClusterIP", None):
        spec["type"].lose("Callers come through Stoker's gateway, with a token unless the endpoint is `public`.")
    for each in spec["ports"].items():
        if port and port_number(main.source, _target(each)) == port.value:
            for key in ("name", "port", "targetPort"):
                each[key].take()
        else:
            each.lose(f"An endpoint has one port, for HTTP. Nothing reaches {_target(each).part.text}.")
    entry.notes.append(
        f"Callers of the Service {name_of(service.part)} have to move to the gateway's /endpoints/{OWN_NAME}/."
    )


def _read_replicas(document: Field, around: Surroundings, entry: Entry) -> None:
    source = document["spec"]["replicas"]
    least = most = 1 if (count := source.number()) is None else count
    for scaler in around.scalers_of(document)[:1] if least else ():  # one leaves a Deployment at zero alone
        spec, source = scaler["spec"], scaler["spec"]["maxReplicas"]
        _take_identity(scaler, {})
        spec["scaleTargetRef"].take()
        least = 1 if (count := spec["minReplicas"].number()) is None else count
        most = max(source.number() or 1, least)
        metrics = spec["targetCPUUtilizationPercentage"] or spec["metrics"]
        metrics.lose("Stoker scales by open requests. `replicas.target` is how many each replica takes.")
    if not most:
        source.lose("It is scaled to zero. As an endpoint it sleeps, and a request wakes it.")
    entry.keys |= amounts.replicas_key(least, most, None, source)


def _read_rollout(spec: Field, entry: Entry) -> None:
    grace = spec["template"]["spec"]["terminationGracePeriodSeconds"]
    if (seconds := grace.number()) not in (None, USUAL_GRACE):
        entry.keys["drain_timeout"] = Value(amounts.duration(seconds or 0), grace)
    deadline = spec["progressDeadlineSeconds"]
    if "start_timeout" in entry.keys and entry.keys["start_timeout"].value == amounts.duration(deadline.part.count(0)):
        deadline.take()
    if entry.has_cards or entry.keys.get("volumes"):  # where there is no room for both, Stoker stops the old one first
        spec["strategy"]["rollingUpdate"].take_if(OLD_POD_FIRST["rollingUpdate"])
