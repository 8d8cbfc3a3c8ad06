"""The environment variables of a build, and of the worker that runs in what was built."""

import os
from pathlib import Path

from stoker.host.environment import inherited_variables
from stoker.host.envs.recipe import INSTALLER_PREFIXES

_FOR_INSTALLERS = {"XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "PYENV_ROOT", "NETRC", "GIT_SSL_CAINFO"}
_FOR_INSTALLERS |= {"ALL_PROXY", "all_proxy", "CC", "CXX"}
# These describe the server's own environment, send packages elsewhere, or are for publishing.
_LEFT_OUT = {"PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_DEFAULT_ENV", "CONDA_SHLVL", "UV_PYTHON"}
_LEFT_OUT |= {"UV_SYSTEM_PYTHON", "UV_WORKING_DIR", "UV_PROJECT", "PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"}
_LEFT_OUT_PREFIXES = ("CONDA_PREFIX", "UV_PUBLISH_")


def build_variables(cache: Path, has_setup: bool) -> dict[str, str]:
    """All but the endpoint's own."""
    settings = {
        name: value
        for name, value in os.environ.items()
        if name in _FOR_INSTALLERS or name.startswith(INSTALLER_PREFIXES)
    }
    passed = {**inherited_variables(), **settings}
    return {
        "UV_CACHE_DIR": str(cache / "uv"),
        "PIP_CACHE_DIR": str(cache / "pip"),
        "CONDA_PKGS_DIRS": str(cache / "conda"),
        "CONDA_REGISTER_ENVS": "false",
        # Through a hard link, a line that patches an installed file would patch the cache and other environments.
        **({"UV_LINK_MODE": "copy", "CONDA_ALWAYS_COPY": "true", "MAMBA_ALWAYS_COPY": "true"} if has_setup else {}),
        **{
            name: text
            for name, text in passed.items()
            if name not in _LEFT_OUT and not name.startswith(_LEFT_OUT_PREFIXES)
        },
        "UV_NO_WRAP": "1",
        "NO_COLOR": "1",
        "PYTHONUNBUFFERED": "1",
    }


def activated(prefix: Path, activation: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    """What to set to be in an environment. The endpoint's `own` variables win, but for the start of PATH."""
    folders = [str(prefix / "bin"), *activation.get("PATH", "").split(os.pathsep)]
    folders += own.get("PATH", os.environ.get("PATH", os.defpath)).split(os.pathsep)
    # The server's PYTHONPATH and PYTHONHOME are for another Python. Empty counts as unset.
    variables = {"PYTHONPATH": "", "PYTHONHOME": "", "PYTHONNOUSERSITE": "1", "VIRTUAL_ENV": "", "CONDA_PREFIX": ""}
    return {
        **{name: own.get(name, value) for name, value in {**variables, **activation}.items()},
        "PATH": os.pathsep.join(dict.fromkeys(filter(None, folders))),
        "STOKER_ENV": str(prefix),
    }
