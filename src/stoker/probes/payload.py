"""Reads what a workload will put on its cards. Whatever can't be read is left out, and so never held against it."""

import importlib.util
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from stoker.core.compat.images import builds_of_image
from stoker.core.compat.installing import Install
from stoker.core.compat.model import Build
from stoker.core.compat.weights import Weights
from stoker.core.models import vllm
from stoker.core.models.payload import Program
from stoker.core.models.torch_choices import choices_for
from stoker.facts.data import pair
from stoker.host.envs.files import ROOT
from stoker.host.envs.requirements import Requirements
from stoker.probes import dockerfile, environment
from stoker.spec.container import ContainerKeys
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.model import CodeModel, HubModel

Variables = Mapping[str, Mapping[str, str]]  # those that each container's image sets, by the container's name

_FRAMEWORKS = {"torch": "torch|torchvision|sentence_transformers|transformers|diffusers", "tensorflow": "tensorflow"}
_ONLY_A_TOKENIZER = re.compile(
    r"(?m)from transformers import (?:\w*(?:Tokenizer|Config|Processor)(?:Fast)?\b[, ]*)+(?:#|$)"
)


def images_of(spec: EndpointSpec) -> dict[str, str]:
    """Of the containers that get cards, by name. One that is alone has an empty name."""
    named = {name: each.image or (vllm.IMAGE if spec.engine else None) for name, each in _with_cards(spec).items()}
    return {name: image for name, image in named.items() if image}


def setting_of(spec: EndpointSpec, member: str) -> tuple[str, ...]:
    """The key that names a container's image."""
    container = spec.containers.get(member, spec)
    key = "build" if container.build else "image" if container.image else "engine"
    return ("containers", member, key) if member else (key,)


def declared_programs(
    spec: EndpointSpec, folder: Path | None, variables: Variables, is_podman: bool = False
) -> tuple[Program, ...]:
    """From the images and the requirements that the spec names. `folder` is the project's."""
    return (*_images(spec, folder, variables, is_podman), *_requirements(spec, folder))


def installed_programs(
    spec: EndpointSpec, folder: Path | None, model: Path | None, own_python: Path | None = None
) -> tuple[Program, ...]:
    """From its own Python once that is built, or else from the one that Stoker runs in. `model` has its weights."""
    named_by = next((key for key in ("requirements", "conda", "setup", "python") if getattr(spec, key)), None)
    is_hugging_face = not spec.is_server and (isinstance(spec.model, HubModel) or is_hugging_face_folder(spec, model))
    builds: list[Build] = []
    with suppress(SpecError, OSError):
        if own_python:
            builds += environment.builds_in(own_python.parent.parent)
        elif not (named_by or spec.requirements is not None or spec.is_server or "PYTHONPATH" in spec.env):
            builds += (
                each for name in (["torch"] if is_hugging_face else _imported(spec, folder)) for each in _own(name)
            )
    # Code of the user's may want a CPU build for its inputs, and the card for something else.
    kept = tuple(each for each in builds if not each.is_cpu or (is_hugging_face and each.kind == "torch"))
    return (Program((named_by or "model",), (kept,), is_installed=True),) if kept else ()


def is_hugging_face_folder(spec: EndpointSpec, model: Path | None) -> bool:
    if model is None or spec.model is None or isinstance(spec.model, CodeModel):
        return False
    return os.path.isfile(model / "config.json") and not os.path.exists(model / "MLmodel")


def loaded_weights(spec: EndpointSpec, weigh: Callable[[str | None], Weights]) -> Weights | None:
    """`weigh` takes the format that they are loaded in. Left to itself, vLLM narrows 32 bits to 16."""
    if spec.engine and vllm.changes_the_weights(spec):
        return None
    weights = weigh(spec.dtype)
    if spec.engine and not spec.dtype and weights.dtype in ("float32", None):
        weights = weigh("float16")
    return None if weights.doubt else weights


def _with_cards(spec: EndpointSpec) -> Mapping[str, ContainerKeys]:
    if spec.containers:
        return {name: container for name, container in spec.containers.items() if container.gpu}
    return {"": spec} if spec.is_in_containers else {}


def _images(spec: EndpointSpec, folder: Path | None, variables: Variables, is_podman: bool) -> Iterator[Program]:
    images = images_of(spec)
    for name, container in _with_cards(spec).items():
        told = {key: value for key, value in (spec.env | container.env).items() if key.startswith("NVIDIA_")}
        told |= {"NVIDIA_DISABLE_REQUIRE": "1"} if is_podman else {}  # nothing checks them for a CDI device
        env, build, is_guess = {**variables.get(name, {}), **told}, container.build, False
        builds = builds_of_image(images.get(name, "that it builds"), env)
        if build and folder and not (build.args or build.target):
            with suppress(SpecError, OSError):
                builds = dockerfile.builds_in(folder / build.context / build.dockerfile, lambda _, env=env: env)  # type: ignore[misc]
                is_guess = name in variables  # it has been built, perhaps when other releases were the newest
        if kept := tuple(each for each in builds if not each.is_cpu):
            yield Program(setting_of(spec, name), (kept,), is_guess=is_guess)


def _requirements(spec: EndpointSpec, folder: Path | None) -> Iterator[Program]:
    """`setup` may replace any of them, and conda may have installed others first."""
    if not spec.requirements or spec.setup or spec.conda:
        return
    found = Requirements()
    with suppress(SpecError, OSError):  # the build says what is wrong with them
        if isinstance(spec.requirements, str):
            found.add_file(folder, spec.requirements)
        else:
            found.add_lines(folder, spec.requirements, ROOT, "`requirements`")
        python = pair(spec.python or "") if re.match(r"3\.\d", spec.python or "") else None
        install = Install(found.wanted, found.constraints, found.options, python, is_uv=True)
        yield from (Program(("requirements",), choices) for choices in choices_for(install))


def _imported(spec: EndpointSpec, folder: Path | None) -> list[str]:
    """The frameworks that a Python model's own file imports."""
    if not isinstance(model := spec.model, CodeModel) or folder is None:
        return []
    stem = model.module.replace(".", "/")
    files = (folder / name for name in ([model.module] if model.is_file else [f"{stem}/__init__.py", f"{stem}.py"]))
    source = next((file.read_text(errors="replace") for file in files if os.path.isfile(file)), "")
    source = _ONLY_A_TOKENIZER.sub("", source)
    return [name for name, modules in _FRAMEWORKS.items() if re.search(rf"(?m)^\s*(import|from) ({modules})\b", source)]


def _own(framework: str) -> tuple[Build, ...]:
    found = importlib.util.find_spec(framework)  # it imports nothing
    if found is None or found.origin is None:
        return ()
    file = Path(found.origin)
    return tuple(each for each in _in_site(file.parents[1], file.stat().st_ctime_ns) if each.kind == framework)


@lru_cache(maxsize=4)  # most endpoints share it
def _in_site(site: Path, installed_at: int) -> tuple[Build, ...]:
    return environment.builds_in(site)
