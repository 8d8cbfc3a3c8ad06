"""The builds in the image that a Dockerfile makes: those of its last stage's base, and the wheels put over them."""

import os
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from stoker.core.compat.images import frameworks_of_image, over_toolkit, split_reference, toolkit_of_image
from stoker.core.compat.model import Build
from stoker.core.compat.packages import NEEDS_A_TOOLKIT
from stoker.facts.data import Pair, dotted, pair
from stoker.probes.dockerfile_stage import Stage
from stoker.probes.dockerfile_syntax import expand, instructions, words
from stoker.probes.files import read_lines
from stoker.spec.errors import SpecError, shown

_MOST_STAGES = 200
_BUILT_IN = {"TARGETARCH": "amd64", "TARGETOS": "linux", "TARGETPLATFORM": "linux/amd64"}
_BARE = re.compile(r"(?:^|/)(?:python|ubuntu|debian|fedora|rockylinux|amazonlinux|nvidia/cuda|uv|scratch)$")
_HOLDS_PACKAGES = re.compile(
    r"env|conda|-packages|\.local|wheel|install|python|^/(?:usr(?:/local)?(?:/lib)?|app|opt)?/?$"
)
_UBUNTU_PYTHONS = {"18.04": (3, 6), "20.04": (3, 8), "22.04": (3, 10)}


def builds_in(path: Path, env_of: Callable[[str], Mapping[str, str]] = lambda _: {}) -> tuple[Build, ...]:
    """`env_of` gives the variables of the base image, where they can be read."""
    stage = _last_stage(path / "Dockerfile" if os.path.isdir(path) else path)
    if "$" in stage.image:
        doubt = f"Its base image is {shown(stage.image)}, and that ARG has no default."
        return (*_as_left(stage.wheels, stage), Build("", doubt=doubt))
    listed = {name: value for name, value in stage.arguments.items() if name == "TORCH_CUDA_ARCH_LIST"}
    inherited = {} if stage.image == "scratch" else env_of(stage.image)
    own = {name: value for name, value in (stage.env | listed).items() if "$" not in value}
    toolkit, own_frameworks = toolkit_of_image(stage.image, {**inherited, **own}), frameworks_of_image(stage.image)
    replaced = {f"{each.kind} image" for each in stage.wheels}
    inside = [each for each in own_frameworks if each.kind not in replaced]
    inside += [each if own_frameworks else _on_toolkit(each, toolkit) for each in stage.wheels]
    inside = _as_left(inside, stage)
    if any(each.kind != "cuda" for each in inside):
        return over_toolkit(inside, toolkit) if toolkit else tuple(inside)
    return (*([toolkit] if toolkit else []), *inside, *(Build("", doubt=doubt) for doubt in stage.unseen))


def _as_left(builds: list[Build], stage: Stage) -> list[Build]:
    """Given what was installed after each. A CPU build is no fault where something else uses the card."""
    if stage.has_other_user or any(each.cuda for each in builds):
        builds = [each for each in builds if not each.is_cpu]
    return [
        replace(each, doubt=each.doubt or stage.torch_doubt) if each.kind in ("torch", "torch image") else each
        for each in builds
    ]


def _on_toolkit(build: Build, toolkit: Build | None) -> Build:
    """Plain TensorFlow loads the image's libraries, and without them computes on the CPU."""
    if build.remark != NEEDS_A_TOOLKIT or not build.cuda:
        return build
    if toolkit and toolkit.cuda[:1] == build.cuda[:1]:
        return replace(build, remark="")
    lack = f"{build.name} needs CUDA {dotted(build.cuda)}, which the image may lack. Install `tensorflow[and-cuda]`."
    return replace(build, cuda=(), doubt=lack, remark="")


