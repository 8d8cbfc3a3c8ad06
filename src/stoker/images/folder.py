"""From a workload of stoker.yaml to its build folder."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from stoker.core.runs.shipping import weights_key
from stoker.host.envs.recipe import INSTALLER_PREFIXES
from stoker.host.envs.requirements import package_names
from stoker.host.remote.fetcher import Fetcher
from stoker.images.cards import capabilities_of, drivers_for
from stoker.images.command import Command
from stoker.images.credentials import find_secret
from stoker.images.dockerfile import ITS_ENVIRONMENT, command_dockerfile, default_base, dockerfile
from stoker.images.inputs import Inputs, find_inputs
from stoker.images.installing import add_installation
from stoker.images.packages import Packages, read_packages
from stoker.images.staging import Stage
from stoker.images.target import Target
from stoker.runtime.bundle import CODE, IN_AN_IMAGE, MANIFEST, WEIGHTS, Manifest
from stoker.runtime.model import may_use_cards, source_of
from stoker.snapshots.tree import Progress
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import Mistake, Mistakes, SpecError
from stoker.spec.file import ProjectFile
from stoker.spec.gpu import GpuRequest
from stoker.worker.messages import SklearnModel

_FOR_THE_SERVER = (
    *("model", "gpu", "cpu", "threads", "secrets", "aliases", "task", "dtype", "kernel", "trust_remote_code"),
    *("hold_timeout", "predict_timeout", "start_timeout"),
)


@dataclass(frozen=True)
class Request:
    file: ProjectFile
    target: Target
    base: str | None
    left_out: Collection[Path]  # of the code
    downloads: Path
    say: Callable[[str], None] = field(repr=False)
    progress: Progress = field(repr=False)

    @property
    def spec(self) -> EndpointSpec:
        return self.target.spec


async def write_folder(request: Request, stage: Stage) -> dict[str, str]:
    """Returns the secrets that the engine has to lend to the build, by variable."""
    spec, project, code = request.spec, request.file.path.parent, stage.folder / CODE
    secrets = {variable: os.environ[name] for variable, name in spec.secrets.items() if os.environ.get(name)}
    inputs = await _inputs(request, secrets)
    if spec.build:
        assert inputs.code is not None
        context = Path(spec.build.context)
        files = [file.relative_to(context) for file in inputs.code.files if file.is_relative_to(context)]
        stage.copy_all(inputs.code.root / context, files, CODE)
        _keep_secrets_out(stage, secrets)
        return {}
    for name, selection in ((CODE, inputs.code), (WEIGHTS, inputs.weights)):
        stage.copy_all(selection.root, selection.files, name) if selection else stage.make(name)
    weights = Path(WEIGHTS, inputs.weights.entry) if inputs.weights else None
    model = None if spec.is_server else source_of(spec, code, stage.folder / weights if weights else None)
    if model and isinstance(model.model, SklearnModel) and (spec.gpu.count or spec.gpu.memory):
        raise SpecError("scikit-learn can't use a GPU. Leave `gpu` out.")

    uses_cards = may_use_cards(spec.gpu, model) if model else spec.gpu.count != 0
    _tell_of_cards(spec, uses_cards, request.say)
    packages = read_packages(spec, model or Command(request.target, code), code, uses_cards, request.say)
    drivers = drivers_for(spec.gpu if uses_cards else GpuRequest(count=0))
    installation = add_installation(stage, spec, packages, drivers, project, secrets, request.say)

    base = request.base or default_base(packages.contents.recipe.python, packages.text())
    shared = (base, installation.secrets, uses_cards, installation.lacks_conda)
    # Without the addresses of indexes, which may hold passwords.
    env = {n: v for n, v in spec.env.items() if not n.startswith(INSTALLER_PREFIXES) and n not in installation.secrets}
    if model:
        torch_pins = [line for line in packages.contents.requirements.wanted if package_names([line]) == {"torch"}]
        manifest = Manifest(request.target.name, _endpoint_inside(request, weights, env), torch_pins)
        stage.write(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        stage.write("Dockerfile", dockerfile(*shared))
    else:
        variables = _commands_variables(request, packages, weights, env)
        stage.write("Dockerfile", command_dockerfile(*shared, request.target.line, variables, request.target.port))
    _keep_secrets_out(stage, secrets | installation.secrets, MANIFEST if model else "Dockerfile")
    return installation.secrets


async def _inputs(request: Request, secrets: Mapping[str, str]) -> Inputs:
    target, spec, file = request.target, request.spec, request.file
    # As on a server, a job's snapshot has the project's weights, and an endpoint's has none.
    endpoints = dict(file.project.endpoints) if target.is_endpoint else {}
    endpoints[target.name] = spec.model_copy(update={"files": None, "volumes": ()}) if spec.build else spec
    fetcher, credentials = Fetcher(request.downloads), {**spec.env, **secrets}
    try:
        return await find_inputs(
            target.name, endpoints, file.path.parent, request.left_out, fetcher, credentials, request.progress
        )
    except Mistakes as error:
        raise Mistakes(Mistake((*target.path, *each.path[2:]), each.message) for each in error.mistakes) from None


def _keep_secrets_out(stage: Stage, secrets: Mapping[str, str], *written: str) -> None:
    held = [*(stage.folder / name for name in written), *stage.folder.glob(f"{CODE}/**/*")]
    if found := find_secret([*held, *stage.folder.glob(f"{WEIGHTS}/**/*")], secrets):
        name = found[0].relative_to(stage.folder).as_posix()
        raise SpecError(
            f"{'`run` or `env`' if name == 'Dockerfile' else name.removeprefix(f'{CODE}/')} holds the secret "
            f"{found[1]}, which all who get the image could read. Take it out, list the file in .stokerignore, or move "
            "the variable to `env` if it is no secret."
        )


def _endpoint_inside(request: Request, weights: Path | None, env: Mapping[str, str]) -> dict[str, Any]:
    """Without the address of its weights, which may be signed."""
    written = request.file.data["endpoints"][request.target.name]
    endpoint = {key: written[key] for key in _FOR_THE_SERVER if key in written} | {"env": env}
    return endpoint | ({weights_key(request.spec): f"./{weights}"} if weights else {})


def _commands_variables(
    request: Request, packages: Packages, weights: Path | None, env: Mapping[str, str]
) -> dict[str, str]:
    conda = packages.contents.conda
    variables = {"CONDA_PREFIX" if conda else "VIRTUAL_ENV": str(ITS_ENVIRONMENT), **(conda.variables if conda else {})}
    variables |= {"SHELL": "/bin/bash"} if request.target.is_notebook else {}  # for its terminals
    variables |= env
    variables |= {"STOKER_FILES": str(IN_AN_IMAGE / weights)} if weights else {}
    variables |= {"PORT": str(request.target.port)} if request.target.is_endpoint else {}
    if unfit := [name for name, value in variables.items() if not value.isprintable()]:
        request.say(f"A Dockerfile's values are single lines of text, so give the container {', '.join(unfit)}.")
    return {name: value for name, value in variables.items() if name not in unfit}


def _tell_of_cards(spec: EndpointSpec, uses_cards: bool, say: Callable[[str], None]) -> None:
    if uses_cards and spec.gpu.is_auto:
        say("The image will use a GPU if it is given one. `gpu: 0` leaves CUDA out, which with torch is several GB.")
    if unknown := [kind for kind in spec.gpu.types if not capabilities_of(kind)]:
        say(f"Stoker knows no card of type {', '.join(unknown)}, so torch is checked only when the image starts.")
