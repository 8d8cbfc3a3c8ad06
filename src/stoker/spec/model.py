"""The ways to name a model. Only the text is read here; whether it exists is the pool's question."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from stoker.spec.errors import SpecError, did_you_mean, shown, without_credentials
from stoker.spec.names import as_name

FORMS = (
    "hf:OWNER/NAME[@REVISION], a Hugging Face or MLflow folder, FILE.py:NAME, PACKAGE.MODULE:NAME, FILE.onnx, "
    "FILE.joblib, mlflow:NAME/VERSION, or an s3://, gs://, az:// or https:// address"
)
_SCHEMES = ("s3", "gs", "az", "abfs", "abfss", "https", "http")
_LONGEST_TEXT = 4096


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


@dataclass(frozen=True, repr=False)
class RemoteModel:
    """Files in a bucket, on a web server or in MLflow's registry. Printing it hides a password or a signature."""

    address: str

    def __str__(self) -> str:
        return without_credentials(self.address)

    def __repr__(self) -> str:
        return f"RemoteModel({str(self)!r})"


ModelReference = HubModel | CodeModel | PathModel | RemoteModel
FilesReference = HubModel | RemoteModel | PathModel


def parse_model(text: str) -> ModelReference:
    reference = parse_place(text, f"is not a model. Give {FORMS}.")
    if not isinstance(reference, PathModel):
        return reference
    path = reference.path
    module, _, name = path.rpartition(":")
    if name.isidentifier() and (_is_python_file(module) or all(part.isidentifier() for part in module.split("."))):
        return CodeModel(module, name)
    if _is_python_file(path) or _is_python_file(module.rstrip(":")):
        file = without_credentials(module.rstrip(":") or path)
        raise SpecError(f"Name the class or function too, as in {file}:Model or {file}:predict.")
    return reference


def parse_files(text: str) -> FilesReference:
    return parse_place(text, "names no files. Give a folder, a file, hf:OWNER/NAME or an address such as s3://...")


def default_name(model: ModelReference) -> str:
    """A DNS label made from the model's own name."""
    if isinstance(model, HubModel):
        source = model.repository.rpartition("/")[2]
    elif isinstance(model, CodeModel):
        source = PurePosixPath(model.module).stem if model.is_file else model.module.rpartition(".")[2]
    elif isinstance(model, RemoteModel) and model.address.startswith("mlflow:"):
        source = re.sub(r"[/@][^/@]*$", "", model.address.removeprefix("mlflow:"))
    else:
        source = re.sub(r"\.(onnx|joblib|zip|tgz|tar(\.\w+)?)$", "", _last_part(model), flags=re.IGNORECASE)
    return as_name(source) or "model"


def is_weights_file(model: ModelReference) -> bool:
    """Whether its name shows it to be an ONNX or joblib file."""
    return isinstance(model, PathModel | RemoteModel) and _last_part(model).lower().endswith((".onnx", ".joblib"))


def _last_part(model: PathModel | RemoteModel) -> str:
    if isinstance(model, PathModel):
        return PurePosixPath(model.path).name
    address = urlsplit(model.address)
    return unquote(PurePosixPath(address.path).name) or address.hostname or ""


def parse_place(text: str, otherwise: str) -> FilesReference:
    text = text.strip()
    if len(text) > _LONGEST_TEXT:
        raise SpecError(f"A path or an address has up to {_LONGEST_TEXT:,} characters. Check what was pasted.")
    if not text or re.search(r"[\x00-\x1f\x7f]", text):
        raise SpecError(f"{shown(text)} {otherwise}")
    prefix, colon, rest = text.partition(":")
    scheme = prefix.lower() if colon else ""
    if scheme == "hf":
        return _parse_hub(text, rest)
    if scheme == "mlflow" or (scheme == "models" and rest.startswith("/")):  # models:Ranker is a class in models.py
        return _parse_registered(text, scheme, rest)
    if scheme == "runs" and rest.startswith("/"):
        raise SpecError("Stoker doesn't read MLflow's runs. Register the model, then write mlflow:NAME/VERSION.")
    if scheme in _SCHEMES and rest.startswith("/"):
        return _parse_address(scheme, rest)
    if "://" in text:
        hint = " Did you mean `hf:`?" if scheme == "huggingface" else did_you_mean(scheme, _SCHEMES)
        raise SpecError(f"{shown(text)} {otherwise}{hint}")
    return PathModel(text)


def _parse_hub(text: str, rest: str) -> HubModel:
    match = re.fullmatch(r"(?://)?((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w./-]*))?", rest, re.ASCII)
    if not match or ".." in text:
        raise SpecError(f"{shown(text)} is not a Hugging Face id. Write hf:OWNER/NAME or hf:OWNER/NAME@REVISION.")
    return HubModel(match[1], match[2])


def _parse_registered(text: str, scheme: str, rest: str) -> RemoteModel:
    match = re.fullmatch(r"/*([^/@:?]+(?:/[0-9]{1,18}|@[\w-]+))", rest)
    if not match:
        raise SpecError(f"{shown(text)} is not a registered model. Write mlflow:NAME/VERSION or mlflow:NAME@ALIAS.")
    if scheme == "models":
        raise SpecError(f"That is MLflow's own way to name it. Write mlflow:{match[1]} instead.")
    return RemoteModel(f"mlflow:{match[1]}")


def _parse_address(scheme: str, rest: str) -> RemoteModel:
    address = f"{scheme}:{rest}"
    page = re.match(r"https?://(?:www\.)?(?:huggingface|hf)\.co/([\w.-]+(?:/[\w.-]+)?)", address)
    if page and "/resolve/" not in address:
        raise SpecError(f"That is the model's web page. Write hf:{page[1]} instead.")
    try:
        parts = urlsplit(address)
        is_whole = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:  # not quoted: where its password ends is anyone's guess
        raise SpecError(f"This is not a whole address. Write {scheme}://, the bucket or host, and then the path.")
    return RemoteModel(address)


def _is_python_file(path: str) -> bool:
    return path.lower().endswith(".py")