def _last_stage(path: Path) -> Stage:
    defaults, stages, stage = dict(_BUILT_IN), dict[str, Stage](), None
    # A Dockerfile in a folder of its own is usually built from the one above.
    contexts = (path.parent, path.absolute().parent.parent, Path())
    for keyword, text in instructions(read_lines(path)):
        if keyword == "FROM":
            image, *rest = [word for word in words(expand(text, defaults)) if not word.startswith("--")] or ["$"]
            stage = deepcopy(stages[image.lower()]) if image.lower() in stages else _first_stage(image, contexts)
            number = len({*map(id, stages.values())})
            stages[str(number)] = stages[rest[-1].lower() if rest else ""] = stage
            if number >= _MOST_STAGES:
                raise SpecError(f"{path} has more than the limit of {_MOST_STAGES} stages. Check that it is right.")
        elif keyword == "ARG":
            into = stage.arguments if stage else defaults
            for name, is_given, value in (word.partition("=") for word in words(text)):
                if is_given or name in defaults:
                    into[name] = expand(value, stage.variables if stage else defaults) if is_given else defaults[name]
        elif stage:
            _carry_out(stage, keyword, text, stages)
    if stage is None:
        raise SpecError(f"{path} has no FROM line, so it is not a Dockerfile. Check the path.")
    return stage


def _first_stage(image: str, contexts: tuple[Path, ...]) -> Stage:
    present = next((each.release for each in frameworks_of_image(image) if each.kind == "torch image"), None)
    may_have_torch = not present and not _BARE.search(split_reference(image)[0])
    return Stage(image, contexts, _python_in(image), present, may_have_torch, is_torch_pinned=bool(present))


def _python_in(image: str) -> Pair | None:
    if named := re.search(r"(?:^|/)python:(3\.[0-9]+)|py(?:thon)?3\.?([0-9]{1,2})(?![0-9])", image):
        return pair(named[1] or f"3.{named[2]}")
    ubuntu = re.search(r"ubuntu:?([0-9]{2}\.04)", image) if _BARE.search(split_reference(image)[0]) else None
    return _UBUNTU_PYTHONS.get(ubuntu[1]) if ubuntu else None


def _carry_out(stage: Stage, keyword: str, text: str, stages: Mapping[str, Stage]) -> None:
    flags: list[str] = []
    while flag := re.match(r"(--\S+)\s+", text):
        flags, text = [*flags, expand(flag[1], stage.variables)], text[flag.end() :]
    if keyword == "RUN":
        for mount in (flag.removeprefix("--mount=") for flag in flags if flag.startswith("--mount=")):
            keys = dict(each.partition("=")[::2] for each in mount.split(","))
            source, target = keys.get("source", keys.get("src", ".")), keys.get("target", keys.get("dst", "."))
            if keys.get("type", "bind") == "bind":
                _copy(stage, [source], target, stages.get(keys["from"].lower()) if "from" in keys else None)
        stage.run(text)
        return
    parts = [expand(word, stage.variables) for word in words(text)]
    if keyword == "ENV" and parts:
        is_old_form = "=" not in parts[0]
        pairs = [(parts[0], " ".join(parts[1:]))] if is_old_form else [each.partition("=")[::2] for each in parts]
        stage.env.update(pairs)
    elif keyword == "WORKDIR" and parts:
        stage.folder = stage.place(parts[0])
    elif keyword in ("COPY", "ADD") and parts:
        origin = next((flag.removeprefix("--from=").lower() for flag in flags if flag.startswith("--from=")), None)
        _copy(stage, parts[:-1], parts[-1], stages.get(origin) if origin else None)
        stage.notice_settings(text)


def _copy(stage: Stage, sources: list[str], target: str, origin: Stage | None) -> None:
    if origin is None:
        stage.copies += [(source, stage.place(target)) for source in sources]
    elif origin is not stage and any(map(_HOLDS_PACKAGES.search, sources)):
        stage.add(tuple(_as_left(origin.wheels, origin)))
        stage.unseen += [each for each in origin.unseen if each not in stage.unseen]
