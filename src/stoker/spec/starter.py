"""A first stoker.yaml, and the model to put in it."""

import ast
import os
import re
import warnings
from pathlib import Path

from stoker.spec.errors import SpecError
from stoker.spec.file import default_project
from stoker.spec.model import CodeModel, PathModel, default_name, is_weights_file, parse_model

EXAMPLE_MODEL = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SCHEMA_FILE = ".stoker.schema.json"

_LARGEST_SOURCE = 2**20
_TEMPLATE = """\
# yaml-language-server: $schema={schema}
project: {project}

endpoints:
  {name}:  # answers at /endpoints/{name}/predict
    model: {model}
{requirements}\
    # gpu: 2GiB  # a share of a card; or 1 for a whole one, or 0 for the CPU
    # sleep_after: 10m  # idle time before it lets go of the GPU
    # schedule: Mon-Fri 08:00-18:00 Europe/Berlin
    # replicas: {{min: 0, max: 4}}

# jobs:
#   train:  # stoker run train
#     run: python train.py
#     gpu: 1
#     cron: 0 3 * * * Europe/Berlin  # also runs it by itself

# notebooks:
#   scratch: {{gpu: 1}}  # stoker notebook scratch
"""


def starter_text(model: str, folder: Path) -> str:
    reference = parse_model(model)
    has_requirements = isinstance(reference, CodeModel) and (folder / "requirements.txt").is_file()
    return _TEMPLATE.format(
        schema=SCHEMA_FILE,
        project=_scalar(default_project(folder)),
        name="sentiment" if model == EXAMPLE_MODEL else default_name(reference),
        model=_scalar(model),
        requirements="    requirements: requirements.txt  # for an environment of its own\n" * has_requirements,
    )


def find_model(folder: Path) -> str | None:
    """Looks in the folder and then one level down, for code before weights, and for model.* before other names."""
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        paths = [path.relative_to(folder) for path in folder.glob(pattern)]
        for path in sorted(paths, key=lambda path: (path.suffix != ".py", path.stem != "model", path)):
            if not str(path).isprintable() or re.match(r"(conf)?tests?(\b|_)", str(path)):
                continue
            if path.suffix == ".py" and (name := _predictor(folder / path)):
                return f"{_unmistakable(path)}:{name}"
            if is_weights_file(PathModel(str(path))) and os.path.isfile(folder / path):
                return _unmistakable(path)
    return None


def check_model(text: str, folder: Path) -> str:
    """The model as the file should name it: a local one must exist, and is named from the folder."""
    if re.search("[\ud800-\udfff]", text):
        raise SpecError("That name is not UTF-8, so stoker.yaml can't hold it. Rename the file.")
    if text.endswith(".py") and (name := _predictor(folder / text)):
        text = f"{text}:{name}"
    reference = parse_model(text)
    if isinstance(reference, PathModel):
        return _unmistakable(_existing(reference.path, folder))
    if isinstance(reference, CodeModel) and reference.is_file:
        path = _existing(reference.module, folder)
        if path.is_absolute():
            raise SpecError(f"{path} is outside this folder, and only a project's own code is sent. Run this there.")
        return f"{_unmistakable(path)}:{reference.name}"
    return text.strip()


def _existing(text: str, folder: Path) -> Path:
    path = Path(os.path.abspath(folder / os.path.expanduser(text)))
    if not os.path.exists(path):
        is_like_an_id = re.fullmatch(r"\w[\w-]*/[\w.-]+", text) and not os.path.exists(path.parent)
        fix = f"For a model on Hugging Face, write hf:{text}." if is_like_an_id else "Check its path."
        raise SpecError(f"{path} does not exist. {fix}")
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _unmistakable(path: Path) -> str:
    """A file's name may look like hf:..., or like a home folder."""
    return f"./{path}" if re.match(r"[\s~]|[^/]*:", str(path)) else str(path)


def _predictor(file: Path) -> str | None:
    """The class or function that has predict. The file is read, never run."""
    try:
        if not file.is_file() or file.stat().st_size > _LARGEST_SOURCE:
            return None
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    classes = [node.name for node in body if isinstance(node, ast.ClassDef) and _has_predict(node.body)]
    return classes[-1] if classes else "predict" if _has_predict(body) else None  # a base class comes first


def _has_predict(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == "predict" for node in body)


def _scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z][\w./:@-]*\w", text, re.ASCII) and text.lower() not in ("null", "true", "false"):
        return text
    escaped = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}" for char in text)
    return f'"{"".join(escaped)}"'
