"""Turns the model that the user named into files that won't change, and what a worker needs to load them."""

import asyncio
import importlib.util
import mmap
import re
import shutil
import threading
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from stoker.core.huggingface import read_task, unused_files
from stoker.core.imports import leading_heavy_imports
from stoker.host import hf_folder, hub
from stoker.host.pinning import Progress, files_under, pin
from stoker.spec.endpoint import EndpointSpec, Task
from stoker.spec.errors import SpecError
from stoker.spec.model import FORMS, CodeModel, HubModel
from stoker.worker.messages import HuggingFaceModel, ModelSource, OnnxModel, PythonModel, SklearnModel

_EXTRAS = {
    "hf": ["huggingface_hub", "torch", "transformers", "sentence_transformers", "PIL", "soundfile", "soxr"],
    "onnx": ["onnxruntime"],
    "sklearn": ["joblib", "sklearn"],
}
# An external-data entry in ONNX's protobuf: the key "location", then a length and a file name.
_ONNX_DATA_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@dataclass(frozen=True)
class Source:
    model: ModelSource
    imports: tuple[str, ...]  # for the base


class Sources:
    def __init__(self, spec: EndpointSpec, store: Path, progress: Progress) -> None:
        self._spec = spec
        self._store = store
        self._progress = progress

    async def resolve(self) -> Source:
        model = self._spec.model
        if isinstance(model, HubModel):
            _require("hf")
            wanted = hub.Download(model.repository, model.revision, not self._spec.task, self._spec.trust_remote_code)
            return self._hugging_face(await hub.download(wanted, self._progress), f"hf:{model.repository}")
        if isinstance(model, CodeModel):
            self._refuse_hugging_face_options()
            return await self._code(model)
        path = self._existing(model.path, f"Give {FORMS}.")
        if path.is_dir():
            return await self._folder(path, model.path)
        self._refuse_hugging_face_options()
        if path.suffix.lower() == ".onnx":
            _require("onnx")
            folder = await self._pin(path.parent, [Path(path.name), *_onnx_data_files(path)])
            return Source(OnnxModel(str(folder / path.name)), ("numpy",))
        if path.suffix.lower() == ".joblib":
            _require("sklearn")
            folder = await self._pin(path.parent, [Path(path.name)])
            return Source(SklearnModel(str(folder / path.name)), ("joblib", "sklearn"))
        raise SpecError(f"{model.path} is not a kind of file that Stoker serves. Give {FORMS}.")

    async def _folder(self, path: Path, shown_as: str) -> Source:
        self._hugging_face(path, shown_as)  # refuses what can't be served before anything is copied
        hf_folder.require_weights(path, shown_as)
        _require("hf")
        unused = unused_files(hf_folder.has_safetensors(path), self._spec.trust_remote_code)
        files = [file for file in files_under(path) if not any(fnmatch(str(file), pattern) for pattern in unused)]
        return self._hugging_face(await self._pin(path, files), shown_as)

    def _hugging_face(self, folder: Path, shown_as: str) -> Source:
        metadata = hf_folder.read_metadata(folder, shown_as)
        task = self._spec.task or read_task(metadata)
        library = "sentence_transformers" if task in (Task.EMBEDDINGS, Task.RERANKING) else "transformers:pipeline"
        text_to_text = task is Task.TEXT_GENERATION and metadata.config.get("is_encoder_decoder")
        model = HuggingFaceModel(
            str(folder), "text-to-text" if text_to_text else task, self._spec.dtype, self._spec.trust_remote_code
        )
        return Source(model, ("torch", library, f"transformers:{metadata.architecture}"))

    async def _code(self, model: CodeModel) -> Source:
        if model.is_file:
            file = self._existing(model.module, "Give the path of the file that defines the model.")
            folder = file.parent
            root, module = _import_path(file)
        else:
            folder = root = self._spec.folder
            module = model.module
            stem = root.joinpath(*module.split("."))
            file = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        files = folder
        if self._spec.files is not None:
            files = self._existing(self._spec.files, "--files takes the folder that load() is given.")
            if files.is_dir():
                if self._store.resolve().is_relative_to(files.resolve()):
                    raise SpecError(
                        f"{files} holds Stoker's own home. Give --files a folder with only the model's files."
                    )
                files = await self._pin(files, files_under(files))
            else:
                files = await self._pin(files.parent, [Path(files.name)]) / files.name
        kept_code = self._store / "code"
        shutil.rmtree(kept_code, ignore_errors=True)
        kept_code.mkdir(parents=True)
        imports = leading_heavy_imports(file.read_bytes()) if file.is_file() else ()
        roots = tuple(dict.fromkeys(map(str, (root, folder, self._spec.folder))))
        return Source(PythonModel(roots, module, model.name, str(files), str(kept_code)), imports)

    def _existing(self, text: str, fix: str) -> Path:
        path = self._spec.folder / Path(text).expanduser()
        if not path.exists():
            looks_like_an_id = re.fullmatch(r"\w[\w-]*/[\w.-]+", text) and not path.parent.exists()
            hint = f"For a model on Hugging Face, write hf:{text}." if looks_like_an_id else fix
            raise SpecError(f"{path} does not exist. {hint}")
        return path

    def _refuse_hugging_face_options(self) -> None:
        for option in ("task", "dtype", "trust_remote_code"):
            if getattr(self._spec, option):
                raise SpecError(f"--{option.replace('_', '-')} is only for Hugging Face models. Leave it out.")

    async def _pin(self, root: Path, files: list[Path]) -> Path:
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def progress(what: str, done: int, total: int) -> None:
            if cancelled.is_set():
                raise InterruptedError
            loop.call_soon_threadsafe(self._progress, what, done, total)

        try:
            return await asyncio.to_thread(pin, root, files, self._store / "weights", progress)
        finally:
            cancelled.set()


def _import_path(file: Path) -> tuple[Path, str]:
    """Where to import a file from, and as what: by its dotted name if it is in a package, and else by its path."""
    root, names = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    in_package = len(names) > 1 and file.suffix == ".py" and file.stem.isidentifier()
    return (root, ".".join(names)) if in_package else (file.parent, str(file))


def _require(extra: str) -> None:
    if missing := [module for module in _EXTRAS[extra] if importlib.util.find_spec(module) is None]:
        raise SpecError(
            f"This model needs {', '.join(missing)}. In Stoker's source folder, run: pip install '.[{extra}]'"
        )


def _onnx_data_files(model: Path) -> set[Path]:
    if model.stat().st_size == 0:
        raise SpecError(f"{model} is empty.")
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [(match.end(), match[1][0]) for match in _ONNX_DATA_FILE.finditer(data)]
        names = {Path(data[start : start + size].decode(errors="replace").replace("\0", "")) for start, size in spans}
    inside = (name for name in names if not name.is_absolute() and ".." not in name.parts)
    return {name for name in inside if (model.parent / name).is_file()}
