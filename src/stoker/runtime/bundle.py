"""The folder that holds a model with all that it needs. A build folder and its image lay it out alike."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from stoker.host.envs.steps import PREFIX
from stoker.host.envs.variables import activated
from stoker.spec.errors import SpecError

IN_AN_IMAGE = Path("/opt/stoker")
MANIFEST = "model.json"
CODE = "project"  # a name that can be a package's
WEIGHTS = "weights"
ENVIRONMENT = "environment"
ACTIVATION = "activation.json"


class Manifest(msgspec.Struct):
    name: str
    endpoint: dict[str, Any]  # as in stoker.yaml, with the weights named by their path in the bundle
    torch_pins: list[str]  # whoever pins `+cpu` wants the card for something else


@dataclass(frozen=True)
class Bundle:
    folder: Path

    def manifest(self) -> Manifest:
        try:
            return msgspec.json.decode((self.folder / MANIFEST).read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise SpecError(f"{self.folder} is not a folder that `stoker build` wrote: {error}") from None

    def interpreter(self, variables: dict[str, str]) -> tuple[Path, dict[str, str]]:
        """The model's Python, and the variables that activate it. A build folder has none of its own yet."""
        environment = self.folder / ENVIRONMENT
        if not environment.is_dir():
            return Path(sys.executable), {}
        activation = msgspec.json.decode((environment / ACTIVATION).read_bytes(), type=dict[str, str])
        return environment / PREFIX / "bin/python", activated(environment / PREFIX, activation, variables)
