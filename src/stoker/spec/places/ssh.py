"""`kind: ssh`."""

import base64
import re
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, NamedTuple

from stoker.spec.errors import SpecError, shown
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.pool import POOL_SLIPS, PoolKind
from stoker.spec.reading import fields
from stoker.spec.reading.keys import Keys

_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]{0,99})@)?(?:(?P<name>\w[\w.-]{0,252})|\[(?P<six>[0-9a-fA-F:.]{2,45})\])"
    r"(?::(?P<port>[0-9]{1,5}))?",
    re.ASCII,
)
_KEY_TYPES = ("ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521")
_SHORTEST_KEY = 51  # bytes


class Address(NamedTuple):
    host: str
    port: int | None
    user: str | None


def address_of(text: str) -> Address:
    found = _ADDRESS.fullmatch(text)
    if not found or not 0 < int(found["port"] or 22) < 1 << 16:
        raise SpecError(
            f"{shown(text)} is not a host. Write it as in ml@gpu1.example.com or ml@[2001:db8::7]:2222, or as it is "
            "named in the server's ~/.ssh/config."
        )
    return Address(found["name"] or found["six"], int(found["port"]) if found["port"] else None, found["user"])


def _parse_host(text: str) -> str:
    address_of(host := text.strip().removeprefix("ssh://"))
    return host


def _parse_key(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise SpecError("This is a private key itself, which must not be in this file. Give its path on the server.")
    if not re.fullmatch(r"~?/[^\x00-\x1f$]{1,1000}", path := text.strip()):
        raise SpecError(f"{shown(text)} is not a full path on the server's machine, such as ~/.ssh/id_ed25519.")
    if path.endswith(".pub"):
        raise SpecError(f"{shown(text)} is the public half. Name the file without .pub.")
    return path


def _parse_host_key(text: str) -> str:
    """Also as a line of known_hosts or of ssh-keyscan."""
    words = text.split()
    for kind, body in pairwise(words[:3]):
        with suppress(ValueError):
            key = base64.b64decode(body, validate=True)
            if kind in _KEY_TYPES and key[4:].startswith(kind.encode()) and len(key) >= _SHORTEST_KEY:
                return f"{kind} {body}"
    raise SpecError(
        "This is not a public host key. Copy the line in the machine's /etc/ssh/ssh_host_ed25519_key.pub, which "
        "starts with ssh-ed25519."
    )


class SshPoolSpec(MachinePoolSpec):
    host: Annotated[str, fields.text(_parse_host, "As in user@host or user@host:port, or a name in ~/.ssh/config.")] = (
        ""
    )
    key: Annotated[
        str | None,
        fields.text(_parse_key, "A private key's full path on the server. By default, those that ssh finds."),
    ] = None
    host_key: Annotated[
        str | None, fields.text(_parse_host_key, "Its public host key. By default, the first that is seen is pinned.")
    ] = None
    set_up: Annotated[
        bool, fields.boolean("Let Stoker install a driver and Docker, reboot for that, and stripe empty local disks.")
    ] = False


_SLIPS = {
    "host": "hostname address user port",
    "key": "identity_file ssh_key private_key",
    "host_key": "fingerprint known_hosts",
    "set_up": "install",
    "cards": "gpus devices",
    "runtime_image": "image",
}
_KEYS = SshPoolSpec.file_keys()
SSH = PoolKind(
    SshPoolSpec,
    Keys(
        "an SSH pool", "kind: ssh", _KEYS, {key: slips for key, slips in (POOL_SLIPS | _SLIPS).items() if key in _KEYS}
    ),
    {"host": "ml@gpu1.example.com"},
)
