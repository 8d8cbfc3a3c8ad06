"""Stoker. Its public Python interface is `Client`, `StokerError` and `stoker.views`; every other module is private."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stoker.client.client import Client
    from stoker.client.errors import StokerError

__all__ = ["Client", "StokerError"]


def __getattr__(name: str) -> object:
    """Imported on use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    from stoker.client import client

    return getattr(client, name)
