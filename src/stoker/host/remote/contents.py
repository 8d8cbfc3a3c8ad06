"""Which of a folder's files make up the model, going by their names."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

from stoker.core.models.huggingface import OLD_WEIGHTS, WEIGHTS, unused_files
from stoker.host.remote.errors import some_of
from stoker.spec.errors import SpecError

MOST_FILES = 10_000
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_MODEL_FILES = (".onnx", ".joblib")


@dataclass(frozen=True)
class Contents:
    kind: Literal["mlflow", "hf", "file"]
    names: list[str]
    entry: str = ""


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVES)


def is_model_file(name: str) -> bool:
    return name.lower().endswith(_MODEL_FILES)


def choose(names: Collection[str], trust_remote_code: bool, shown_as: str) -> Contents:
    if "MLmodel" in names:
        return Contents("mlflow", sorted(names))
    is_transformers = "config.json" in names or "modules.json" in names
    model_files = [name for name in names if "/" not in name and is_model_file(name)]
    if is_transformers and (_has_weights(names) or len(model_files) != 1):
        return Contents("hf", for_transformers(names, trust_remote_code, shown_as))
    if len(model_files) == 1:
        return Contents("file", sorted(names), model_files[0])  # an ONNX file's weights may lie beside it
    inside = sorted({name.rpartition("/")[0] for name in names if name.endswith(("/MLmodel", "/config.json"))})
    inside += sorted(name for name in names if is_model_file(name) or is_archive(name))
    hint = f"Name one of these in it: {some_of(inside)}." if inside else f"It holds: {some_of(sorted(names))}."
    raise SpecError(
        f"{shown_as} is not a model that Stoker serves: a Hugging Face or MLflow folder, an .onnx or .joblib file, or "
        f"an archive of one. {hint} To load it with code of your own, give it as `files`."
    )


def for_transformers(names: Collection[str], trust_remote_code: bool, shown_as: str) -> list[str]:
    unused = unused_files(any(name in names for name in WEIGHTS), trust_remote_code)
    used = sorted(name for name in names if not any(fnmatchcase(name, pattern) for pattern in unused))
    if not _has_weights(used):
        raise SpecError(f"{shown_as} has no weights for transformers: neither {WEIGHTS[0]} nor {OLD_WEIGHTS[0]}.")
    return used


def check_names(names: Collection[str], shown_as: str) -> None:
    """Refuses names that could not be written, each as a file of its own, inside one folder."""
    check_count(len(names), shown_as)
    for name in names:
        check_name(name, shown_as)
    folders = {str(parent) for name in names for parent in PurePosixPath(name).parents}
    if both := sorted(folders.intersection(names)):
        raise SpecError(f"{shown_as} has both a file and a folder named {both[0]!r}. Rename one of them.")


def check_name(name: str, shown_as: str) -> None:
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise SpecError(f"{shown_as} holds {name!r}, which is not a path inside it. Rename or remove that file.")


def check_count(count: int, shown_as: str) -> None:
    if count > MOST_FILES:
        raise SpecError(f"{shown_as} holds more than {MOST_FILES:,} files. Name a folder with only the model's.")


def _has_weights(names: Collection[str]) -> bool:
    return any(name.split("/", 1)[-1] in WEIGHTS + OLD_WEIGHTS for name in names)
