"""Finds a torch that suits the machine among those that the requirements allow, and checks the one that arrived."""

import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from stoker.core.gpus.misfit import OVERRIDE
from stoker.core.torch_builds import (
    Build,
    Driver,
    advice,
    expected_build,
    installed_build,
    objection,
    said_by_torch,
    suitable_labels,
)
from stoker.host.envs.commands import Result
from stoker.host.envs.installer import Choice, Installer
from stoker.host.envs.recipe import MustSuit, Recipe
from stoker.spec.errors import SpecError

_HAS_KNOWN_WHEELS = (sys.platform, platform.machine()) == ("linux", "x86_64")
_MOST_TRIES = 40  # more than there are releases for one Python


def as_pinned(installer: Installer) -> Choice | None:
    """Where a pin such as `torch==2.9.0+cu126` is to be had, for a user who has not said where to look."""
    label, sources = _pinned_label([*installer.wanted, *installer.constraints]), installer.sources
    return Choice(backend=label) if label and not (sources.has_own_index or sources.has_torch_backend) else None


async def choose_torch(installer: Installer, plain: Result, recipe: Recipe) -> Choice:
    """`plain` is the resolution with nothing added. Nothing here can go against a pin: it only narrows."""
    version, sources, driver = _torch_in(plain), installer.sources, recipe.driver
    if version is None or sources.has_torch_backend or not _HAS_KNOWN_WHEELS or _suits(version, driver):
        return Choice()
    problem = f"torch {version} {objection(expected_build(version), driver)}." if driver else None
    if problem:
        installer.commands.say(f"{problem} Looking for another")
    search = _Search(installer, version)
    choice = await search.find(driver)
    if choice or driver is None:
        return choice or Choice()
    fewer = [each for each in _enough_of(driver, recipe.must_suit) if each != driver]
    if any(_suits(version, each) for each in fewer):
        return Choice()
    for each in fewer:
        if choice := await search.find(each):
            return choice
    # Before gigabytes are fetched. But a user's own wheel may differ, and `setup` may replace torch.
    if search.is_public and not recipe.setup:
        _refuse(f"{problem}", driver, recipe.must_suit)
    return Choice()


class _Search:
    def __init__(self, installer: Installer, plain: Version) -> None:
        self._installer, self._plain = installer, plain
        self._at_hand = _wheels_in(installer.sources.wheel_folders)
        self.is_public = not installer.sources.has_own_index and not self._at_hand
        self._may_ask_pytorch = self.is_public

    async def find(self, driver: Driver | None) -> Choice | None:
        choices = [Choice((f"torch=={wheel}",)) for wheel in self._at_hand if wheel.local and _suits(wheel, driver)]
        if self._may_ask_pytorch:
            choices += [Choice(backend=label) for label in (suitable_labels(driver) if driver else ["cpu"])]
        for choice in choices:
            result = await self._installer.resolve(choice)
            if (found := _torch_in(result)) and _suits(found, driver):
                return choice
            if choice.backend and any("Failed to fetch" in line for line in result.lines):
                self._installer.commands.say("PyTorch's index can't be reached. Using the default index")
                self._may_ask_pytorch = False
                break
        return await _step_back(self._installer, self._plain, driver) if driver else None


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


def check_torch(site_packages: Path, driver: Driver, wanted: list[str], must_suit: MustSuit = "every card") -> None:
    with suppress(OSError, InvalidVersion):  # no torch, or one that can't be judged
        text = (site_packages / "torch/version.py").read_text(errors="replace")
        said = said_by_torch(text)
        version, cuda = Version(said.get("__version__", "")), re.match(r"(\d+)\.(\d+)", said.get("cuda", ""))
        # Whoever pins `+cpu` wants the card for something else, such as ONNX Runtime.
        if cuda is None and (said.get("cuda") != "None" or _pinned_label(wanted) == "cpu"):
            return
        build = installed_build(version, (int(cuda[1]), int(cuda[2])) if cuda else None)
        judged = build if _HAS_KNOWN_WHEELS else Build(build.cuda)
        if all(reasons := [objection(judged, each) for each in _enough_of(driver, must_suit)]):
            _refuse(f"torch {version} {reasons[0]}.", driver, must_suit)


def _enough_of(driver: Driver, must_suit: MustSuit) -> list[Driver]:
    """A build has to suit one of these. The newest card comes first."""
    if must_suit == "every card" or not driver.capabilities:
        return [driver]
    return [Driver(driver.version, (card,)) for card in sorted(driver.capabilities, reverse=True)]


def _refuse(problem: str, driver: Driver, must_suit: MustSuit) -> None:
    if must_suit == "every card":
        raise SpecError(f"{problem} {advice(driver)}")
    if must_suit == "one card":
        served = next(filter(suitable_labels, [driver, *_enough_of(driver, must_suit)]), driver)
        raise SpecError(f"{problem} {advice(served)} {OVERRIDE}")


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
