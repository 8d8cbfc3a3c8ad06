"""An endpoint as values for the chart that Jenkins X gives a service."""

import re

from stoker.core.pods.draft import Object
from stoker.exporting.pods import said
from stoker.exporting.remarks import Remarks
from stoker.exporting.server_pods import cpu_target, grace_of, pod_of, whole_seconds
from stoker.exporting.servers import Server, account_for_endpoint, lose_sleep, servers_of
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import OLD_POD_FIRST, PROBE_SECONDS
from stoker.manifests.writing import as_yaml
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError

# What the stock chart has no key for. These go under the names that `helm create` and most charts use.
_OF_THE_CONTAINER = ("command", "args", "volumeMounts", "securityContext")
_OF_THE_POD = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "runtimeClassName",
    "serviceAccountName",
    "volumes",
    "hostIPC",
)
_FIELDS = {"podSecurityContext": "securityContext"}
_REASONS = {"predict_timeout": "The chart restarts it after three failed probes."}


def write(subject: Subject[EndpointSpec], remarks: Remarks) -> str:
    spec = subject.spec
    if len(spec.containers) > 1:
        raise SpecError(f"Jenkins X's chart runs one container, and {subject.name} is a group. Use `--to kubernetes`.")
    [server] = servers_of(subject, remarks)
    pod = pod_of(subject, [server], remarks, grace_of(spec))["spec"]
    [container] = pod["containers"]
    values = {
        **_replicas(spec, server, remarks),
        "image": _image(container["image"]),
        "jx": said({"imagePullSecrets": [each["name"] for each in pod.get("imagePullSecrets", ())]}),
        **_variables(subject, container.get("env", []), remarks),
        "service": {"name": subject.name, "internalPort": server.port},
        "resources": _resources(container.get("resources", {})),
        **_probes(spec, server, remarks),
        "terminationGracePeriodSeconds": pod.get("terminationGracePeriodSeconds"),
        "serviceAccount": {"enabled": False} if "serviceAccountName" in pod else None,  # or it would make its own
    }
    ignored = _beyond_the_chart(pod, container, remarks)
    lose_sleep(spec, remarks, "The chart's Deployment")
    account_for_endpoint(
        spec, {"replicas", "sleep_after", "start_timeout", "drain_timeout", "public"}, remarks, _REASONS
    )
    if namespace := subject.cluster_of(spec).namespace:
        remarks.lose(f"pools.{spec.pool}.namespace", f"Install the chart in {namespace} yourself.")
    if not spec.public:
        remarks.note("It asks for no token, and the chart gives it an Ingress wherever Jenkins X has a domain.")
    warning = "# The stock chart ignores the keys below, until its templates/deployment.yaml reads them.\n"
    return as_yaml(said(values)) + (warning + as_yaml(ignored) if ignored else "")


def _replicas(spec: EndpointSpec, server: Server, remarks: Remarks) -> Object:
    least = max(spec.replicas.min, 1)
    if percent := cpu_target(spec, [server], remarks):
        bounds = {"minReplicas": least, "maxReplicas": spec.replicas.max}
        return {"hpa": {"enabled": True, **bounds, "cpuTargetAverageUtilization": percent}}
    return {"replicaCount": least}


def _image(image: str) -> dict[str, str]:
    """The chart joins the two with a colon, so a digest's own will do."""
    name, at, digest = image.partition("@")
    repository, _, tag = name.rpartition(":") if ":" in name.rpartition("/")[2] else (name, "", "latest")
    return {"repository": repository, "tag": f"{tag}{at}{digest}"}


def _variables(subject: Subject[EndpointSpec], env: list[Object], remarks: Remarks) -> Object:
    """The chart takes only plain values, and whole Secrets. Kubernetes fills in $(KEY) from those."""
    plain = {each["name"]: each["value"] for each in env if "value" in each}
    keys = {each["name"]: each["valueFrom"]["secretKeyRef"]["key"] for each in env if "valueFrom" in each}
    values = plain | {name: f"$({key})" for name, key in keys.items() if name != key}
    for key in values.keys() & set(keys.values()):
        raise SpecError(
            f"The chart makes a variable of the secret {key}, and {subject.name} sets {key} too. Rename one."
        )
    if not keys:
        return {"env": values}
    remarks.note(f"The chart makes a variable of every key of the Secret `{subject.project.project}`.")
    return {"env": values, "envFrom": [{"secretRef": {"name": subject.project.project}}]}


def _resources(asked: Object) -> Object:
    """A null takes away the chart's own default, such as 256 MiB."""
    return {bound: {"cpu": None, "memory": None, **asked.get(bound, {})} for bound in ("requests", "limits")}


def _probes(spec: EndpointSpec, server: Server, remarks: Remarks) -> Object:
    """The chart has no startup probe, so liveness waits for as long as a start may take."""
    if not server.health:
        remarks.need("The chart's probes want / to answer 200. If it does not, set `health`.")
    patience = {"timeoutSeconds": PROBE_SECONDS}
    return {
        "probePath": server.health or "/",
        "livenessProbe": {"initialDelaySeconds": whole_seconds(spec.start_timeout), **patience},
        "readinessProbe": patience,
    }


def _beyond_the_chart(pod: Object, container: Object, remarks: Remarks) -> Object:
    """Also gives the lines that make the chart read them."""
    has_cards = any("/" in resource for resource in container.get("resources", {}).get("limits", ()))
    of_the_pod = {key: pod.get(key) for key in _OF_THE_POD} | {"podSecurityContext": pod.get("securityContext")}
    places = {
        "the Deployment's spec": {"strategy": OLD_POD_FIRST} if has_cards else {},
        "the pod's spec": said(of_the_pod),
        "the container": said({key: container.get(key) for key in _OF_THE_CONTAINER}),
    }
    if odd := re.search("[\x7f-\x9f]", "".join(container.get("args", ()))):
        raise SpecError(f"Helm's toJson would garble the control character U+{ord(odd[0]):04X}. Pass it in `env`.")
    for place, keys in places.items():
        if lines := [f"  {_FIELDS.get(key, key)}: {{{{ toJson .Values.{key} }}}}" for key in keys]:
            heading = f"The stock chart ignores these values. In templates/deployment.yaml, add to {place}:"
            remarks.need("\n".join([heading, *lines]))
    return {key: value for keys in places.values() for key, value in keys.items()}
