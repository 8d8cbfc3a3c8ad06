"""Gets a bundle's model ready to start on the container's cards."""

import os
from contextlib import ExitStack
from pathlib import Path

from stoker.core.gpus.cards import Card
from stoker.host.cards import find_cards, find_driver
from stoker.host.envs.torch_choice import check_torch
from stoker.host.family import Heritage, Origin
from stoker.host.sources import Source, code_source, weights_source
from stoker.host.workers import Workers
from stoker.pools.interface import Observer
from stoker.pools.local.build import LocalBuild
from stoker.runtime.bundle import CODE, ENVIRONMENT, Bundle
from stoker.runtime.contracts import Start
from stoker.runtime.variables import model_variables
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.gpu import GpuRequest
from stoker.spec.model import CodeModel
from stoker.worker.messages import Setting, SklearnModel


def source_of(spec: EndpointSpec, project: Path, weights: Path | None) -> Source:
    if isinstance(spec.model, CodeModel):
        return code_source(spec.model, project, weights, None)
    assert weights is not None
    return weights_source(spec, weights)


def may_use_cards(request: GpuRequest, source: Source) -> bool:
    return request.count != 0 and not (request.is_auto and isinstance(source.model, SklearnModel))


def prepare(
    spec: EndpointSpec, start: Start, weights: Path | None, scratch: Path | None, workers: Workers, observer: Observer
) -> LocalBuild:
    bundle, project = Bundle(start.folder), start.folder / CODE
    source = source_of(spec, project, weights)
    variables = model_variables(spec.env, os.environ, scratch)
    python, activation = bundle.interpreter(variables)
    cards = _cards(spec.gpu, start.was_promised_a_card) if may_use_cards(spec.gpu, source) else []
    if are_real := any(not card.is_simulated for card in cards):
        for site_packages in (start.folder / ENVIRONMENT).glob("*/lib/python*/site-packages"):
            check_torch(site_packages, find_driver(cards), bundle.manifest().torch_pins)
    secrets = {name: variables.pop(name) for name in spec.secrets if name in variables}
    if missing := [name for name in spec.secrets if name not in secrets]:
        observer.event(f"{', '.join(missing)} is not set; if the model reads it, give it to the container")
    setting = Setting(str(project), variables | activation, secrets)
    # It never sleeps, so a template would only hold a second copy of the weights.
    heritage = Heritage(source.model, setting, str(python), source.imports, are_real, Origin.SPAWN)
    return LocalBuild(
        spec=spec,
        heritage=heritage,
        family=workers.add(heritage, observer.event),
        cards=cards,
        environment=None,
        workers=workers,
        observer=observer,
        held=ExitStack(),
        is_in_a_copy=True,
    )


def _cards(request: GpuRequest, was_promised: bool) -> list[Card]:
    cards, wanted = _simulated_cards() or find_cards(), request.count or 1
    if len(cards) < wanted and (was_promised or not request.is_auto):
        raise SpecError(
            f"The model is to run on {'a GPU' if wanted == 1 else f'{wanted} GPUs'}, and the container has "
            f"{len(cards) or 'none'}. Give it what it lacks (`docker run --gpus all`, `podman run --device "
            "nvidia.com/gpu=all`, or the platform's setting), or build it with `gpu: 0`."
        )
    return cards[:wanted]


def _simulated_cards() -> list[Card]:
    """Those that a Stoker server has given the container."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [Card(name, f"card {name}", None, is_simulated=True) for name in given if name.startswith("SIM-")]
