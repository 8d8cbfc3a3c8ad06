"""Finds and moves the torch modules that a model holds. It never imports torch for a model that has not."""

import itertools
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ..errors import CannotLoad

_ITEMS_LOOKED_AT = 256  # in each list or dict; a vocabulary need not be read on every wake


def find(values: Iterable[Any], wrappers: int = 0) -> list[Any]:
    """The torch modules and transformers pipelines among these values, or directly inside their lists and dicts.

    `wrappers` is how many levels of other objects to look inside as well.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    pipelines = sys.modules.get("transformers.pipelines.base")
    kinds = (torch.nn.Module, pipelines.Pipeline) if pipelines else (torch.nn.Module,)
    found = []
    for value in values:
        inside = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        for part in itertools.islice(inside, _ITEMS_LOOKED_AT):
            if issubclass(type(part), kinds):
                found.append(part)
            elif wrappers and not issubclass(type(part), (type, ModuleType)):
                found += find(getattr(part, "__dict__", {}).values(), wrappers - 1)
    return found


def open_card() -> None:
    torch = sys.modules["torch"]
    if not (torch.version.cuda or torch.version.hip):
        raise CannotLoad(
            f"The model was given a card, but torch {torch.__version__} is built without CUDA. "
            "Install a CUDA build of torch, or set `gpu: 0` to use the CPU."
        )
    torch.ones(1, device="cuda:0").item()  # runs a kernel, so a build with no code for this card fails here


def move(parts: list[Any], device: str) -> None:
    torch = sys.modules.get("torch")
    for part in parts:
        assert torch is not None
        if _on_card(part):  # the user's loading code has placed it, perhaps across cards
            continue
        _module(part).to(device)
        if _module(part) is not part:
            part.device = torch.device(device)  # where a pipeline sends its inputs


def any_on_card(parts: list[Any]) -> bool | None:
    """One is enough, since a model may keep others on the CPU on purpose. None if none has weights."""
    verdicts = [verdict for verdict in map(_on_card, parts) if verdict is not None]
    return any(verdicts) if verdicts else None


def _on_card(part: Any) -> bool | None:
    module = _module(part)
    devices = {tensor.device.type for tensor in itertools.chain(module.parameters(), module.buffers())}
    return "cuda" in devices if devices else None


def _module(part: Any) -> Any:
    return part if isinstance(part, sys.modules["torch"].nn.Module) else part.model
