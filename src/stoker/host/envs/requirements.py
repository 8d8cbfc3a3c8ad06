"""Reads pip's requirements format into flat lists, with what it includes and the local files that it names."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from stoker.host.envs.files import ROOT, locate, read_text
from stoker.host.envs.hiding import hide_passwords
from stoker.spec.errors import SpecError, did_you_mean

_MOST_FILES = 100
_LONGEST_LINE = 1 << 16  # with its continuations, which may hold hundreds of hashes
_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_SWITCHES = {"--no-index", "--pre", "--prefer-binary", "--require-hashes"}
_VALUED = {*_SHORT.values(), "--extra-index-url", "--trusted-host", "--no-binary", "--only-binary", "--use-feature"}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PARTS = re.compile(
    r"(?P<name>[\w.-]+\s*(?:\[[^\]]*\])?\s*@\s*)?(?P<place>.+?)(?P<rest>(?:\[[^\]\[]*\])?(?:#.*|\s*;.*|\s+--.*)?)"
)
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*?(?=$|[\s\[<>=!~;@(]|-\d.*\.(?:whl|tar\.gz|zip))")


@dataclass
class Requirements:
    """Paths are relative to the project, where the installer runs. `${NAME}` is left as it is."""

    wanted: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[tuple[str, str]] = field(default_factory=list)  # as pip.conf names them: ("index-url", URL)
    paths: list[Path] = field(default_factory=list)
    files_read: int = field(default=0, compare=False, repr=False)

    def add_file(self, folder: Path | None, name: str) -> None:
        _Reader(self, folder, ROOT, "`requirements`").include(name, self.wanted)

    def add_lines(self, folder: Path | None, lines: tuple[str, ...], base: Path, named_by: str) -> None:
        for _, line in _logical_lines("\n".join(lines)):
            _Reader(self, folder, base, named_by).take(line, self.wanted)

    def text(self) -> str:
        return "\n".join([*self.wanted, *self.constraints, *(value for _, value in self.options)])


def package_names(lines: list[str]) -> set[str]:
    names = (_NAME.match(line) or _NAME.match(line.rpartition("/")[2]) for line in lines)
    return {canonicalize_name(name[0]) for name in names if name}


def expand(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in variables:
            raise SpecError(f"{found[0]} has no value. Give the endpoint {found[1]} in `env` or `secrets`.")
        return variables[found[1]]

    return _VARIABLE.sub(value, text)


@dataclass(frozen=True)
class _Reader:
    found: Requirements
    folder: Path | None
    base: Path  # the folder of the file being read
    named_by: str
    including: tuple[Path, ...] = ()

    def include(self, name: str, into: list[str]) -> None:
        if _is_remote(name):
            into.append(f"-r {name}")
            return
        path = locate(self.folder, _as_path(name), [self.base], self.named_by)
        if path in self.including:
            raise SpecError(f"{self.named_by} includes {name}, which includes it in turn. Remove one of the two.")
        if path.suffix in (".toml", ".yml", ".yaml", ".py", *_ARCHIVES):
            raise SpecError(
                f"{self.named_by} names {name}, which is not a requirements file. Give an environment.yml to `conda`, "
                "and a project or an archive in a list, as in `requirements: [.]`."
            )
        self.found.files_read += 1
        if self.found.files_read > _MOST_FILES:
            raise SpecError(f"{self.named_by} includes {name}, beyond the limit of {_MOST_FILES} files. Merge some.")
        for number, line in _logical_lines(read_text((self.folder or ROOT) / path)):
            reader = _Reader(self.found, self.folder, path.parent, f"{path}, line {number},", (*self.including, path))
            reader.take(line, into)

    def take(self, line: str, into: list[str]) -> None:
        if len(line) > _LONGEST_LINE:
            raise SpecError(f"{self.named_by} has over {_LONGEST_LINE:,} characters. Write one requirement a line.")
        if not line.startswith("-"):
            into.append(self._requirement(line))
        elif editable := re.match(r"(?:-e\s*|--editable[\s=]+)(.+)", line):
            # Installed as a copy, since the folder that it would point into goes.
            target = editable[1].strip("\"'")
            into.append(self._requirement(target if re.search("[/:@]", target) else f"./{target}"))
        else:
            for option, value in self._options(line):
                self._take_option(option, value, into)

    def _take_option(self, option: str, value: str, into: list[str]) -> None:
        if option in ("--requirement", "--constraint"):
            self.include(value, into if option == "--requirement" else self.found.constraints)
            return
        if option == "--find-links" and not _is_remote(value) and not (value := _as_path(value)).startswith("/"):
            self.found.paths.append(locate(self.folder, value, [self.base, ROOT], self.named_by))
            value = str(self.found.paths[-1])
        self.found.options.append((option.removeprefix("--"), value))

    def _options(self, line: str) -> Iterator[tuple[str, str]]:
        try:
            words = shlex.split(line.replace("\\", "/"))
        except ValueError:
            raise SpecError(f"{self.named_by} has a quotation mark that is not closed.") from None
        while words:
            word = words.pop(0)
            option, value = (
                word.partition("=")[::2] if word.startswith("--") else (_SHORT.get(word[:2], word), word[2:])
            )
            if option in _SWITCHES:
                yield option, "true"
            elif option not in _VALUED:
                raise SpecError(
                    f"{self.named_by} has `{hide_passwords(option)}`, which is no option of a requirements file."
                    + did_you_mean(option, _SWITCHES | _VALUED)
                )
            elif value or words:
                yield option, value or words.pop(0)
            else:
                raise SpecError(f"{self.named_by} has `{option}` with nothing after it. Give it a value.")

    def _requirement(self, line: str) -> str:
        parts = _PARTS.fullmatch(line)
        assert parts is not None
        place = parts["place"]
        if _is_remote(place):
            return line
        if not (place.startswith((".", "file:")) or place.endswith(_ARCHIVES) or re.search(r"[/\\]", place)):
            self._check(line)
            return line
        path = locate(self.folder, _as_path(place), [ROOT, self.base], self.named_by)
        self.found.paths.append(path)
        return f"{parts['name'] or ''}{'' if path.is_absolute() else './'}{path}{parts['rest']}"

    def _check(self, line: str) -> None:
        try:
            Requirement(re.split(r"\s+--", line)[0])
        except InvalidRequirement:
            raise SpecError(
                f"{self.named_by} has `{hide_passwords(line)}`, which is not a requirement. "
                "Write one on each line, such as `numpy` or `numpy==2.1.0`."
            ) from None


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start, joined = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line.replace("\ufeff", "").replace("\xa0", " ")).rstrip()
        start = start if joined else number
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield start, joined.strip()
            joined = ""


def _is_remote(place: str) -> bool:
    """Or not known until the build."""
    place = _as_path(place)
    return "://" in place or "${" in place


def _as_path(place: str) -> str:
    place = re.sub(r"^(?:file:/*)?\$\{PROJECT_ROOT\}", ".", place)
    if place.startswith("file:"):
        return unquote(re.sub(r"^file:(?://(?:localhost)?)?", "", place))
    return place.replace("\\", "/")
