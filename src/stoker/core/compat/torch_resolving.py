"""Which torch an installer would take: the newest that the requirements, the indexes and the Python allow."""

import re
from collections.abc import Mapping
from dataclasses import replace

from packaging.version import Version

from stoker.core.compat.frameworks import cuda_of_label, torch_build
from stoker.core.compat.installing import CUDA_RUNTIME, Install, Package, caps_on, constraint_on
from stoker.core.compat.model import Build, Processor
from stoker.facts.data import Pair, dotted
from stoker.facts.frameworks import (
    companion_release,
    last_torch_for_python,
    packages_that_bring_torch,
    packages_that_pin_torch,
    torch_defaults,
    torch_versions,
    torch_wheels,
)

_COMPANIONS = ("torchvision", "torchaudio")
_LABEL = re.compile(r"/(?:whl|torch|pytorch[\w-]*)/(?:nightly/|test/)?(cpu|xpu|cu[0-9]{2,3}|rocm[0-9.]*)(?![\w.-])")
_DEFAULT_INDEX = re.compile(r"//pypi\.(?:python\.)?org/")
_NEWEST_OF_ALL = "With --extra-index-url, pip takes the newest torch of all indexes, which is the default index's."


def torch_for(
    packages: Mapping[str, Package], install: Install, processor: Processor, present: Pair | None = None
) -> Build | None:
    """None if it installs no torch, which is also so when the release that is `present` will do."""
    bringers = [name for name in (*packages_that_bring_torch(), *packages_that_pin_torch()) if name in packages]
    if not bringers and not {"torch", "torchaudio"} & packages.keys():
        return None
    torch = packages.get("torch") or constraint_on("torch", install, processor)
    if torch.is_elsewhere:
        return Build("torch", "torch", doubt="The torch that it installs has no version that Stoker can read.")
    allowed = [*torch.versions.filter([torch.pin], True)] if torch.pin else _allowed(torch, packages, install)
    if present and not (torch.pin and torch.pin.local) and present in map(_release, allowed):
        return None
    if not allowed:
        return Build("torch", "torch", doubt=f"Stoker knows no release that meets torch{torch.versions} here.")
    version, doubt = _from_the_indexes(allowed, install)
    build = torch_build(version, processor)
    if not torch.pin:
        build = replace(build, name=f"{build.name}, the newest that the requirements allow,")
        doubt = doubt or _held_back(version, packages, bringers)
        if not (doubt or version.local) and any(map(_LABEL.search, install.values("extra-index-url"))):
            build = replace(build, remark=_NEWEST_OF_ALL)
    return replace(build, doubt=build.doubt or doubt)


def _allowed(torch: Package, packages: Mapping[str, Package], install: Install) -> list[Version]:
    """Oldest first."""
    versions = list(torch.versions.filter(map(Version, torch_versions())))
    if install.python and install.python <= max(lasts := last_torch_for_python()):
        last = lasts.get(install.python, (0, 0))
        versions = [each for each in versions if _release(each) <= last]
    for name in _COMPANIONS:
        if name in packages and not _admits(packages[name], (99, 0)):
            in_step = [each for each in versions if _admits(packages[name], companion_release(name, _release(each)))]
            versions = in_step or versions
    # A torch that depends on one runtime can't be installed beside another.
    runtimes = [each.pin for name, each in packages.items() if CUDA_RUNTIME.fullmatch(name) and each.pin]
    cudas = {_release(each) for each in runtimes}
    return [each for each in versions if torch_defaults().get(_release(each)) in cudas] or versions


def _admits(package: Package, release: Pair | None) -> bool:
    if package.pin:
        return _release(package.pin) == release
    return release is not None and any(package.versions.contains(f"{dotted(release)}.{patch}") for patch in range(4))


def _from_the_indexes(allowed: list[Version], install: Install) -> tuple[Version, str]:
    """The version with its label, and why it may be another."""
    newest = allowed[-1]
    if newest.local:
        return newest, ""
    main = install.values("index-url")[-1:]
    places = [*main, *install.values("extra-index-url", "find-links")]
    labels = {*install.values("torch-backend"), *(found[1] for place in places if (found := _LABEL.search(place)))}
    if len(labels) > 1 or "auto" in labels or any("/nightly" in place for place in places):
        return newest, "Its indexes offer several builds of torch, and it is not known which is taken."
    if not labels:
        others = [place for place in places if not _DEFAULT_INDEX.search(place)]
        is_own = any(place in main or "torch" in place or "://" not in place for place in others)
        return newest, "It names an index or a folder of its own, which may hold another build." * is_own
    label = labels.pop()
    cuda = cuda_of_label(label)
    offered = [each for each in allowed if not cuda or (_release(each), cuda) in torch_wheels()]
    is_only_index = any(map(_LABEL.search, main)) and not install.values("extra-index-url")
    if install.is_uv or is_only_index:
        return Version(f"{(offered or allowed)[-1]}+{label}"), ""
    if newest in offered:
        return Version(f"{newest}+{label}"), ""  # to pip, a label is later than none
    # pip takes the newest of all indexes. One that torch had left before its last verified release has not come back.
    verified = max(release for (release, _), each in torch_wheels().items() if each.is_verified)
    may_have_it = _release(newest) > verified and (verified, cuda) in torch_wheels()
    return newest, f"It is not known whether PyTorch's {label} index has torch {newest}." * may_have_it


def _held_back(version: Version, packages: Mapping[str, Package], bringers: list[str]) -> str:
    pinning = [name for name in packages_that_pin_torch() if name in packages]
    pinning += [
        name
        for name in _COMPANIONS
        if name in packages and packages[name].versions and not _admits(packages[name], (99, 0))
        if not _admits(packages[name], companion_release(name, _release(version)))
    ]
    if not any(map(CUDA_RUNTIME.fullmatch, packages)):  # that pin has been followed
        pinning += caps_on("torch", packages)
    if pinning:
        return f"{pinning[0]} may hold torch to an older release. Pin torch to be sure."
    if not {"torch", *_COMPANIONS} & packages.keys():
        return f"torch comes only through {bringers[0]}, which may ask for another release. Pin torch to be sure."
    return ""


def _release(version: Version) -> Pair:
    return version.major, version.minor
