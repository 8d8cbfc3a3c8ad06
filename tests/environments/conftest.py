import dataclasses
import os
import subprocess

import pytest
import uvloop

from stoker.host.envs.build import Environments
from stoker.host.envs.recipe import Recipe
from tests.environments.wheels import repack_the_workers_needs, write_wheel

NOTHING = Recipe(python=None, requirements=None, conda=None, setup=(), folder=None, extra=None, driver=None)


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheelhouse")
    repack_the_workers_needs(folder)
    for version in ("1.0", "2.0"):
        write_wheel(folder, "alpha", version)
    return folder


@pytest.fixture
def site(tmp_path, wheelhouse, monkeypatch):
    """A machine with none of this one's settings, whose only packages are the wheelhouse's."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "CONDA", "MAMBA", "XDG_", "PYENV")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)
    settings = {"HOME": tmp_path / "home", "XDG_CONFIG_DIRS": tmp_path / "etc", "PIP_CONFIG_FILE": os.devnull}
    settings |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheelhouse, "UV_PYTHON_DOWNLOADS": "never"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    return Site(tmp_path)


class Site:
    def __init__(self, folder):
        self.folder, self.store, self.output = folder, folder / "the store", []
        self.environments = Environments(self.store, folder / "cache")
        self._snapshots = 0

    def snapshot(self, files):
        self._snapshots += 1
        folder = self.folder / f"snapshot-{self._snapshots}"
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            (folder / name).chmod(0o444)
        return folder

    def recipe(self, files=None, **settings):
        return dataclasses.replace(NOTHING, **{"folder": files and self.snapshot(files), **settings})

    def ensure(self, files=None, secrets=None, **settings):
        recipe = self.recipe(files, **settings)
        return uvloop.run(self.environments.ensure(recipe, {**recipe.env, **(secrets or {})}, self.output.append))


def printed(environment, code):
    command = [environment.python, "-I", "-c", code]
    return subprocess.run(command, env=environment.variables, capture_output=True, text=True, check=True).stdout.strip()


def installed(environment):
    folders = environment.python.parent.parent.glob("lib/python*/site-packages/*.dist-info")
    return dict(folder.stem.split("-") for folder in folders)
