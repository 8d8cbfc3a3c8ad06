"""KServe's InferenceService and Knative's Service."""

from dataclasses import replace

from stoker.core.cluster.pods import Amount, Pod, Role
from stoker.core.cluster.resources import GPU, is_gpu
from stoker.core.cluster.workloads import Dialect, Life, PodSet, Workload
from stoker.core.findings import Finding
from stoker.manifests import slips
from stoker.manifests.conventions import KSERVE_CONTAINER
from stoker.manifests.kinds.assembly import by_name, changed, listed, merged, picked, written
from stoker.manifests.objects import Neighbours, are_open, workload_of
from stoker.manifests.part import Part
from stoker.manifests.pods import read_pod, read_template

_COMPONENTS = ("predictor", "transformer", "explainer")
_SERVERS = (
    *("model", "huggingface", "pytorch", "tensorflow", "triton", "onnx", "sklearn", "xgboost", "lightgbm", "paddle"),
    *("pmml", "art", "alibi"),
)
_FROM_RUNTIME = ("containers", "nodeSelector", "affinity", "tolerations", "volumes", "hostIPC")
_NOTHING = Part(None)


def read_inference_service(document: Part, neighbours: Neighbours) -> list[Workload]:
    spec, annotations = document["spec"], document["metadata"]["annotations"]
    mistakes = list(slips.above_the_pod(spec, "predictor"))
    can_sleep = (
        annotations["serving.kserve.io/deploymentMode"].text not in ("RawDeployment", "Standard")
        or annotations["serving.kserve.io/autoscalerClass"].text == "keda"
    )
    sets: list[PodSet] = []
    for name in filter(spec.__getitem__, _COMPONENTS):
        component, floor = spec[name], spec[name]["minReplicas"].count(1)
        runtime = _runtime(component["model"]["runtime"].text, document, neighbours)
        server = next(filter(None, (component[key] for key in _SERVERS)), _NOTHING)
        pod = _pod(component, server, KSERVE_CONTAINER, runtime, mistakes)
        own = PodSet(name, replace(pod, is_partial=bool(server) and not runtime), max(floor, 1))
        own = replace(own, fewest=0) if can_sleep and not floor else own
        sets += _spread(own, component["workerSpec"], runtime, mistakes) if "workerSpec" in component else [own]
    holders = [each for each in sets if each.pod.gpus] or sets
    sleeps = annotations["serving.kserve.io/stop"].is_true or all(each.fewest == 0 for each in holders)
    return [
        workload_of(
            document,
            sets,
            mistakes,
            life=Life.SLEEPS if sleeps else Life.STAYS,
            dialect=Dialect.KSERVE,
            is_gang="workerSpec" in spec["predictor"],
            is_count_open=are_open(*(spec[name]["minReplicas"] for name in _COMPONENTS)),
        )
    ]


def read_knative_service(document: Part, neighbours: Neighbours) -> list[Workload]:
    template = document["spec"]["template"]
    mistakes = list(slips.above_the_pod(document["spec"], "template.spec"))
    annotations = template["metadata"]["annotations"]
    least = annotations["autoscaling.knative.dev/min-scale"] or annotations["autoscaling.knative.dev/minScale"]
    floor = least.count(0)
    pod_set = PodSet("", read_template(template, mistakes), max(floor, 1), None if floor else 0)
    return [workload_of(document, [pod_set], mistakes, life=Life.STAYS if floor else Life.SLEEPS)]


def _runtime(name: str, document: Part, neighbours: Neighbours) -> Part:
    """Only one that is named. KServe would otherwise choose among all that the cluster has."""
    found = (neighbours.named(kind, name, document) for kind in ("ServingRuntime", "ClusterServingRuntime") if name)
    return next(filter(None, found), _NOTHING)["spec"]


def _pod(component: Part, server: Part, name: str, runtime: Part, mistakes: list[Finding]) -> Pod:
    """`server` is the container that is merged with the runtime's of that name."""
    if server:
        theirs = by_name(runtime["containers"]).get(name, _NOTHING)
        arguments = listed(server["args"], [*theirs["args"].items(), *server["args"].items()])
        main = changed(server, name=written(server, name), args=arguments)
        component = changed(component, containers=listed(server, [main, *component["containers"].items()]))
    return read_pod(
        merged(picked(runtime, _FROM_RUNTIME), component), mistakes, labels=component["labels"].text_entries()
    )


def _spread(head: PodSet, spec: Part, runtime: Part, mistakes: list[Finding]) -> list[PodSet]:
    """KServe starts as many workers as the model's parallel sizes take, and gives GPUs to pods that ask for none."""
    defaults = runtime["workerSpec"]
    tensor, pipeline = ((spec[key] or defaults[key]) for key in ("tensorParallelSize", "pipelineParallelSize"))
    total = max(tensor.count(1) * pipeline.count(1), 1)
    server = next(iter(spec["containers"].items()), written(spec, {"name": ""}))
    worker = _pod(changed(spec, containers=_NOTHING), server, "worker-container", defaults, mistakes)
    head_gpus, worker_gpus = head.pod.gpus, worker.gpus or 1
    if worker.gpus:
        workers = 0 if head_gpus >= total else (total - 1) // worker_gpus
        head_gpus = (head_gpus or total - workers * worker_gpus) if workers else total
    else:
        head_gpus = head_gpus or 1
        workers = max(total - head_gpus, 0)
    worker = replace(_with_gpus(worker, worker_gpus, tensor), is_partial=not runtime)
    sets = [replace(head, pod=_with_gpus(head.pod, head_gpus, tensor), fewest=None)]
    return [*sets, PodSet("worker", worker, workers * head.count)] if workers else sets


def _with_gpus(pod: Pod, gpus: int, source: Part) -> Pod:
    main = next((each for each in pod.containers if each.role is Role.MAIN), None)
    if main is None or pod.gpus == gpus:
        return pod
    amounts = {next(filter(is_gpu, main.asked), GPU): Amount(str(gpus), source.place if source else pod.place)}
    given = replace(main, requests={**main.requests, **amounts}, limits={**main.limits, **amounts})
    return replace(pod, containers=tuple(given if each is main else each for each in pod.containers))
