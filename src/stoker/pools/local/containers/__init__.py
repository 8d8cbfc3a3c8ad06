"""Revisions that run in containers on this machine."""

from stoker.pools.local.containers.pool import Containers

__all__ = ["Containers"]
