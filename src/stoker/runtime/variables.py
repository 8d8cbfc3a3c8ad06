"""The variables of a model in a container, which may have a read-only root and a user with no name."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

_SET_BY_IMAGES = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH")  # so these are not the platform's wishes
_SCRATCH_PLACES = ("/tmp", "/dev/shm")


def make_scratch() -> Path | None:
    """A folder of our own to write in, if there is a place for one."""
    for place in filter(None, [os.environ.get("TMPDIR"), *_SCRATCH_PLACES]):
        if os.access(place, os.W_OK):
            return Path(tempfile.mkdtemp(prefix="stoker-", dir=place))
    return None


def model_variables(env: Mapping[str, str], container: Mapping[str, str], scratch: Path | None) -> dict[str, str]:
    """It sees all of the container's, such as a platform's credentials, and they win over the endpoint's `env`."""
    variables = {**env, **container, **{name: env[name] for name in _SET_BY_IMAGES if name in env}}
    variables.setdefault("USER", "stoker")  # torch asks for the user's name as it is imported
    home = variables.get("HOME", "/")
    if scratch:
        variables["TMPDIR"] = str(scratch)
    if scratch and not os.access(home, os.W_OK):
        variables.setdefault("HF_MODULES_CACHE", str(scratch / "modules"))
        if not _has_content(home):  # else `setup` has left something there for the model
            variables["HOME"] = str(scratch)
    return variables


def _has_content(folder: str) -> bool:
    return folder != "/" and os.access(folder, os.R_OK) and bool(os.listdir(folder))
