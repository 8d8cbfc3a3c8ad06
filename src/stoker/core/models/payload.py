"""What a workload puts on its cards, as far as that is known."""

from dataclasses import dataclass, replace

from stoker.core.compat.model import Build
from stoker.core.compat.weights import Weights
from stoker.core.models import vllm
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import HubModel
from stoker.spec.pins import Pins


@dataclass(frozen=True)
class Program:
    """An image, or the packages of a Python."""

    setting: tuple[str, ...]  # the workload's key that names it
    choices: tuple[tuple[Build, ...], ...]  # several where Stoker is yet to choose the one that suits
    is_installed: bool = False  # in a Python of this machine, rather than named by the file
    is_guess: bool = False  # it steers placement, and refuses nothing


@dataclass(frozen=True)
class Payload:
    programs: tuple[Program, ...] = ()
    weights: Weights | None = None
    is_split: bool = False  # the weights are spread over all of a replica's cards
    is_binding: bool = False  # if not, it steers placement and refuses nothing: it is overridden, or may be outdated

    def declared(self) -> "Payload":
        """Without what has been installed, which may since have been replaced."""
        return replace(self, programs=tuple(each for each in self.programs if not each.is_installed))


NOTHING_KNOWN = Payload()


def reads_the_project(spec: EndpointSpec) -> bool:
    """Whether a file of the project names builds for its cards."""
    has_dockerfile = any(each.build for each in (spec, *spec.containers.values()))
    return spec.gpu.count != 0 and (has_dockerfile or isinstance(spec.requirements, str))


def payload_of_files(spec: EndpointSpec, pins: Pins) -> Payload:
    """From the sizes of the model's files alone, and only where it is known that all of them go onto the card."""
    is_whole = isinstance(spec.model, HubModel) and not (spec.engine and vllm.changes_the_weights(spec))
    if pins.model is None or not (is_whole or pins.model.entry):
        return Payload(is_split=bool(spec.engine))
    name = spec.model.repository if isinstance(spec.model, HubModel) else pins.model.entry
    may_be_narrowed = spec.engine or (spec.dtype and spec.dtype != "float32")
    return Payload((), Weights(name, pins.model.size // (2 if may_be_narrowed else 1)), bool(spec.engine))
