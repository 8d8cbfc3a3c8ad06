"""A Compose service's cards, cores and memory."""

import re
from fractions import Fraction

from stoker.importing import amounts
from stoker.importing.entry import Data, Value
from stoker.importing.fields import Field
from stoker.importing.kinds.compose_text import filled, text_in
from stoker.manifests.kinds.compose_gpus import CAPABILITIES, DEVICE, is_for_gpus
from stoker.manifests.part import Part

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([kmgt]?)i?b?", re.IGNORECASE)
_ALL = "It asks for all of the machine's cards, and got `gpu: 1`. Raise that if it needs more."


def read_resources(service: Field) -> Data:
    limits, found = service["deploy"]["resources"]["limits"], {}
    cpu = limits["cpus"] or service["cpus"]
    if re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,9}", text := filled(cpu.part.text).text) and text_in(cpu) and Fraction(text):
        found["cpu"] = Value(amounts.cores(Fraction(text)), cpu)
    for key, source in (("memory", limits["memory"] or service["mem_limit"]), ("shm", service["shm_size"])):
        if (size := _SIZE.fullmatch(filled(source.part.text).text)) and text_in(source):
            scale = 1024 ** " kmgt".index(size[2].lower() or " ")  # whatever the spelling
            found[key] = Value(amounts.size(Fraction(size[1]) * scale), source)
    if "shm" in found and found["shm"] == found.get("memory"):
        del found["shm"]  # that is its default
    if service["ipc"].take_if("host"):
        found["ipc"] = Value("host", service["ipc"])
    return found | ({"gpu": cards} if (cards := _cards(service)) else {})


def _cards(service: Field) -> Value | None:
    reserved = service["deploy"]["resources"]["reservations"]
    requests = [each for each in reserved["devices"].items() if is_for_gpus(each.part)] + service["gpus"].items()
    counts = [(_requested(each), each) for each in requests]
    for each in service["devices"].items():
        if device := DEVICE.fullmatch(each.part.text):
            counts.append((_chosen([device[1] or device[2]], each), each))
    for each in reserved["generic_resources"].items():
        if "gpu" in each.part["discrete_resource_spec"]["kind"].text.lower():
            each.take()
            counts.append((each.part["discrete_resource_spec"]["value"].count(1), each))
    if service["gpus"].text():
        counts.append((_chosen(["all"], service["gpus"]), service["gpus"]))
    if service["runtime"].take_if("nvidia") and not counts and (visible := _visible(service.part["environment"])):
        counts.append((_chosen(visible, service["runtime"]), service["runtime"]))
    return Value(total, counts[0][1]) if (total := sum(count for count, _ in counts)) else None


def _requested(request: Field) -> int:
    request["driver"].take_if("nvidia", "cdi")
    for each in request["capabilities"].items():
        each.take_if(*CAPABILITIES)
    if ids := request["device_ids"]:
        return _chosen([each.rpartition("=")[2] for each in ids.part.texts()], ids)
    count = request["count"]
    if (number := Part(filled(count.part.text).text).count(-1)) < 0:
        return _chosen(["all"], count)
    text_in(count)
    return number


def _visible(environment: Part) -> list[str]:
    """CUDA's images set the variable to `all`."""
    name = "NVIDIA_VISIBLE_DEVICES"
    listed = (each.partition("=")[2] for each in environment.texts() if each.startswith(f"{name}="))
    ids = next(listed, "all") if environment[name].value is None else environment[name].text
    return [] if ids in ("", "none", "void") else [ids]


def _chosen(texts: list[str], source: Field) -> int:
    ids = {each.strip() for text in texts for each in filled(text).text.split(",")} - {""}
    source.lose(
        _ALL if "all" in ids else "Stoker chooses the cards. To limit its choice, set `cards` on the pool `local`."
    )
    return max(len(ids), 1)
