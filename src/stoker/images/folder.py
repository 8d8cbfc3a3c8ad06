"""From an endpoint of stoker.yaml to its build folder."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from stoker.host.envs.recipe import INSTALLER_PREFIXES
from stoker.host.envs.requirements import package_names
from stoker.host.remote.fetcher import Fetcher
from stoker.images.cards import capabilities_of, drivers_for
from stoker.images.credentials import find_secret
from stoker.images.dockerfile import default_base, dockerfile
from stoker.images.inputs import find_inputs, weights_key
from stoker.images.installing import add_installation
from stoker.images.packages import read_packages
from stoker.images.staging import Stage
from stoker.runtime.bundle import CODE, MANIFEST, WEIGHTS, Manifest
from stoker.runtime.model import may_use_cards, source_of
from stoker.snapshots.tree import Progress
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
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
    name: str
    base: str | None
    left_out: Collection[Path]  # of the code
    downloads: Path
    say: Callable[[str], None] = field(repr=False)
    progress: Progress = field(repr=False)

    @property
    def spec(self) -> EndpointSpec:
        return self.file.project.endpoints[self.name]


async def write_folder(request: Request, stage: Stage) -> dict[str, str]:
    """Returns the secrets that the engine has to lend to the build, by variable."""
    spec, project = request.spec, request.file.path.parent
    secrets = {variable: os.environ[name] for variable, name in spec.secrets.items() if os.environ.get(name)}
    endpoints, fetcher = request.file.project.endpoints, Fetcher(request.downloads)
    inputs = await find_inputs(
        request.name, endpoints, project, request.left_out, fetcher, spec.env | secrets, request.progress
    )
    for name, selection in ((CODE, inputs.code), (WEIGHTS, inputs.weights)):
        stage.copy_all(selection.root, selection.files, name) if selection else stage.make(name)
    weights = Path(WEIGHTS, inputs.weights.entry) if inputs.weights else None
    source = source_of(spec, stage.folder / CODE, stage.folder / weights if weights else None)
    if isinstance(source.model, SklearnModel) and (spec.gpu.count or spec.gpu.memory):
        raise SpecError("scikit-learn can't use a GPU. Leave `gpu` out.")

    uses_cards = may_use_cards(spec.gpu, source)
    _tell_of_cards(spec, uses_cards, request.say)
    packages = read_packages(spec, source, stage.folder / CODE, uses_cards, request.say)
    drivers = drivers_for(spec.gpu if uses_cards else GpuRequest(count=0))
    installation = add_installation(stage, spec, packages, drivers, project, secrets, request.say)

    torch_pins = [line for line in packages.contents.requirements.wanted if package_names([line]) == {"torch"}]
    manifest = Manifest(request.name, _endpoint_inside(request, weights, installation.secrets), torch_pins)
    stage.write(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    base = request.base or default_base(packages.contents.recipe.python, packages.text())
    stage.write("Dockerfile", dockerfile(base, installation.secrets, uses_cards, installation.lacks_conda))

    held = [stage.folder / MANIFEST, *(stage.folder / CODE).rglob("*"), *(stage.folder / WEIGHTS).rglob("*")]
    if found := find_secret(held, secrets | installation.secrets):
        raise SpecError(
            f"{found[0].relative_to(stage.folder).as_posix().removeprefix(f'{CODE}/')} holds the secret {found[1]}, "
            "which all who get the image could read. Take it out, list the file in .stokerignore, or move "
            "the variable to `env` if it is no secret."
        )
    return installation.secrets


def _endpoint_inside(request: Request, weights: Path | None, lent: Collection[str]) -> dict[str, Any]:
    """Without the addresses of weights and indexes, which may be signed or hold passwords."""
    written, spec = request.file.data["endpoints"][request.name], request.spec
    endpoint = {key: written[key] for key in _FOR_THE_SERVER if key in written}
    endpoint["env"] = {
        name: value for name, value in spec.env.items() if not name.startswith(INSTALLER_PREFIXES) and name not in lent
    }
    return endpoint | ({weights_key(spec): f"./{weights}"} if weights else {})


def _tell_of_cards(spec: EndpointSpec, uses_cards: bool, say: Callable[[str], None]) -> None:
    if uses_cards and spec.gpu.is_auto:
        say("The image will use a GPU if it is given one. `gpu: 0` leaves CUDA out, which with torch is several GB.")
    if unknown := [kind for kind in spec.gpu.types if not capabilities_of(kind)]:
        say(f"Stoker knows no card of type {', '.join(unknown)}, so torch is checked only when the image starts.")
