"""Makes a conda environment with whichever tool the machine has, and learns what activating it sets."""

import json
import os
import re
import shutil
from pathlib import Path

from stoker.core.torch_builds import Driver, usable_cuda
from stoker.host.envs.commands import Commands
from stoker.host.envs.conda_file import CondaFile, read_yaml
from stoker.host.envs.interpreter import refuse_old
from stoker.host.envs.pip_settings import config_folders, home
from stoker.host.envs.recipe import SERVERS_PYTHON, Recipe
from stoker.host.envs.requirements import expand
from stoker.spec.errors import SpecError

_PYTHON = re.compile(r"(?:.*::)?python(?![\w.-])\s*(?:==?\s*)?(.*)")
_DUMP = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"
_SHELLS_OWN = re.compile(r"_.*|PS1|PWD|OLDPWD|SHLVL|LC_CTYPE|CONDA_(SHLVL|PROMPT_MODIFIER|PREFIX_\d+)")


def find_tool(variables: dict[str, str]) -> str:
    on_path = [shutil.which(name, path=variables.get("PATH")) for name in ("micromamba", "mamba", "conda")]
    for tool in [*on_path, variables.get("MAMBA_EXE"), variables.get("CONDA_EXE")]:
        if tool and os.access(tool, os.X_OK):
            return tool
    raise SpecError(
        "`conda` needs micromamba, mamba or conda, and the server's PATH has none of them. "
        "Install micromamba there, or name the packages in `requirements`."
    )


async def create(conda: CondaFile, recipe: Recipe, prefix: Path, commands: Commands, variables: dict[str, str]) -> None:
    packages = list(conda.packages)
    pins = [found[1] for package in packages if (found := _PYTHON.match(package))]
    for pin in pins:
        refuse_old(pin, "conda")
    if recipe.python or not any(pins):
        packages.append(f"python={recipe.python or SERVERS_PYTHON}")
    if option := next((package for package in packages if package.startswith("-")), None):
        raise SpecError(f"`conda` has `{option}`, which is not a package. Write CHANNEL::PACKAGE to name a channel.")
    tool = find_tool(variables)
    channels = [expand(channel, variables) for channel in conda.channels if channel != "nodefaults"]
    arguments = [part for channel in channels for part in ("--channel", channel)]
    if "nodefaults" in conda.channels and channels:
        arguments += ["--override-channels"]
    elif not _has_configured_channels(tool, variables):
        arguments += ["--override-channels", "--channel", "conda-forge"]
    command = [tool, "create", "--yes", "--prefix", str(prefix), *arguments, *packages]
    result = await commands.run(command, {**_cuda_override(recipe.driver), **variables})
    if result.code:
        raise SpecError(
            f"{Path(tool).name} could not make the environment:\n{result.error()}\n"
            "Check the names, versions and channels in `conda`, and that they agree with `python`."
        )


async def activation(prefix: Path, commands: Commands, variables: dict[str, str], scratch: Path) -> dict[str, str]:
    """The variables that it changes. PATH has only the folders that it adds."""
    dump = scratch / "activated.json"
    command = [
        find_tool(variables),
        "run",
        "--prefix",
        str(prefix),
        str(prefix / "bin/python"),
        "-Ic",
        _DUMP,
        str(dump),
    ]
    result = await commands.run(command, variables, quietly=True)
    if result.code:
        raise SpecError(f"The conda environment can't be activated:\n{result.tail()}\nCheck the packages in `conda`.")
    after: dict[str, str] = json.loads(dump.read_text())
    changed = {name: text for name, text in after.items() if text != variables.get(name)}
    before = variables.get("PATH", "").split(os.pathsep)
    added = [folder for folder in after["PATH"].split(os.pathsep) if folder not in before]
    changed["PATH"] = os.pathsep.join(filter(os.path.isdir, added))
    return {name: text for name, text in changed.items() if not _SHELLS_OWN.fullmatch(name)}


def _cuda_override(driver: Driver | None) -> dict[str, str]:
    """The solver goes by the driver alone, even if the endpoint has no card or the card is too old for that CUDA."""
    if driver is None:
        return {"CONDA_OVERRIDE_CUDA": ""}
    if usable_cuda(driver)[-1:] == [12] and 13 in usable_cuda(Driver(driver.version, ())):
        return {"CONDA_OVERRIDE_CUDA": "12.9"}
    return {}


def _has_configured_channels(tool: str, variables: dict[str, str]) -> bool:
    if variables.get("CONDA_CHANNELS") or variables.get("MAMBA_CHANNELS"):
        return True
    user = home(variables)
    folders = [Path("/etc/conda"), Path("/var/lib/conda"), user / ".conda", config_folders(variables)[1] / "conda"]
    folders += [Path(variables.get("MAMBA_ROOT_PREFIX") or user), Path(tool).resolve().parent.parent, user]
    files = [folder / name for folder in folders for name in (".condarc", "condarc", ".mambarc")]
    files += [file for folder in folders for file in folder.glob("condarc.d/*.y*ml")]
    files += [Path(variables[name]) for name in ("CONDARC", "MAMBARC") if name in variables]
    return any(
        isinstance(data := read_yaml(file), dict) and data.get("channels") for file in files if os.path.isfile(file)
    )
