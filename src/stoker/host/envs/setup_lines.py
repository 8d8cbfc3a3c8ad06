"""Runs `setup`, and finds the project's files that it names."""

import os
import re
import shlex
import shutil
from pathlib import Path

from stoker.host.envs.commands import Commands
from stoker.spec.errors import SpecError

_WORD = re.compile(r"""["']([^"'\n]+)["']|([^\s;&|<>()=\[\]"'`]+)""")
_SOURCE_COMMAND = re.compile(r"(?:^|(?<=[;&|\n]))\s*\.\s")


def named_paths(folder: Path, lines: tuple[str, ...]) -> set[Path]:
    """Any word that is a path in the project counts, since a needless build is better than a stale one."""
    text = _SOURCE_COMMAND.sub(" ", "\n".join(lines))
    words = {word for quoted, bare in _WORD.findall(text) for word in (quoted, bare, *quoted.split()) if word}
    paths = set()
    for word in words:
        name = os.path.normpath(re.sub(r"^\$\{?PWD\}?", ".", word))
        if name.startswith(("/", "..")):
            continue
        if os.path.exists(folder / name):
            paths.add(Path(name))
        elif "*" in name and len(name) < 256:
            paths.update(path.relative_to(folder) for path in folder.glob(re.sub(r"\*+", "*", name)) if path.exists())
    return paths


async def run_setup(lines: tuple[str, ...], commands: Commands, variables: dict[str, str], scratch: Path) -> None:
    """In one shell, so that `cd` and `export` last from line to line."""
    reached, script = scratch / "setup-line", scratch / "setup.sh"
    steps = [
        f"echo {number} > {shlex.quote(str(reached))}; printf '$ %s\\n' {shlex.quote(line)}; eval {shlex.quote(line)}"
        for number, line in enumerate(lines)
    ]
    reached.write_text("0")
    script.write_text("\n".join(["set -e", *steps, ""]))
    result = await commands.run([shutil.which("bash") or "/bin/sh", str(script)], variables)
    if result.code:
        line = lines[int(reached.read_text())].strip()
        shown = line if "\n" not in line else line.partition("\n")[0] + " …"
        raise SpecError(
            f"`setup` failed with code {result.code} at `{shown}`:\n{result.tail()}\nCorrect that line and apply again."
        )
