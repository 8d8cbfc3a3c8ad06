"""An endpoint as a Deployment and a Service."""

import math

from stoker.core.pods.draft import Object
from stoker.exporting.pods import metadata_of, said
from stoker.exporting.remarks import Remarks
from stoker.exporting.server_pods import cpu_target, grace_of, pod_of, probe_of, whole_seconds
from stoker.exporting.servers import Server, account_for_endpoint, lose_sleep, servers_of
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import NAME, OLD_POD_FIRST, PROBE_SECONDS
from stoker.manifests.writing import as_yaml
from stoker.spec.endpoint import EndpointSpec

_USUAL_DEADLINE = 600
_STARTUP_PERIOD, _USUAL_PERIOD = 2, 10
_REASONS = {
    "public": "The Service is for the cluster alone. Add an Ingress.",
    "predict_timeout": "Without `health`, nothing can tell that it hangs.",
}


def write(subject: Subject[EndpointSpec], remarks: Remarks) -> str:
    spec = subject.spec
    servers = servers_of(subject, remarks)
    percent = cpu_target(spec, servers, remarks)
    documents = [_deployment(subject, servers, bool(percent), remarks), _service(subject, remarks)]
    lose_sleep(spec, remarks, "A Deployment")
    held = {"replicas", "sleep_after", "start_timeout", "drain_timeout", *["predict_timeout"] * bool(servers[0].health)}
    account_for_endpoint(spec, held, remarks, _REASONS)
    return as_yaml(*documents, *([_autoscaler(subject, percent)] if percent else []))


def _deployment(subject: Subject[EndpointSpec], servers: list[Server], is_scaled: bool, remarks: Remarks) -> Object:
    spec, template = subject.spec, pod_of(subject, servers, remarks, grace_of(subject.spec))
    pod = template["spec"]
    for container, server in zip(pod["containers"], servers, strict=True):
        if server is servers[0]:
            container |= {"ports": [{"name": "http", "containerPort": server.port}], **_probes(spec, server)}
        elif server.port:
            container |= {"ports": [{"containerPort": server.port}], **(_probes(spec, server) if server.health else {})}
    pod["enableServiceLinks"] = False  # or a Service named vllm would set VLLM_PORT to an address
    # The old pod has to let go of its card, or of a volume that only one node can mount.
    is_exclusive = any(each.gpus or any(volume.kind == "named" for volume in each.own.volumes) for each in servers)
    deadline = whole_seconds(spec.start_timeout)
    keys = {
        "replicas": None if is_scaled else max(spec.replicas.min, 1),
        "strategy": OLD_POD_FIRST if is_exclusive else None,
        "progressDeadlineSeconds": deadline if deadline > _USUAL_DEADLINE else None,
        "selector": {"matchLabels": {NAME: subject.name}},
        "template": template,
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata_of(subject, spec), "spec": said(keys)}


def _probes(spec: EndpointSpec, server: Server) -> Object:
    probe = probe_of(server) | ({"timeoutSeconds": PROBE_SECONDS} if server.health else {})
    if not spec.is_server:  # a model's image watches its own model
        return {"readinessProbe": probe}
    starting = {"periodSeconds": _STARTUP_PERIOD, "failureThreshold": _tries(spec.start_timeout, _STARTUP_PERIOD)}
    probes = {"startupProbe": probe | starting, "readinessProbe": probe}
    if server.health and math.isfinite(spec.predict_timeout):
        probes["livenessProbe"] = probe | {"failureThreshold": _tries(spec.predict_timeout, _USUAL_PERIOD)}
    return probes


def _tries(seconds: float, period: int) -> int:
    return math.ceil(whole_seconds(seconds) / period)


def _service(subject: Subject[EndpointSpec], remarks: Remarks) -> Object:
    metadata = metadata_of(subject, subject.spec)
    if subject.name[0].isdigit():
        metadata["name"] = f"app-{subject.name}"[:63].rstrip("-")
        remarks.note(f"A Service's name starts with a letter, so it is {metadata['name']}.")
    if not subject.spec.public:
        remarks.note("It asks for no token, so every pod that can reach its Service can call it.")
    keys = {"selector": {NAME: subject.name}, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": keys}


def _autoscaler(subject: Subject[EndpointSpec], percent: int) -> Object:
    load = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": metadata_of(subject, subject.spec),
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": subject.name},
            "minReplicas": max(subject.spec.replicas.min, 1),
            "maxReplicas": subject.spec.replicas.max,
            "metrics": [{"type": "Resource", "resource": load}],
        },
    }
