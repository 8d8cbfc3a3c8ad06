"""Finds the Python that was asked for, makes a virtual environment of it, and asks one about itself."""

import json
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from stoker.host.envs.commands import Commands
from stoker.host.envs.pip_settings import home
from stoker.spec.errors import SpecError

_OLDEST = (3, 10)
_QUESTION = """
import glob, json, os, platform, sysconfig
folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), os.path.join(sysconfig.get_path("stdlib"), "ensurepip/_bundled")]
wheels = [wheel for folder in folders if folder for wheel in glob.glob(os.path.join(folder, "pip-*.whl"))]
print(json.dumps([platform.python_version(), sysconfig.get_path("platlib"), wheels]))
"""


@dataclass(frozen=True)
class Interpreter:
    site_packages: Path
    pip: str  # a requirement: the wheel that came with it, if there is one


def refuse_old(version: str, setting: str) -> None:
    if (numbers := re.match(r"(\d+)\.(\d+)", version)) and (int(numbers[1]), int(numbers[2])) < _OLDEST:
        raise SpecError(f"Stoker runs models on Python 3.10 or later, and `{setting}` asks for {version}. Raise it.")


async def make_venv(version: str | None, prefix: Path, commands: Commands, variables: dict[str, str]) -> None:
    request = _at_hand(version, variables) if version else sys.executable
    result = await commands.run(
        [find_uv_bin(), "venv", "--quiet", "--no-project", "-p", request, str(prefix)], variables
    )
    if result.code:
        raise SpecError(
            f"No environment of Python {version or platform.python_version()} could be made:\n{result.error()}\n"
            "Install that Python where the server's PATH or pyenv has it, take it from `conda`, or change `python`."
        )


async def examine(python: Path, commands: Commands, variables: dict[str, str], setting: str) -> Interpreter:
    result = await commands.run([str(python), "-E", "-s", "-c", _QUESTION], variables, quietly=True)
    answer = next((line for line in result.lines if line.startswith('["')), None)
    if answer is None:
        raise SpecError(f"The environment's Python does not start:\n{result.tail()}\nCheck `{setting}`.")
    version, site_packages, wheels = json.loads(answer)
    refuse_old(version, setting)
    return Interpreter(Path(site_packages), wheels[0] if wheels else "pip")


def _at_hand(version: str, variables: dict[str, str]) -> str:
    """uv looks on the PATH, and downloads what it can't find. It doesn't see those of pyenv's that aren't active."""
    if f"{platform.python_version()}.".startswith(f"{version}."):
        return sys.executable
    pyenv = Path(variables.get("PYENV_ROOT") or home(variables) / ".pyenv")
    installed = {
        Version(python.parts[-3]): python
        for python in pyenv.glob("versions/*/bin/python")
        if re.fullmatch(rf"{re.escape(version)}(\.\d+)*", python.parts[-3])
    }
    return str(installed[max(installed)]) if installed else version
