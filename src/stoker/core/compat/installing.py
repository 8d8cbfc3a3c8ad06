"""What one run of pip or uv is asked for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from stoker.core.compat.model import Processor
from stoker.facts.data import Pair, dotted
from stoker.facts.frameworks import is_tied_to

CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(?:-cu[0-9]+)?")
_WHEEL = re.compile(r"(?:^|[/\s])([A-Za-z][\w.]*)-([0-9][\w.+!]*)-[^/\s]*\.whl")
_LONGEST_LINE = 2000  # Python refuses to read a number of several thousand digits
_USUAL_PYTHON = (3, 12)


@dataclass(frozen=True)
class Install:
    """Lines and options as a requirements file has them."""

    wanted: Sequence[str]
    constraints: Sequence[str] = ()
    options: Sequence[tuple[str, str]] = ()  # ("index-url", URL)
    python: Pair | None = None
    is_uv: bool = False  # it takes a package from the first index that has it, where pip takes the newest of all

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Package:
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()
    is_elsewhere: bool = False  # at an address or a path that does not give its version

    @property
    def pin(self) -> Version | None:
        """The one version that it allows; of `==2.1` and `==2.1+cu118`, the second."""
        pins = []
        for each in self.versions:
            with suppress(InvalidVersion):
                pins += [Version(each.version)] if each.operator in ("==", "===") else []
        return max(pins, default=None)

    @property
    def is_capped(self) -> bool:
        return not self.versions.contains("9999")


def packages_of(install: Install, processor: Processor) -> dict[str, Package]:
    """Those that are wanted on Linux, narrowed by the constraints."""
    wanted = _merged(install.wanted, install, processor)
    narrowed = _merged([*install.wanted, *install.constraints], install, processor)
    return {name: narrowed[name] for name in wanted}


def constraint_on(name: str, install: Install, processor: Processor) -> Package:
    return _merged(install.constraints, install, processor).get(name, Package(SpecifierSet()))


def caps_on(framework: str, packages: Mapping[str, Package]) -> list[str]:
    """The packages whose versions may keep an installer from the framework's newest release."""
    return [name for name, each in packages.items() if each.is_capped and is_tied_to(framework, name)]


def _merged(lines: Iterable[str], install: Install, processor: Processor) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for requirement in filter(None, map(_requirement, lines)):
        if _applies(requirement, install.python or _USUAL_PYTHON, processor):
            name = canonicalize_name(requirement.name)
            before = found.get(name, Package(SpecifierSet()))
            found[name] = Package(
                before.versions & requirement.specifier,
                before.extras | requirement.extras,
                before.is_elsewhere or bool(requirement.url),
            )
    return found


def _requirement(line: str) -> Requirement | None:
    line = re.split(r"\s+--", line[:_LONGEST_LINE])[0]
    place, semicolon, marker = line.partition(";")
    if wheel := _WHEEL.search(unquote(place)):
        # One with no label that the default index would not take is somebody's own build.
        is_own = "+" not in wheel[2] and "-linux_" in wheel[0]
        line = f"{wheel[1]}{' @ file:own ' if is_own else f'=={wheel[2]}'}{semicolon}{marker}"
    with suppress(InvalidRequirement):
        return Requirement(line)
    name = re.match(r"(torch|tensorflow)\s*(?:\[.*\])?\s*[@=<>~$]", line, re.IGNORECASE)
    return Requirement(f"{name[1]} @ file:unknown") if name else None  # as with `torch==${VERSION}`


def _applies(requirement: Requirement, python: Pair, processor: Processor) -> bool:
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "platform_machine": processor}
    versions = {"python_version": dotted(python), "python_full_version": f"{dotted(python)}.99", "extra": ""}
    with suppress(UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError):
        return requirement.marker is None or requirement.marker.evaluate(linux | versions)
    return True
