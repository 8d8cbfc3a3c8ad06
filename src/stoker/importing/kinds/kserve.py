"""KServe's InferenceService."""

from stoker.core.endpoints.scaling import ENGINE_BATCH, default_target
from stoker.importing import amounts
from stoker.importing.entry import Entry, Refusal, Value
from stoker.importing.fields import Field
from stoker.importing.kinds.kserve_models import FRAMEWORKS, place_of, read_model
from stoker.importing.pods import Container, containers_in, new_entry, read_container, read_pod
from stoker.importing.probes import likeliest_port
from stoker.importing.servers import read_servers
from stoker.importing.surroundings import Surroundings
from stoker.manifests.conventions import KNATIVE_DEADLINE, KNATIVE_RETENTION, KSERVE_CONTAINER, KSERVE_MODELS

_USUAL_PORT = 8080
_TIMES = {KNATIVE_RETENTION: "sleep_after", KNATIVE_DEADLINE: "start_timeout"}


def read(document: Field, around: Surroundings) -> Entry:
    entry, predictor = new_entry("endpoints", document), document["spec"]["predictor"]
    if not predictor.part.is_keys:
        raise Refusal(predictor, "It has no `predictor`.")
    if key := next((key for key in ("model", *FRAMEWORKS) if key in predictor), None):
        model = read_container(predictor[key], predictor, entry, around)
        read_pod(predictor, predictor["labels"], [model], entry)
        read_model(key, model, entry)
    else:
        _read_containers(predictor, around, entry)
    _read_scaling(predictor, entry)
    if not document["metadata"]["labels"]["networking.kserve.io/visibility"].take_if("cluster-local"):
        entry.notes.append("An endpoint asks its callers for a token, unless you add `public: true`.")
    return entry


def _read_containers(predictor: Field, around: Surroundings, entry: Entry) -> None:
    sources = sorted(containers_in(predictor), key=lambda each: each.part["name"].text != KSERVE_CONTAINER)
    containers = [read_container(each, predictor, entry, around) for each in sources]
    read_pod(predictor, predictor["labels"], containers, entry)
    _read_storage(containers[0], entry)
    read_servers(containers, likeliest_port(sources[0]) or Value(_USUAL_PORT, sources[0]["ports"]), entry)


def _read_storage(main: Container, entry: Entry) -> None:
    """KServe fetches what STORAGE_URI names, and puts its path there."""
    env = main.variables.env
    if not (uri := env.pop("STORAGE_URI", None)):
        return
    claim, _, folder = uri.value.removeprefix("pvc://").rstrip("/").partition("/")
    if uri.value.startswith("pvc://"):
        main.keys["volumes"].append(Value(f"{claim}:{KSERVE_MODELS}:ro", uri.source))
        env["STORAGE_URI"] = Value(f"{KSERVE_MODELS}/{folder}".rstrip("/"), uri.source)
        if folder:
            uri.source.lose(f"The whole claim is mounted, so the model is in {KSERVE_MODELS}/{folder}.")
        return
    entry.keys["files"] = Value(place_of(uri.value), uri.source)
    if env.get("STOKER_FILES") == Value(KSERVE_MODELS, uri.source):
        del env["STOKER_FILES"]
    else:
        uri.source.lose(f"It became `files`, which the container finds at $STOKER_FILES, and not in {KSERVE_MODELS}.")


def _read_scaling(predictor: Field, entry: Entry) -> None:
    """With no `minReplicas`, KServe keeps one running."""
    least = 1 if (count := predictor["minReplicas"].number()) is None else count
    most = predictor["maxReplicas"].number()
    if not most:
        predictor["maxReplicas"].remark(
            "Without it KServe adds replicas with no limit. Set `replicas.max` to let Stoker add any."
        )
    is_by_requests = predictor["scaleMetric"].take_if("concurrency", None)
    target = predictor["scaleTarget"].number() if is_by_requests and (most or 0) > max(least, 1) else None
    usual = default_target(ENGINE_BATCH if "engine" in entry.keys else None)
    source = predictor["maxReplicas"] or predictor["minReplicas"]
    entry.keys |= amounts.replicas_key(least, max(most or 1, least), None if target == usual else target, source)
    for annotations in (entry.source["metadata"]["annotations"], predictor["annotations"]):
        for name, key in _TIMES.items():
            if (key != "sleep_after" or not least) and annotations[name].text() not in ("", "10m"):
                entry.keys[key] = Value(annotations[name].text(), annotations[name])
