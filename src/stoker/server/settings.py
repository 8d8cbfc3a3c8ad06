"""How a server is set up. Its home remembers that, so that a restart comes back at the same addresses."""

import json
from dataclasses import asdict, dataclass
from typing import get_type_hints

from stoker.home import Home, write_private


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8750
    api_port: int = 8751
    url: str | None = None
    notebook_url: str | None = None  # with {port} in it
    tls_cert: str | None = None
    tls_key: str | None = None
    simulate_gpus: str | None = None
    template_memory: str | None = None  # by default, half of the machine's
    disk_budget: str = "100GiB"
    local_pool: str | None = None  # on, as by default, or off
    log_format: str | None = None  # text, as by default, or json

    def arguments(self) -> list[str]:
        """All of them, since one that is left out would keep its last value."""
        return [f"--{name.replace('_', '-')}={'' if value is None else value}" for name, value in asdict(self).items()]


def remembered(home: Home) -> Settings:
    try:
        return _read(json.loads(home.settings.read_text()))
    except FileNotFoundError:
        return Settings()
    except ValueError as error:
        raise OSError(f"{home.settings} is damaged ({error}); delete it and give the server's options again") from None


def _read(stored: object) -> Settings:
    if not isinstance(stored, dict):
        raise ValueError("it holds no settings")
    kinds = get_type_hints(Settings)
    known = {name: value for name, value in stored.items() if name in kinds}
    if wrong := [name for name, value in known.items() if not isinstance(value, kinds[name])]:
        raise ValueError(f"`{wrong[0]}` has the wrong type")
    return Settings(**known)


def remember(home: Home, settings: Settings) -> None:
    write_private(home.settings, asdict(settings))
