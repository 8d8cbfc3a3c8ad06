"""Finds the files that an image is to hold: the project's code, and the weights, wherever they are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stoker.core.runs.shipping import weights_key
from stoker.host.installing import wanted_for
from stoker.host.remote.fetcher import Fetcher
from stoker.host.remote.messages import Origin
from stoker.snapshots.inputs import gather
from stoker.snapshots.tree import Progress, Tree
from stoker.snapshots.weights import Selection
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.model import HubModel, RemoteModel


@dataclass(frozen=True)
class Inputs:
    code: Selection | None
    weights: Selection | None


async def find_inputs(
    name: str,
    endpoints: Mapping[str, EndpointSpec],
    project: Path,
    left_out: Collection[Path],
    fetcher: Fetcher,
    credentials: Mapping[str, str],
    progress: Progress,
) -> Inputs:
    spec = endpoints[name]
    by_name, trees = gather({name: spec}, project, left_out, progress, neighbours=endpoints.values())
    pins, key = by_name[name], weights_key(spec)
    code = _selection(trees[pins.code.key]) if pins.code else None
    if pin := getattr(pins, key):
        return Inputs(code, _selection(trees[pin.key], pin.entry))
    if not isinstance(getattr(spec, key), HubModel | RemoteModel):
        return Inputs(code, None)
    wanted = wanted_for(spec, key)
    pin = await fetcher.pin(wanted, dict(credentials), progress)
    folder = await fetcher.fetch(wanted, pin, dict(credentials), progress)
    if pin.kind == "hub":  # whose cache may hold the same weights in other formats too
        files = [Path(file.name) for file in msgspec.convert(pin.origin, Origin).files]
    else:
        files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return Inputs(code, Selection(folder, frozenset(files), pin.entry))


def _selection(tree: Tree, entry: str = "") -> Selection:
    return Selection(tree.root, frozenset(Path(file.name) for file in tree.files), entry)
