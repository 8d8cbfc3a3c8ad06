"""Finds a torch that suits the machine among those that the requirements allow, and checks the one that arrived."""

import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from stoker.core.torch_builds import Build, Driver, advice, expected_build, installed_build, objection, suitable_labels
from stoker.host.envs.commands import Result
from stoker.host.envs.installer import Choice, Installer
from stoker.spec.errors import SpecError

_HAS_KNOWN_WHEELS = (sys.platform, platform.machine()) == ("linux", "x86_64")
_MOST_TRIES = 40  # more than there are releases for one Python


def as_pinned(installer: Installer) -> Choice | None:
    """Where a pin such as `torch==2.9.0+cu126` is to be had, for a user who has not said where to look."""
    label, sources = _pinned_label([*installer.wanted, *installer.constraints]), installer.sources
    return Choice(backend=label) if label and not (sources.has_own_index or sources.has_torch_backend) else None


async def choose_torch(installer: Installer, plain: Result, driver: Driver | None, *, is_final: bool) -> Choice:
    """`plain` is the resolution with nothing added. Nothing here can go against a pin: it only narrows.

    `is_final` says that no `setup` comes afterwards, which might replace torch.
    """
    version, sources = _torch_in(plain), installer.sources
    if version is None or sources.has_torch_backend or not _HAS_KNOWN_WHEELS or _suits(version, driver):
        return Choice()
    problem = f"torch {version} {objection(expected_build(version), driver)}." if driver else None
    if problem:
        installer.commands.say(f"{problem} Looking for another")
    at_hand = _wheels_in(sources.wheel_folders)
    choices = [Choice((f"torch=={wheel}",)) for wheel in at_hand if wheel.local and _suits(wheel, driver)]
    is_public = not sources.has_own_index and not at_hand
    if is_public:
        choices += [Choice(backend=label) for label in (suitable_labels(driver) if driver else ["cpu"])]
    for choice in choices:
        result = await installer.resolve(choice)
        if (found := _torch_in(result)) and _suits(found, driver):
            return choice
        if choice.backend and any("Failed to fetch" in line for line in result.lines):
            installer.commands.say("PyTorch's index can't be reached. Using the default index")
            break
    older = await _step_back(installer, version, driver) if driver else None
    if driver and not older and is_public and is_final:  # before gigabytes are fetched; a user's own wheel may differ
        raise SpecError(f"{problem} {advice(driver)}")
    return older or Choice()


async def _step_back(installer: Installer, version: Version, driver: Driver) -> Choice | None:
    """To the newest torch on offer that suits."""
    excluded: tuple[str, ...] = ()
    for _ in range(_MOST_TRIES):
        excluded += (f"torch!={version}",)
        if not (found := _torch_in(await installer.resolve(Choice(excluded)))):
            break
        if _suits(version := found, driver):
            return Choice(excluded)
    return None


def check_torch(site_packages: Path, driver: Driver, wanted: list[str]) -> None:
    with suppress(OSError, InvalidVersion):  # no torch, or one that can't be judged
        text = (site_packages / "torch/version.py").read_text(errors="replace")
        said = dict(re.findall(r"(?m)^(\w+)\b[^=\n]*= *['\"]?([^'\"\n]*)", text))
        version, cuda = Version(said.get("__version__", "")), re.match(r"(\d+)\.(\d+)", said.get("cuda", ""))
        # Whoever pins `+cpu` wants the card for something else, such as ONNX Runtime.
        if cuda is None and (said.get("cuda") != "None" or _pinned_label(wanted) == "cpu"):
            return
        build = installed_build(version, (int(cuda[1]), int(cuda[2])) if cuda else None)
        if reason := objection(build if _HAS_KNOWN_WHEELS else Build(build.cuda), driver):
            raise SpecError(f"torch {version} {reason}. {advice(driver)}")


def _pinned_label(lines: list[str]) -> str | None:
    pins = (re.search(r"(?i)(?:^|/)torch(?:\s*===?\s*|-)[\w.]+(?:\+|%2B)(cpu|cu\d+)", line) for line in lines)
    return next((pin[1].lower() for pin in pins if pin), None)


def _suits(version: Version, driver: Driver | None) -> bool:
    build = expected_build(version)
    return not objection(build, driver) if driver else build is None or build.cuda is None


def _torch_in(resolution: Result) -> Version | None:
    found = (re.match(r" \+ torch==(\S+)", line) for line in resolution.lines)
    return next((Version(match[1]) for match in found if match), None) if resolution.code == 0 else None


def _wheels_in(folders: list[Path]) -> list[Version]:
    versions = set()
    for wheel in (wheel for folder in folders for wheel in folder.glob("torch-*.whl")):
        with suppress(InvalidWheelFilename):
            versions.add(parse_wheel_filename(wheel.name)[1])
    return sorted(versions, reverse=True)
