"""The builds among Python packages. Most wheels bring their own CUDA, whatever the machine or the image has."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from packaging.version import Version

from stoker.core.compat.frameworks import cuda_of_label, tensorflow_builds
from stoker.core.compat.installing import CUDA_RUNTIME, Install, Package, caps_on, packages_of
from stoker.core.compat.model import PROCESSORS, Build, Processor
from stoker.core.compat.torch_resolving import torch_for
from stoker.facts.data import Numbers, Pair, dotted
from stoker.facts.frameworks import may_use_the_card, tensorflow_cuda

TENSORFLOWS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu")
NEEDS_A_TOOLKIT = "Without `[and-cuda]`, TensorFlow needs that CUDA and cuDNN to be installed beside it."
_SUFFIX = re.compile(r"(?:^|-)cu(?:da)?(1[0-9])(x|[0-9])?(?:-|$)")  # cupy-cuda12x, cudf-cu12, jax[cuda12]


def builds_of_install(install: Install, present: Pair | None = None) -> tuple[Build, ...]:
    """`present` is the release of torch that is installed already."""
    found: list[Build] = []
    for processor in PROCESSORS:
        packages = packages_of(install, processor)
        frameworks = [torch_for(packages, install, processor, present), _tensorflow(packages, processor)]
        builds = combined([each for each in frameworks if each], packages, has_torch=present is not None)
        found += [replace(each, processor=processor) for each in builds]
    if any(line.startswith("-r ") for line in install.wanted):
        found.append(Build("", doubt="It includes a requirements file by its address, which Stoker does not fetch."))
    return tuple(found)


def combined(frameworks: list[Build], packages: Mapping[str, Package], has_torch: bool = False) -> list[Build]:
    """The frameworks, and the other packages whose name or version says CUDA."""
    # NVIDIA's libraries are there for the framework, and those that it has no use for are never loaded.
    has_framework = has_torch or bool(frameworks)
    others = list(_others(packages, with_libraries=not has_framework))
    # Whoever takes a CPU build beside a GPU one wants the card for the second.
    uses_card = [each for each in frameworks if not each.is_cpu]
    if uses_card or others or any(map(may_use_the_card, packages)):
        return [*uses_card, *others]
    return frameworks


def _tensorflow(packages: Mapping[str, Package], processor: Processor) -> Build | None:
    name = next((name for name in TENSORFLOWS if name in packages), None)
    if name is None:
        return None
    package = packages[name]
    version = package.pin or _newest(package, tensorflow_cuda())
    if version is None or package.is_elsewhere:
        return Build("TensorFlow", "tensorflow", doubt="Stoker knows no release of TensorFlow that it could install.")
    build = next(each for each in tensorflow_builds(version) if each.processor == processor)
    if not package.pin:
        build = replace(build, name=f"TensorFlow {version.major}.{version.minor}, the newest that is allowed,")
        if caps := [each for each in caps_on("tensorflow", packages) if each != name]:
            doubt = f"{caps[0]} may hold TensorFlow to an older release. Pin TensorFlow to be sure."
            build = replace(build, doubt=build.doubt or doubt)
    if name == "tensorflow-cpu" or (name == "tensorflow" and version < Version("1.15")):
        return replace(build, is_cpu=True)
    has_cuda = "and-cuda" in package.extras or any(map(CUDA_RUNTIME.fullmatch, packages))
    return build if has_cuda else replace(build, remark=NEEDS_A_TOOLKIT)


def _newest(package: Package, releases: Iterable[Pair]) -> Version | None:
    versions = (Version(f"{dotted(release)}.{patch}") for release in releases for patch in range(6))
    return max(package.versions.filter(versions), default=None)


def _others(packages: Mapping[str, Package], with_libraries: bool) -> Iterator[Build]:
    by_major: dict[int, Build] = {}
    has_runtime = any(map(CUDA_RUNTIME.fullmatch, packages))
    for name, package in packages.items():
        is_library = name.startswith("nvidia-")
        if name in ("torch", "torchvision", "torchaudio"):
            continue
        if (cuda := _cuda_of(name, package)) and (with_libraries or not is_library):
            build = Build(f"{name} {package.pin or ''}".strip(), "cuda", cuda)
            if is_library and not has_runtime:  # as XGBoost brings NCCL
                build = replace(build, doubt=f"{name} may have come with a package that works without it.")
            rivals = (by_major.get(cuda[0], build), build)
            by_major[cuda[0]] = max(rivals, key=lambda each: (not each.doubt, each.cuda))
    yield from by_major.values()


def _cuda_of(name: str, package: Package) -> Numbers:
    pin = package.pin
    if pin and CUDA_RUNTIME.fullmatch(name) and pin.major > 1:
        return pin.major, pin.minor
    label = re.search(r"cu[0-9]{3}", pin.local or "") if pin else None
    if label and (cuda := cuda_of_label(label[0])):
        return cuda
    found = next(filter(None, map(_SUFFIX.search, (name, *sorted(package.extras)))), None)
    if found is None:
        return ()
    return (int(found[1]), int(found[2])) if found[2] and found[2] != "x" else (int(found[1]),)
