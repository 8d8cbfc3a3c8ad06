"""An endpoint as an InferenceService. It is always a container: KServe's own runtimes answer in other shapes."""

import math
import re
from dataclasses import replace

from stoker.core.endpoints.scaling import ENGINE_BATCH, default_target
from stoker.core.pods.draft import Object
from stoker.exporting.knative import LONGEST_STAY, OWN_PORTS, OWN_VARIABLES, duration, features_for
from stoker.exporting.pods import metadata_of, said
from stoker.exporting.remarks import Remarks
from stoker.exporting.server_pods import pod_of, probe_of, whole_seconds
from stoker.exporting.servers import Server, account_for_endpoint, servers_of
from stoker.exporting.subject import Subject
from stoker.manifests.conventions import KNATIVE_DEADLINE, KNATIVE_RETENTION, KSERVE_CONTAINER, KSERVE_MODELS
from stoker.manifests.writing import as_yaml
from stoker.spec.choices import Platform
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.model import FilesReference, HubModel, RemoteModel

_LONGEST_NAME = 63 - len("-predictor")
_REASONS = {
    "predict_timeout": "Nothing replaces a replica that hangs.",
    "drain_timeout": "Knative lets a replica finish its requests, within their own time limit.",
}


def write(subject: Subject[EndpointSpec], remarks: Remarks) -> str:
    spec, sources = subject.spec, list[str]()

    def fetch(files: FilesReference, _: str) -> str | None:
        # It mounts them in one container, and not where SageMaker would.
        if spec.platform is not Platform.SAGEMAKER and not spec.containers and (uri := _storage_uri(files)):
            sources.append(uri)
        return KSERVE_MODELS if sources else None

    main, *others = servers_of(subject, remarks, fetch)
    _require_fit(subject.name, [main, *others])
    main = replace(main, name=KSERVE_CONTAINER)
    pod = pod_of(subject, [main, *others], remarks)["spec"]
    for container, server in zip(pod["containers"], [main, *others], strict=True):
        _adapt(container, server, remarks)
    if sources:
        pod["containers"][0].setdefault("env", []).append({"name": "STORAGE_URI", "value": sources[0]})
        remarks.note("KServe fetches the files with the secrets of the pod's ServiceAccount, not with its variables.")
    metadata = metadata_of(subject, spec)
    metadata["labels"] |= {} if spec.public else {"networking.kserve.io/visibility": "cluster-local"}
    metadata["annotations"] = _annotations(spec, remarks)
    account_for_endpoint(spec, {"replicas", "sleep_after", "start_timeout", "public"}, remarks, _REASONS)
    _remark(spec, pod, remarks)
    keys = {"metadata": said(metadata), "spec": {"predictor": _scaling(spec) | pod}}
    return as_yaml({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", **keys})


def _storage_uri(files: FilesReference) -> str | None:
    """Only for a folder, which KServe copies as Stoker does. An address with a password or a signature is a secret."""
    if isinstance(files, HubModel) and "/" in files.repository:
        return "hf://" + ":".join(filter(None, (files.repository, files.revision)))
    is_plain_folder = isinstance(files, RemoteModel) and re.fullmatch(r"(s3|gs)://[^?@$]+/", files.address)
    return str(files) if is_plain_folder else None


def _require_fit(name: str, servers: list[Server]) -> None:
    if name[0].isdigit() or len(name) > _LONGEST_NAME:
        raise SpecError(
            f"KServe wants a name of up to {_LONGEST_NAME} characters that starts with a letter. Rename {name}."
        )
    for server in servers:
        if server.port in OWN_PORTS:
            raise SpecError(
                f"Knative's own proxy listens on {server.port} in each pod. Give {server.name} another `port`."
            )
        if server is not servers[0] and server.name in (KSERVE_CONTAINER, "queue-proxy"):
            raise SpecError(f"KServe keeps the name {server.name} for another container. Rename it.")


def _adapt(container: Object, server: Server, remarks: Remarks) -> None:
    """Knative takes one port in all, and tells that container of it in $PORT."""
    is_main = server.name == KSERVE_CONTAINER
    refused = dict.fromkeys(OWN_VARIABLES, "Knative sets it.") | {
        "PYTHONPATH": "KServe refuses it. Set it in the image."
    }
    refused |= {"PORT": f"Knative sets it, to {server.port}."} if is_main else {}
    refused |= {"STORAGE_URI": "KServe would take it for a model to fetch. Rename it."} if is_main else {}
    for each in container.get("env", ()):
        if each["name"] in refused and each != {"name": "PORT", "value": str(server.port)}:
            remarks.lose(f"{'env' if 'value' in each else 'secrets'}.{each['name']}", refused[each["name"]])
    container["env"] = [each for each in container.get("env", ()) if each["name"] not in refused]
    if not container["env"]:
        del container["env"]
    container |= {"ports": [{"containerPort": server.port}]} if is_main else {}
    # With no period, Knative asks many times a second while it wakes.
    container |= {"readinessProbe": probe_of(server)} if server.health else {}


def _least(spec: EndpointSpec) -> int:
    return max(spec.replicas.min, 1 if spec.sleep_after == math.inf else 0)


def _scaling(spec: EndpointSpec) -> Object:
    """Knative's own target is 100 open requests."""
    target = spec.replicas.target or default_target(ENGINE_BATCH if spec.engine else None)
    by_load = {"scaleMetric": "concurrency", "scaleTarget": target} if spec.replicas.max > max(_least(spec), 1) else {}
    return {"minReplicas": _least(spec), "maxReplicas": spec.replicas.max, **by_load}


def _annotations(spec: EndpointSpec, remarks: Remarks) -> dict[str, str]:
    idle, found = spec.sleep_after or spec.usual_sleep_after, {}
    if not _least(spec):
        found[KNATIVE_RETENTION] = duration(min(idle, LONGEST_STAY))
        if idle > LONGEST_STAY:
            remarks.lose("sleep_after", "Knative keeps an idle replica for an hour at most.")
    if spec.start_timeout != EndpointSpec.model_fields["start_timeout"].default:  # which is Knative's too
        found[KNATIVE_DEADLINE] = duration(whole_seconds(spec.start_timeout))
    return found


def _remark(spec: EndpointSpec, pod: Object, remarks: Remarks) -> None:
    if features := features_for(pod):
        remarks.need(f"Enable these in Knative's ConfigMap `config-features`: {', '.join(features)}.")
    if unset := [limit for key, limit in {"cpu": "1 core", "memory": "2 GiB"}.items() if not getattr(spec, key)]:
        say = remarks.need if spec.engine and not spec.memory else remarks.note  # vLLM does not start in that
        say(f"By default KServe limits it to {' and '.join(unset)}. Set `cpu` and `memory` for more.")
    remarks.note("It is written for KServe's Knative mode. In Standard mode it never sleeps, and $PORT is not set.")
    if not spec.public:
        remarks.note("It asks for no token, so it is kept to the cluster, where every pod can call it.")
