"""Whether containers can run, and be given cards. An engine is optional, so its absence is never an error."""

import re
from collections.abc import Iterator, Mapping, Sequence

from stoker.core.doctor.readings import Check, Engine
from stoker.core.gpus.cards import Card

_GENERATE = "sudo nvidia-ctk cdi generate --output="
_FIRST_WITH_CDI = (4, 1)
_FIRST_WITH_GROUPS = (5, 1)  # before it, Podman discards a whole spec that has `additionalGids`


def check_engine(engine: Engine, cards: Sequence[Card], set_up: Mapping[str, str]) -> Iterator[Check]:
    """`set_up` says how each engine is set up for cards."""
    if engine.problem:
        cause, _, fix = engine.problem.partition(". ")
        yield Check("engine", "warning", f"{cause.rstrip('.')}. Only containers need it.", fix)
    elif engine.name is None:
        yield Check("engine", "note", "Neither Docker nor Podman is on the PATH. Only containers need one.")
    elif engine.is_elsewhere:
        message = f"{engine.name.title()} is set to use another machine, and Stoker runs containers only on its own."
        yield Check("engine", "warning", message, "Give the pool a `container_engine` that is a unix:// socket.")
    else:
        title = f"{engine.name.title()} {engine.version}".strip()
        yield Check("engine", "ok", f"{title} answers{f' at {engine.address}' * bool(engine.address)}.")
        if cards and engine.name == "docker":
            yield from _docker(engine, set_up["docker"])
        elif cards:
            yield from _podman(engine, cards, set_up["podman"])


def _docker(engine: Engine, set_up: str) -> Iterator[Check]:
    if engine.is_desktop:
        yield Check("runtime", "note", "Docker Desktop has its own way to the cards, which was not examined.")
    elif engine.has_hook or engine.has_runtime:
        has = {"runtime": engine.has_runtime, "hook": engine.has_hook}
        yield Check("runtime", "ok", f"Docker has NVIDIA's {' and '.join(part for part in has if has[part])}.")
    elif engine.has_cdi_hook and engine.cdi:
        message = "Docker has only CDI specs for the cards, and older versions don't use those for `--gpus`."
        yield Check("runtime", "warning", message, f"If a container gets no card: {set_up}")
        yield from _specs(engine, [])
    else:
        yield Check("runtime", "warning", "Docker can't give a container a card: it lacks NVIDIA's runtime.", set_up)


def _podman(engine: Engine, cards: Sequence[Card], set_up: str) -> Iterator[Check]:
    version = tuple(map(int, re.findall(r"\d+", engine.version)[:2])) or _FIRST_WITH_GROUPS
    if version < _FIRST_WITH_CDI:
        message = f"Podman {engine.version} can't give a container a card: it is too old for CDI devices."
        yield Check("runtime", "warning", message, "Upgrade to Podman 4.1 or later.")
        return
    if not engine.cdi:
        yield Check("runtime", "warning", "Podman can't give a container a card: no CDI spec names any.", set_up)
        return
    problems = list(_specs(engine, cards))
    for spec in (spec for spec in engine.cdi if spec.adds_groups and version < _FIRST_WITH_GROUPS):
        message = f"Podman {engine.version} ignores {spec.path}, because it has `additionalGids`."
        fix = f"Run `{_GENERATE}{spec.path} --feature-flag no-additional-gids-for-device-nodes`, or use Podman 5.1."
        problems.append(Check("runtime", "error", message, fix))
    if engine.old_hook:
        message = f"{engine.old_hook} has Podman run NVIDIA's older hook, which conflicts with CDI."
        problems.append(Check("runtime", "warning", message, "Remove that file."))
    trap = "Outside Stoker, ask with `--device nvidia.com/gpu=all`: some versions ignore `--gpus` without a word."
    yield from problems or [Check("runtime", "ok", f"Podman has a CDI device for each card. {trap}")]


def _specs(engine: Engine, cards: Sequence[Card]) -> Iterator[Check]:
    for spec in engine.cdi:
        again = f"Run `{_GENERATE}{spec.path}`"
        if spec.problem:
            message = f"{spec.path} can't be read: {spec.problem.lower()}."
            yield Check("runtime", "error", message, f"{again}, and let every user read it.")
        elif spec.missing_files and not _is_overruled(engine, spec.path):
            message = f"{spec.path} is out of date: it mounts {spec.missing_files[0]}, which is not there."
            yield Check("runtime", "error", message, f"{again}. It has to be done after each change of driver.")
    named = {device for spec in engine.cdi for device in spec.devices}
    lacking = [f"nvidia.com/gpu={card.index}" for card in cards if str(card.index) not in named]
    if lacking and not any(spec.problem for spec in engine.cdi):
        message = f"No CDI spec has {', '.join(lacking)}, and Stoker asks Podman for cards by index."
        yield Check("runtime", "error", message, f"Run `{_GENERATE}{engine.cdi[-1].path}`.")


def _is_overruled(engine: Engine, path: str) -> bool:
    """The toolkit keeps a spec of its own fresh, in a folder that takes precedence."""
    at = [spec.path for spec in engine.cdi].index(path)
    later = {device for spec in engine.cdi[at + 1 :] for device in spec.devices}
    return later.issuperset(engine.cdi[at].devices)
