"""What a worker needs to load a model whose files are in place."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path

from stoker.core.models.huggingface import read_task
from stoker.core.models.imports import leading_heavy_imports
from stoker.extras import how_to_install
from stoker.host import hf_folder
from stoker.host.envs.needs import variant_of
from stoker.spec.choices import Task
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.model import FORMS, CodeModel, HubModel, PathModel
from stoker.worker.messages import HuggingFaceModel, MlflowModel, ModelSource, OnnxModel, PythonModel, SklearnModel

_EXTRAS = {
    "hf": ["huggingface_hub", "torch", "transformers", "sentence_transformers", "PIL", "soundfile", "soxr"],
    "onnx": ["onnxruntime"],
    "sklearn": ["joblib", "sklearn"],
    "mlflow": ["mlflow"],
}


@dataclass(frozen=True)
class Source:
    model: ModelSource
    imports: tuple[str, ...]  # for the base
    extra: str | None = None  # Stoker's extra that has the packages for loading it
    unneeded: tuple[str, ...] = ()  # those of them that are for other tasks


def weights_source(spec: EndpointSpec, path: Path) -> Source:
    if path.suffix.lower() == ".onnx" and path.is_file():
        return Source(OnnxModel(str(path)), ("numpy",), "onnx")
    if path.suffix.lower() == ".joblib" and path.is_file():
        return Source(SklearnModel(str(path)), ("joblib", "sklearn"), "sklearn")
    if (path / "MLmodel").is_file():
        return Source(MlflowModel(str(path)), ("pandas",), "mlflow")
    model = spec.model
    shown_as = f"hf:{model.repository}" if isinstance(model, HubModel) else str(getattr(model, "path", model))
    if not path.is_dir():
        raise SpecError(f"{shown_as} is not a kind of file that Stoker serves. Give {FORMS}.")
    metadata = hf_folder.read_metadata(path, shown_as)
    task = spec.task or read_task(metadata)
    if isinstance(model, PathModel):
        hf_folder.require_weights(path, shown_as)
    library = "sentence_transformers" if task in (Task.EMBEDDINGS, Task.RERANKING) else "transformers:pipeline"
    text_to_text = task is Task.TEXT_GENERATION and metadata.config.get("is_encoder_decoder")
    source = HuggingFaceModel(str(path), "text-to-text" if text_to_text else task, spec.dtype, spec.trust_remote_code)
    # transformers imports soundfile wherever it finds it, and fails if that lacks its system library.
    unneeded = () if task in (Task.IMAGE_CLASSIFICATION, Task.SPEECH_TO_TEXT) else ("soundfile", "soxr")
    return Source(source, ("torch", library, f"transformers:{metadata.architecture}"), "hf", unneeded)


def code_source(model: CodeModel, project: Path, files: Path | None, kept_code: Path | None) -> Source:
    """`kept_code` is for a project that is the user's own folder, not a snapshot of it."""
    if model.is_file:
        file = project / os.path.expanduser(model.module) if kept_code else _in_snapshot(model.module, project)
        if not file.exists():
            raise SpecError(f"{file} does not exist. Give the path of the file that defines the model.")
        folder = file.parent
        root, module = _import_path(file)
    else:
        folder = root = project
        module = model.module
        stem = root.joinpath(*module.split("."))
        file = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    imports = leading_heavy_imports(file.read_bytes()) if file.is_file() else ()
    roots = tuple(dict.fromkeys(map(str, (root, folder, project))))
    kept = str(kept_code) if kept_code else None
    return Source(PythonModel(roots, module, model.name, str(files or folder), kept), imports)


def missing_modules(extra: str | None) -> list[str]:
    return [module for module in _EXTRAS.get(extra or "", []) if importlib.util.find_spec(module) is None]


def require_extra(extra: str | None, has_driver: bool) -> None:
    if extra and (missing := missing_modules(extra)):
        wanted = variant_of(extra, has_driver)
        raise SpecError(f"This model needs {', '.join(missing)}. {how_to_install(wanted)}")


def _in_snapshot(text: str, snapshot: Path) -> Path:
    """A path that was written from the root, or by way of `..`, ends with its place in the project."""
    parts = Path(text).parts
    endings = (parts[at:] for at in range(len(parts)) if not {"/", ".."} & set(parts[at:]))
    return next(filter(Path.is_file, (snapshot.joinpath(*ending) for ending in endings)), snapshot / parts[-1])


def _import_path(file: Path) -> tuple[Path, str]:
    """Where to import a file from, and as what: by its dotted name if it is in a package, and else by its path."""
    root, names = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    in_package = len(names) > 1 and file.suffix == ".py" and file.stem.isidentifier()
    return (root, ".".join(names)) if in_package else (file.parent, str(file))
