"""What .gitignore and .stokerignore files leave out of a project's folder. It needs no git."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.snapshots.listing import Entry
from stoker.snapshots.tree import unreadable

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# pathspec lets a pattern match all that lies below its match; git judges each entry by itself as it walks.
# Ending both the pattern and the path with this name makes pathspec do the same.
_END = "/\x01"


class _Rules:
    """One ignore file, whose patterns start at `folder`."""

    def __init__(self, file: Path, folder: Path) -> None:
        self._prefix = len(os.path.join(folder, ""))
        lines = [re.sub(r"(?<!\\) +$", "", line) for line in re.split(r"\r?\n", _read(file))]
        lines = [line for line in lines if line.strip("!/") and line[0] != "#" and _is_valid(_exact(line))]
        self._for_folders = _compiled(map(_exact, lines))
        self._for_files = _compiled(_exact(line) for line in lines if not line.endswith("/"))
        self._paths_brought_back = [line[1:].strip("/").split("/") for line in lines if re.match(r"!(?!\*\*/)", line)]

    def ignores(self, path: Path, is_folder: bool) -> bool | None:
        """None if no line speaks of it."""
        patterns = self._for_folders if is_folder else self._for_files
        return patterns.check_file(str(path)[self._prefix :] + _END).include

    def reaches_into(self, folder: Path) -> bool:
        """Whether a `!` line gives a path that lies in this folder."""
        names = str(folder)[self._prefix :].split("/")
        for parts in self._paths_brought_back:
            fixed = parts[: parts.index("**")] if "**" in parts else parts
            if (len(fixed) > len(names) or "**" in parts) and all(map(fnmatchcase, names, fixed)):
                return True
        return False


@dataclass(frozen=True)
class _Scope:
    """The rules in force in one folder, the nearest first."""

    git: tuple[_Rules, ...] = ()
    stoker: tuple[_Rules, ...] = ()
    is_ignored: bool = False  # entered only for what .stokerignore brings back


class Ignores:
    def __init__(self, root: Path) -> None:
        """`root` is a real path."""
        self._scopes = {root: _enter(_Scope(_rules_above(root)), root)}

    def keeps(self, entry: Entry) -> bool:
        """Must be asked about a folder before anything in it."""
        scope = self._scopes[entry.path.parent]
        is_ignored = _verdict(scope.stoker, entry.path, entry.is_folder)
        if is_ignored is None:
            is_ignored = scope.is_ignored or bool(_verdict(scope.git, entry.path, entry.is_folder))
        if entry.is_folder and (not is_ignored or any(rules.reaches_into(entry.path) for rules in scope.stoker)):
            self._scopes[entry.path] = _enter(replace(scope, is_ignored=is_ignored), entry.path)
            return True
        return not is_ignored


def _enter(scope: _Scope, folder: Path) -> _Scope:
    git, stoker = (_load(folder / name, folder) for name in (".gitignore", ".stokerignore"))
    return replace(scope, git=git + scope.git, stoker=stoker + scope.stoker)


def _verdict(files: tuple[_Rules, ...], path: Path, is_folder: bool) -> bool | None:
    return next((verdict for rules in files if (verdict := rules.ignores(path, is_folder)) is not None), None)


def _rules_above(root: Path) -> tuple[_Rules, ...]:
    repository = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)
    if repository is None:
        return ()
    rules, folder = _load(_git_folder(repository) / "info" / "exclude", repository), repository
    for name in root.relative_to(repository).parts:
        rules = _load(folder / ".gitignore", folder) + rules
        folder /= name
        if _verdict(rules, folder, is_folder=True):
            return ()  # the repository ignores the whole project, which is then no part of it
    return rules


def _git_folder(repository: Path) -> Path:
    """In a worktree or a submodule, .git is a file that points to it."""
    folder = repository / ".git"
    if os.path.isfile(folder):
        folder = repository / _read(folder).removeprefix("gitdir:").strip()
    return folder / _read(folder / "commondir").strip() if os.path.isfile(folder / "commondir") else folder


def _load(file: Path, folder: Path) -> tuple[_Rules, ...]:
    return (_Rules(file, folder),) if os.path.isfile(file) else ()


def _read(file: Path) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise unreadable(file, error) from None


def _exact(line: str) -> str:
    pattern = line.removeprefix("!").removesuffix("/")
    if "/" not in pattern:
        pattern = f"**/{pattern}"
    if pattern.endswith("/**"):
        pattern += "/*"
    return "!" * line.startswith("!") + pattern + _END


def _compiled(patterns: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and a project that sends no files never needs it

    return GitIgnoreSpec.from_lines(patterns)


def _is_valid(pattern: str) -> bool:
    """git passes over a line that it can't read."""
    try:
        _compiled([pattern])
    except (ValueError, re.error):
        return False
    return True
