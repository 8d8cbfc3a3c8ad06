"""The login for a registry that Docker or Podman has saved."""

import base64
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.host.containers.image import DOCKER_HUB, login_key

IDENTITY_TOKEN = "<token>"  # in the user's place, as helpers write it
_PATIENCE = 10


def login_for(registry: str) -> tuple[str, str] | None:
    """The user and the secret. A file or a helper that can't be read is passed over, as if it had none."""
    for file in _files():
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, subprocess.SubprocessError):
            if login := _in_config(json.loads(file.read_bytes()), registry):
                return login
    return None


def _files() -> list[Path]:
    env = os.environ
    names = [env.get("REGISTRY_AUTH_FILE"), f"{env.get('DOCKER_CONFIG') or '~/.docker'}/config.json"]
    names += [f"{folder}/containers/auth.json" for folder in (env.get("XDG_RUNTIME_DIR"), "~/.config") if folder]
    return [Path(os.path.expanduser(name)) for name in names if name]


def _in_config(config: dict[str, Any], registry: str) -> tuple[str, str] | None:
    helpers = {_host(key): name for key, name in config.get("credHelpers", {}).items()}
    if (helper := helpers.get(registry) or config.get("credsStore")) and (login := _from_helper(helper, registry)):
        return login
    entry: dict[str, Any] = next(
        (entry for key, entry in config.get("auths", {}).items() if _host(key) == registry), {}
    )
    if entry.get("identitytoken"):
        return IDENTITY_TOKEN, str(entry["identitytoken"])
    if entry.get("auth"):
        user, _, secret = base64.b64decode(entry["auth"]).decode().partition(":")
        return user, secret
    return (str(entry["username"]), str(entry["password"])) if entry.get("username") else None


def _from_helper(name: str, registry: str) -> tuple[str, str] | None:
    with suppress(OSError, ValueError, TypeError, KeyError, subprocess.SubprocessError):
        if re.fullmatch(r"[\w.-]+", name):
            key = login_key(registry).encode()
            command = [f"docker-credential-{name}", "get"]
            said = json.loads(subprocess.run(command, input=key, capture_output=True, timeout=_PATIENCE).stdout)
            return (str(said["Username"]), str(said["Secret"])) if said["Secret"] else None
    return None


def _host(key: str) -> str:
    host = re.sub(r"^https?://", "", key).partition("/")[0]
    return DOCKER_HUB if host in ("index.docker.io", "registry-1.docker.io") else host
