"""The many ways in which a Compose service asks for GPUs."""

import re
from collections.abc import Iterator, Mapping

from stoker.core.cluster.pods import Amount
from stoker.core.cluster.resources import parse_quantity
from stoker.core.findings import Finding, Rule, error
from stoker.manifests import slips
from stoker.manifests.part import Part
from stoker.spec.errors import closest, shown

DEVICE = re.compile(r"nvidia\.com/gpu=(.+)|/dev/nvidia(\d+)(?::.*)?")
CAPABILITIES = {"gpu", "nvidia", "compute", "utility", "graphics", "video"}

_ALL = "all"
_RIGHT_PLACE = "deploy.resources.reservations.devices"
_DEEPEST_REQUEST = 5
_FREE_KEYS = ("gpus", "environment", "labels", "provider")
_OTHER_CHIPS = ("cpu", "tpu", "npu", "vpu", "hpu", "xpu")


def gpus_of(service: Part, env: Mapping[str, Part]) -> Amount | None:
    """Its text is `all`, or a variable, where the file doesn't say how many."""
    reservations = service["deploy"]["resources"]["reservations"]
    requests = [*filter(is_for_gpus, reservations["devices"].items()), *service["gpus"].items()]
    amounts = [*map(_requested, requests), *_mapped(service["devices"])]
    if service["gpus"].text:
        amounts.append(Amount(service["gpus"].text, service["gpus"].place))
    for each in reservations["generic_resources"].items():
        if "gpu" in each["discrete_resource_spec"]["kind"].text.lower():
            amounts.append(Amount(each["discrete_resource_spec"]["value"].text, each.place))
    if not amounts and service["runtime"].text == "nvidia":
        return _visible(env.get("NVIDIA_VISIBLE_DEVICES"), service["runtime"])
    unusual = (each for each in amounts if not Part(each.text).count(0) and each.value != 0)
    total = sum(Part(each.text).count(0) for each in amounts)
    return next(unusual, Amount(str(total), amounts[0].place)) if amounts else None


def slips_in(service: Part) -> Iterator[Finding]:
    resources = service["deploy"]["resources"]
    for path, found in _lists_of_requests(service, ()):
        if path != _RIGHT_PLACE:
            message = f"Compose takes no request for a GPU under {shown(path)}, and refuses the file."
            yield error(Rule.MISPLACED_RESOURCES, found.place, message, f"Move it to `{_RIGHT_PLACE}`.")
    if service["gpu"]:
        yield error(Rule.MISSPELT_FIELD, service["gpu"].place, "A service has no key `gpu`.", "Write `gpus: all`.")
    yield from _near_miss(service["runtime"], "nvidia", "runtime")
    for amounts in (resources["limits"], resources["reservations"]):
        for key in (key for key in amounts.names() if "gpu" in key.lower() and not key.startswith("x-")):
            message = "Compose has no such resource, and refuses the file."
            fix = f"Ask for GPUs in `{_RIGHT_PLACE}`:\n- {{driver: nvidia, count: 1, capabilities: [gpu]}}"
            yield error(Rule.MISSPELT_RESOURCE, amounts[key].place, message, fix)
    yield from slips.wrong_shapes(resources["reservations"], lists=("devices",))
    if service["gpus"] and not service["gpus"].is_list and not _is_all(service["gpus"].text):
        yield error(Rule.INVALID, service["gpus"].place, "`gpus` is `all` or a list.", "Write `gpus: [{count: 1}]`.")
    requests = resources["reservations"]["devices"].items()
    for request in requests:
        if not request["capabilities"] and request["driver"].text in ("", "nvidia"):
            message = "This device has no `capabilities`, so Compose refuses it."
            yield error(Rule.INCOMPLETE_ACCELERATOR, request.place, message, "Add `capabilities: [gpu]`.")
    for request in (*requests, *service["gpus"].items()):
        yield from slips.wrong_shapes(request, lists=("capabilities", "device_ids"))
        yield from _near_miss(request["driver"], "nvidia", "driver")
        for capability in request["capabilities"].items():
            yield from _near_miss(capability, "gpu", "capability")
        count = request["count"]
        if count and request["device_ids"]:
            message = "Compose refuses `count` together with `device_ids`."
            yield error(Rule.INVALID, count.place, message, "Keep one of them.")
        elif count and not _is_all(count.text) and parse_quantity(count.text) is None:
            yield error(
                Rule.INVALID, count.place, "This is not a number of devices.", "Write a whole number, or `all`."
            )


def _lists_of_requests(part: Part, path: tuple[str, ...]) -> Iterator[tuple[str, Part]]:
    """Wherever they are, since any key on the way may be misspelt or left out."""
    for key in part.names() if len(path) < _DEEPEST_REQUEST else ():
        if key not in _FREE_KEYS and not key.startswith("x-"):
            if any(map(is_for_gpus, part[key].items())):
                yield ".".join((*path, key)), part[key]
            yield from _lists_of_requests(part[key], (*path, key))


def _near_miss(word: Part, meant: str, what: str) -> Iterator[Finding]:
    """Only a slip of a letter, since an engine can be given other names, such as nvidia-cdi."""
    text = word.text
    if text != meant and abs(len(text) - len(meant)) <= 1 and closest(text, [meant]) and text not in _OTHER_CHIPS:
        message = f"{shown(text)} is no {what} that Docker knows, so the service doesn't start."
        yield error(Rule.MISSPELT_RESOURCE, word.place, message, f"Write `{meant}`.")


def _is_all(text: str) -> bool:
    return text.lower() == _ALL or "$" in text


def is_for_gpus(request: Part) -> bool:
    driver = request["driver"].text
    if driver == "cdi":
        return any(map(DEVICE.fullmatch, request["device_ids"].texts()))
    return driver == "nvidia" or not CAPABILITIES.isdisjoint(request["capabilities"].texts())


def _requested(request: Part) -> Amount:
    if ids := request["device_ids"]:
        return _counted([each.rpartition("=")[2] for each in ids.texts()], ids)
    count = request["count"]
    return Amount(_ALL if count.text.lower() in ("", "-1", _ALL) else count.text, count.place)


def _mapped(devices: Part) -> list[Amount]:
    matches = (DEVICE.fullmatch(each.text or each["source"].text) for each in devices.items())
    ids = [match[1] or match[2] for match in matches if match]
    return [_counted(ids, devices)] if ids else []


def _visible(ids: Part | None, runtime: Part) -> Amount | None:
    """CUDA's images set the variable to `all`."""
    if ids is None or ids.value is None:
        return Amount(_ALL, runtime.place)
    return None if ids.text in ("", "none", "void") else _counted([ids.text], ids)


def _counted(texts: list[str], source: Part) -> Amount:
    ids = {each.strip() for text in texts for each in text.split(",")} - {""}
    return Amount(_ALL if any(map(_is_all, ids)) else str(len(ids)), source.place)
