"""A predictor that names a model, and leaves the server to one of KServe's runtimes."""

import re

from stoker.core.models import vllm
from stoker.importing import shell
from stoker.importing.engines import VLLM_PORT, Flags, engine_keys, loading_keys
from stoker.importing.entry import OWN_NAME, Data, Entry, Refusal, Value, lose_all
from stoker.importing.fields import Field
from stoker.importing.pods import Container
from stoker.importing.variables import env_keys
from stoker.manifests.conventions import KSERVE_MODELS
from stoker.spec.errors import shown

FRAMEWORKS = (
    *("huggingface", "sklearn", "onnx", "pytorch", "tensorflow", "triton", "xgboost", "lightgbm", "pmml", "paddle"),
)

_SERVED = ("huggingface", "sklearn", "onnx", "mlflow")
_TASKS = {
    "sequence_classification": "text-classification",
    "token_classification": "token-classification",
    "text_embedding": "embeddings",
    "text_generation": "text-generation",
}


def place_of(uri: str) -> str:
    """As Stoker writes it."""
    return "hf:" + uri.removeprefix("hf://").replace(":", "@") if uri.startswith("hf://") else uri


def read_model(key: str, model: Container, entry: Entry) -> None:
    source = model.source
    kind = source["modelFormat"]["name"].text().lower() if key == "model" else key
    if kind not in _SERVED:
        why = f"Stoker has no server for models of the format {shown(kind)}, only for {', '.join(_SERVED)}."
        raise Refusal(source, f"{why} Write an endpoint whose `image` is the runtime's.")
    source["name"].take()
    flags = Flags(_words(source["args"], model))
    hub, uri = flags.one("--model-id") if kind == "huggingface" else "", source["storageUri"]
    revision = flags.one("--model-revision") if hub else ""
    place = f"hf:{hub}{f'@{revision}' if revision else ''}" if hub else place_of(uri.text())
    if not place:
        raise Refusal(source, "It names no model. Give it a `storageUri`.")
    names = [flags.one("--model-name") or entry.name]
    entry.keys |= env_keys(model.variables)
    if kind == "huggingface" and _is_for_vllm(flags, entry):
        entry.keys |= {name: each for name, each in model.keys.items() if name != "image"}
        entry.keys |= _on_vllm(place, names, flags, model, entry)
    else:
        _in_python(place, names, flags, model, entry)
    if "image" in model.keys:
        model.keys["image"].source.lose("Stoker serves the model itself.")
    entry.notes.append(
        f"{OWN_NAME} is no longer served by KServe's runtime. Check its routes and answers with `stoker call`."
    )


def _words(args: Field, model: Container) -> list[str]:
    words = [shell.text_of(model.variables.expanded(word)) for word in args.words() or ()]
    if None in words:
        raise Refusal(args, "It uses a $(VARIABLE) whose value is not in the files. Write the value in its place.")
    return [word for word in words if word is not None]


def _is_for_vllm(flags: Flags, entry: Entry) -> bool:
    """KServe chooses by the model's architecture, which is not at hand. With a card, most are language models."""
    backend, task = flags.one("--backend"), Flags(flags.words).one("--task")
    is_vllms = backend == "vllm" or (backend != "huggingface" and task in ("", "text_generation") and entry.has_cards)
    if is_vllms and entry.has_cards:
        flags.take("--task", ["text_generation"])
        if not backend and not task:
            entry.notes.append(f"{OWN_NAME} is taken to be a model that vLLM serves. If it is not, take out `engine`.")
    return is_vllms and entry.has_cards


def _on_vllm(place: str, names: list[str], flags: Flags, model: Container, entry: Entry) -> Data:
    source = model.source["storageUri"] or model.source["args"]
    if not place.startswith("pvc://"):
        return engine_keys(place, names, flags, entry, source)
    claim, _, folder = place.removeprefix("pvc://").rstrip("/").partition("/")
    words = [f"{KSERVE_MODELS}/{folder}".rstrip("/"), "--served-model-name", *names, *flags.words]
    keys = {"image": vllm.IMAGE, "args": shell.arguments(words), "port": VLLM_PORT, "health": "/health"}
    entry.notes[:] = [each for each in entry.notes if "take out `engine`" not in each]
    volumes = [*model.keys["volumes"], Value(f"{claim}:{KSERVE_MODELS}:ro", source)]
    return {key: Value(each, source) for key, each in keys.items()} | {"volumes": volumes}


def _in_python(place: str, names: list[str], flags: Flags, model: Container, entry: Entry) -> None:
    source = model.source["storageUri"] or model.source["args"]
    if not re.match(r"hf:|(s3|gs|https?|az|abfss?)://", place):
        why = "Stoker's own server can't read a model from there. Copy it to a bucket, and name that in `storageUri`."
        raise Refusal(source, why)
    task = _TASKS.get(flags.one("--task", list(_TASKS)))
    keys = {
        "model": place,
        "aliases": [name for name in names if name != entry.name],
        "task": task,
        **loading_keys(flags),
    }
    entry.keys |= {key: Value(each, source) for key, each in keys.items() if each}
    entry.keys.setdefault("gpu", Value(0, source))  # or it would be `auto`
    lose_all([model.keys["volumes"], model.keys["cap_add"]], "A `model` has no container of its own to set this on.")
    if flags.words:
        left = [word.partition("=")[0] for word in flags.words if word.startswith("-")]
        model.source["args"].lose(f"Stoker's own server has no {', '.join(left) or 'such arguments'}.")
