"""Installs packages with uv, and explains its failures."""

import re
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from stoker.host.envs.commands import Commands, Result
from stoker.host.envs.sources import Sources
from stoker.spec.errors import SpecError

_FIXES = [  # the first whose words are in uv's error
    (r"\b40[13]\b|credentials", "Check the index's credentials. A requirements file takes a secret as ${NAME}."),
    (r"certificate", "Set PIP_CERT to the certificate of the index's authority, in `env` or for the server."),
    (r"[Hh]ash mismatch", "The file differs from the one that was locked. Check its source, then update the hash."),
    (r"No space left", "Free some disk space: `stoker disk --prune` removes what is not in use."),
    (r"Failed to (fetch|download)\b(?! and build)", "Check that the server can reach it, or set PIP_INDEX_URL."),
    (
        r"[Ff]ailed to (download and )?build",
        "Pick a version with a wheel for this `python`, or add what it builds with.",
    ),
    (r"No solution", "Correct the names and versions in `requirements`, or check `python` and the index settings."),
    (r"", "Correct `requirements` and apply again."),
]


@dataclass(frozen=True)
class Choice:
    """What Stoker adds to the user's wishes to get a certain torch."""

    constraints: tuple[str, ...] = ()
    backend: str | None = None  # one of PyTorch's own indexes, which uv uses only for PyTorch's packages


@dataclass(frozen=True)
class Installer:
    python: Path
    wanted: list[str]
    constraints: list[str]
    sources: Sources
    variables: dict[str, str]
    commands: Commands
    scratch: Path

    async def resolve(self, choice: Choice) -> Result:
        # PyTorch's index is often behind a firewall, and there are other places to look.
        impatience = {"UV_HTTP_RETRIES": "1", "UV_HTTP_TIMEOUT": "15"} if choice.backend else {}
        variables = {**self.variables, **self.sources.variables, **impatience}
        return await self.commands.run([*self._command(choice), "--dry-run"], variables, quietly=True)

    async def install(self, choice: Choice) -> None:
        result = await self.commands.run(self._command(choice), {**self.variables, **self.sources.variables})
        if result.code:
            raise failure(result)

    def _command(self, choice: Choice) -> list[str]:
        wanted, constraints = self.scratch / "requirements.txt", [*self.constraints, *choice.constraints]
        # Included from the file, constraints add to UV_CONSTRAINT. An argument would replace it.
        wanted.write_text("\n".join([*self.wanted, "-c constraints.txt" if constraints else ""]), "utf-8")
        wanted.with_name("constraints.txt").write_text("\n".join(constraints), "utf-8")
        command = [find_uv_bin(), "pip", "install", "-p", str(self.python), "-r", str(wanted), *self.sources.arguments]
        return [*command, *([f"--torch-backend={choice.backend}"] if choice.backend else [])]


def failure(result: Result) -> SpecError:
    error = result.error()
    fix = next(fix for words, fix in _FIXES if re.search(words, error))
    return SpecError(f"The packages could not be installed:\n{error}\n{fix}")
