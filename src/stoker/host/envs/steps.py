"""One build, from an empty folder to an environment that has been checked."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from stoker.background import in_thread
from stoker.files import remove_folder
from stoker.host.envs import conda, files
from stoker.host.envs.commands import Commands
from stoker.host.envs.installer import Choice, Installer, failure
from stoker.host.envs.interpreter import examine, make_venv, refuse_old
from stoker.host.envs.needs import of_any_version, yielding_to
from stoker.host.envs.recipe import Contents, parts_of
from stoker.host.envs.requirements import Requirements, expand, package_names
from stoker.host.envs.setup_lines import run_setup
from stoker.host.envs.sources import find_sources
from stoker.host.envs.torch_choice import as_pinned, check_torch, choose_torch
from stoker.host.envs.uv_settings import PROJECT_FILES
from stoker.host.envs.variables import activated, build_variables

PREFIX = "env"
_NO_PIP = """#!/bin/sh
echo 'This environment has no pip. Add the packages to `requirements`, or install them in `setup`.' >&2
exit 1
"""


class Steps:
    def __init__(
        self, contents: Contents, folder: Path, cache: Path, own: dict[str, str], say: Callable[[str], None]
    ) -> None:
        self._contents, self._recipe, self._own, self._say = contents, contents.recipe, own, say
        self._prefix, self._copy, self._scratch = folder / PREFIX, folder / "project", folder / "scratch"
        self._python = self._prefix / "bin/python"
        self._commands = Commands(self._copy, say)
        self._machine = build_variables(cache, has_setup=bool(self._recipe.setup))

    async def run(self) -> dict[str, str]:
        """Returns the variables that activate the environment."""
        recipe, environment_file = self._recipe, self._contents.conda
        variables = {**self._machine, **self._own}
        refuse_old(recipe.python or "", "python")
        expand(self._contents.requirements.text(), variables)  # so that a missing secret is found before any download
        await in_thread(self._copy_project)
        if environment_file:
            await conda.create(environment_file, recipe, self._prefix, self._commands, variables)
        else:
            await make_venv(recipe.python, self._prefix, self._commands, variables)
        interpreter = await examine(self._python, self._commands, variables, "conda" if environment_file else "python")
        site_packages = interpreter.site_packages

        activation = await self._activation()
        installer = self._installer({**variables, **activated(self._prefix, activation, self._own)})
        await self._install(installer, _installed(site_packages))
        installed = _installed(site_packages)
        if "pip" not in installed and (recipe.setup or "jupyterlab" in installed):  # lines and cells run `pip install`
            await replace(installer, wanted=[interpreter.pip], constraints=[]).install(Choice())
        if recipe.setup:
            await self._set_up(installer)
            activation = await self._activation()
        _hide_other_pips(self._prefix)
        if recipe.driver:
            check_torch(site_packages, recipe.driver, installer.wanted, recipe.must_suit)
        await in_thread(self._clear_up, site_packages)
        return activation

    def _copy_project(self) -> None:
        self._copy.mkdir(parents=True)
        self._scratch.mkdir(mode=0o700)
        if folder := self._recipe.folder:
            paths = [path for path in self._contents.paths if not path.is_absolute()]
            paths += [Path(name) for name in PROJECT_FILES if (folder / name).is_file()]
            # Otherwise the rest, which may be gigabytes of weights, is not needed.
            needs_all = self._recipe.setup or any((folder / path).is_dir() for path in paths)
            paths = [files.ROOT, *(paths if self._recipe.left_out else ())] if needs_all else paths
            files.copy_writable(folder, {part for path in paths for part in parts_of(self._recipe, path)}, self._copy)
        (self._copy.parent / "uv.toml").touch()  # stops uv's search for a project above Stoker's home

    async def _activation(self) -> dict[str, str]:
        if self._contents.conda is None:
            return {"VIRTUAL_ENV": str(self._prefix)}
        # The result is saved and shared, so it is worked out without the endpoint's variables.
        tool = {"MAMBA_EXE": conda.find_tool({**self._machine, **self._own})}
        found = await conda.activation(self._prefix, self._commands, {**self._machine, **tool}, self._scratch)
        return {**found, **self._contents.conda.variables}

    def _installer(self, variables: dict[str, str]) -> Installer:
        requirements = self._contents.requirements
        options = [(name, expand(value, variables)) for name, value in requirements.options]
        sources = find_sources(variables, self._own, options, self._copy, self._say)
        configured = Requirements()
        for name in sources.constraint_files:
            configured.add_lines(
                self._copy, (f"-c {os.path.expanduser(name)}",), files.ROOT, "pip's `constraint` setting"
            )
        constraints = [*requirements.constraints, *configured.constraints]
        return Installer(
            self._python, requirements.wanted, constraints, sources, variables, self._commands, self._scratch
        )

    async def _install(self, users: Installer, from_conda: set[str]) -> None:
        added = yielding_to(package_names([*users.wanted, *users.constraints]) | from_conda, self._contents.needs)
        self._say("Resolving the packages")
        # The user's pins may hold the loader's packages back, or name a torch that only PyTorch's index has.
        attempts = product(filter(None, [Choice(), as_pinned(users)]), dict.fromkeys([added, of_any_version(added)]))
        for choice, ours in attempts:
            installer = replace(users, wanted=[*users.wanted, *ours])
            resolution = await installer.resolve(choice)
            if resolution.code == 0:
                break
        else:
            for line in filter(None, resolution.lines):
                self._say(line)
            raise failure(resolution)
        if not choice.backend:
            choice = await choose_torch(installer, resolution, self._recipe)
        await installer.install(choice)

    async def _set_up(self, installer: Installer) -> None:
        (self._scratch / "uv").symlink_to(find_uv_bin())
        variables = {**installer.variables, **installer.sources.variables}
        variables["PATH"] += os.pathsep + str(self._scratch)
        before = set(self._copy.iterdir())
        await run_setup(self._recipe.setup, self._commands, variables, self._scratch)
        if written := sorted(path.name for path in set(self._copy.iterdir()) - before):
            self._say(f"The model won't see {', '.join(written[:5])}. Write what it needs under $STOKER_ENV")

    def _clear_up(self, site_packages: Path) -> None:
        remove_folder(self._scratch)
        # After `pip install -e` in `setup`, the copy is part of the environment.
        pointers = (path for name in ("*.pth", "*.egg-link", "__editable__*.py") for path in site_packages.glob(name))
        if not any(os.fsencode(self._copy) in path.read_bytes() for path in pointers):
            remove_folder(self._copy)


def _hide_other_pips(prefix: Path) -> None:
    """The next one on the PATH would install into another Python, most likely the server's own."""
    for program in (prefix / "bin/pip", prefix / "bin/pip3"):
        if not os.path.lexists(program):
            program.write_text(_NO_PIP)
            program.chmod(0o755)


def _installed(site_packages: Path) -> set[str]:
    return {canonicalize_name(path.name.partition("-")[0]) for path in site_packages.glob("*-*.*-info")}
