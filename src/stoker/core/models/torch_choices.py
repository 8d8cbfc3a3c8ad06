"""The builds that Stoker could install for a list of requirements. Unlike pip, it looks for a torch that suits."""

from collections.abc import Iterator

from packaging.version import Version

from stoker.core.compat.frameworks import torch_builds
from stoker.core.compat.installing import Install, packages_of
from stoker.core.compat.model import Build
from stoker.core.compat.packages import builds_of_install
from stoker.facts.frameworks import torch_versions, torch_wheels

Choices = tuple[tuple[Build, ...], ...]


def choices_for(install: Install) -> Iterator[Choices]:
    """For torch, and for all the rest. Whoever asks for a CPU build wants the card for something else."""
    builds = [build for build in builds_of_install(install) if not build.is_cpu]
    if others := tuple(build for build in builds if build.kind != "torch"):
        yield (others,)
    torch = tuple(build for build in builds if build.kind == "torch")
    wanted = packages_of(install, "x86_64").get("torch")
    if not (torch and wanted and wanted.versions) or any(build.doubt for build in torch):
        return
    if wanted.pin and (wanted.pin.local or any("+" in build.name for build in torch)):  # its index fixes the label
        yield (torch,)
        return
    allowed = [wanted.pin] if wanted.pin else wanted.versions.filter(map(Version, torch_versions()))
    by_release = {(version.major, version.minor): version for version in allowed}
    wheels = [wheel for wheel in torch_wheels().values() if wheel.release in by_release]
    # Which other builds a release has is known only once one of them has been verified.
    if {wheel.release for wheel in wheels if wheel.is_verified} >= by_release.keys():
        distinct = {(wheel.cuda, wheel.cubins): wheel for wheel in reversed(wheels)}.values()
        yield (torch, *(torch_builds(Version(f"{by_release[each.release]}+{each.label}")) for each in distinct))
