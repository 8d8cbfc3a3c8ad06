"""The ways to name a model. Only the text is read here; whether it exists is the pool's question."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from stoker.spec.errors import SpecError

FORMS = "hf:OWNER/NAME[@REVISION], a Hugging Face folder, FILE.py:NAME, PACKAGE.MODULE:NAME, FILE.onnx or FILE.joblib"


@dataclass(frozen=True)
class HubModel:
    repository: str
    revision: str | None = None


@dataclass(frozen=True)
class CodeModel:
    module: str  # a dotted name, or a path that ends in .py
    name: str

    @property
    def is_file(self) -> bool:
        return _is_python_file(self.module)


@dataclass(frozen=True)
class PathModel:
    """A Hugging Face folder, or an ONNX or joblib file."""

    path: str


ModelReference = HubModel | CodeModel | PathModel


def parse_model(text: str) -> ModelReference:
    if text.startswith("hf:"):
        match = re.fullmatch(r"hf:(?://)?((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w./-]*))?", text, re.ASCII)
        if not match or ".." in text:
            raise SpecError(f"{text!r} is not a Hugging Face id. Write hf:OWNER/NAME or hf:OWNER/NAME@REVISION.")
        return HubModel(match[1], match[2])
    if page := re.match(r"https://(?:huggingface|hf)\.co/([\w.-]+/[\w.-]+)", text):
        raise SpecError(f"That is the model's web page. Write hf:{page[1]} instead.")
    if not text or "://" in text:
        raise SpecError(f"{text!r} is not a model. Give {FORMS}.")
    module, _, name = text.rpartition(":")
    if name.isidentifier() and (_is_python_file(module) or all(part.isidentifier() for part in module.split("."))):
        return CodeModel(module, name)
    if _is_python_file(text) or _is_python_file(module):
        raise SpecError(f"Name the class or function too, as in {module or text}:Model or {module or text}:predict.")
    return PathModel(text)


def default_name(model: ModelReference) -> str:
    """A DNS label made from the model's own name."""
    if isinstance(model, HubModel):
        source = model.repository.rpartition("/")[2]
    elif isinstance(model, CodeModel):
        source = PurePosixPath(model.module).stem if model.is_file else model.module.rpartition(".")[2]
    else:
        source = re.sub(r"\.(onnx|joblib)$", "", PurePosixPath(model.path).name, flags=re.IGNORECASE)
    return re.sub(r"[^a-z0-9]+", "-", source.lower())[:63].strip("-") or "model"


def _is_python_file(path: str) -> bool:
    return path.lower().endswith(".py")
