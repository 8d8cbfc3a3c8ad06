"""The builds that a requirements file would install."""

import re
from pathlib import Path

from stoker.core.compat.installing import Install
from stoker.core.compat.model import Build
from stoker.core.compat.packages import builds_of_install
from stoker.host.envs.requirements import Requirements
from stoker.probes.files import read_lines
from stoker.spec.errors import SpecError

_MOST_FILES = 100
_INCLUDE = re.compile(r"\s*(-r|-c|--requirement|--constraint)[\s=]*[\"']?((?:(?!://|\$\{).)+?)[\"']?(?:\s+#.*)?\s*")
_LINKS = re.compile(r"\s*(?:-f|--find-links)[\s=]*(\S+)\s*")
# A path or an address has a slash or a leading dot, or is an archive, before any marker or comment.
_PLACE = re.compile(
    r"\s*(?:-e|--editable|(?!-)[^;#]*?(?:[/\\]|file:|\.(?:whl|gz|tgz|zip|tar|bz2|xz)\b)|(?:[^;#]*@\s*)?\.)"
)
_OTHER_FORMATS = (".toml", ".lock", ".yml", ".yaml", ".json", ".cfg", ".py")


def builds_in(*paths: Path) -> tuple[Build, ...]:
    found = Requirements()
    for path in paths:
        add_file(found, path)
    return builds_of_install(Install(found.wanted, found.constraints, found.options))


def add_file(found: Requirements, path: Path, is_constraint: bool = False, seen: set[Path] | None = None) -> None:
    """Unlike a build, this needs none of the folders and archives that the file names, so they may be missing."""
    seen = set() if seen is None else seen
    if path.suffix in _OTHER_FORMATS:
        raise SpecError(f"{path} is not in pip's requirements format. Export it, as with `uv export` or `pip freeze`.")
    lines = read_lines(path)
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if len(seen) > _MOST_FILES:
        raise SpecError(f"{path} is past the limit of {_MOST_FILES} included files. Flatten them with `pip freeze`.")
    into, joined = found.constraints if is_constraint else found.wanted, ""
    for number, part in enumerate([*lines, ""], 1):
        if part.rstrip().endswith("\\") and not part.lstrip().startswith("#"):
            joined += part.rstrip().removesuffix("\\")
            continue
        line, joined = joined + part, ""
        if included := _INCLUDE.fullmatch(line):
            add_file(found, path.parent / included[2], is_constraint or included[1] in ("-c", "--constraint"), seen)
        elif links := _LINKS.fullmatch(line):
            found.options.append(("find-links", links[1]))
        elif _PLACE.match(line):
            into.append(re.sub(r"\s#.*", "", line).strip())
        else:
            Requirements(into, found.constraints, found.options).add_lines(None, (line,), path, f"{path}:{number}")
